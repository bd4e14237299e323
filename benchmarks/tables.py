"""Reading a table against pandas, and the memory of `adatap predict`."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import report

from adatap.formats.tables.reader import read_table

RANDOM = np.random.default_rng(0)
# The process's own high-water mark, on Linux. That of `getrusage` starts from its parent's.
PEAK = """import sys; from adatap.cli import main
assert main(sys.argv[1:]) == 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)"""


def ratio(ours, theirs, repeats=7):
    """Of the least processor times, taken in turn."""
    times = np.empty((repeats, 2))
    for index in np.ndindex(times.shape):
        start = time.process_time()
        (ours, theirs)[index[1]]()
        times[index] = time.process_time() - start
    return times[:, 0].min() / times[:, 1].min()


def reading(folder):
    numbers = pd.DataFrame(RANDOM.normal(size=(100_000, 20))).add_prefix("x")
    mixed = numbers.round(3).mask(RANDOM.random(numbers.shape) < 0.01)
    mixed[["x1", "x2"]] = RANDOM.choice(["north", "south", "east"], (len(mixed), 2))
    mixed[["x3", "x4"]] = RANDOM.poisson(5, (len(mixed), 2))
    for name, frame in {"numbers": numbers, "words, counts and gaps": mixed}.items():
        frame.to_csv(csv := folder / "a.csv", index=False)
        frame.to_parquet(parquet := folder / "a.parquet")
        for path, theirs in {csv: pd.read_csv, parquet: pd.read_parquet}.items():
            found = ratio(partial(read_table, path, ["x0"]), partial(theirs, path))
            report(f"Reading 100,000 x 20 {name}, {path.suffix}", found, "times pandas")


def shops(size, path):
    level, x = np.arange(size) % 1000, RANDOM.normal(size=size)
    y = x + np.sin(level) + RANDOM.normal(size=size)
    pd.DataFrame({"shop": [f"s{i}" for i in level], "x": x, "y": y}).to_csv(path, index=False)
    return path


def peak_megabytes(*arguments):
    command = [sys.executable, "-c", PEAK, *map(str, arguments)]
    run = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return int(run.stderr.split()[-1]) / 1000


def predicting(folder):
    model, table = folder / "model", folder / "shops.csv"
    peak_megabytes("fit", shops(5000, table), "--target", "y", "--save", model)
    for size in (150_000, 1_500_000):
        peak = peak_megabytes("predict", model, shops(size, table))
        report(f"predict, {size:,} rows with a factor of 1,000 levels", peak, "MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        reading(Path(name))
        predicting(Path(name))
