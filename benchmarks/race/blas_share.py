"""The share of our default entry's time that each library takes, sampled by Linux's `perf`.

OPENBLAS_NUM_THREADS=1 python benchmarks/race/blas_share.py fixed-2000 sparse
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter

from jobs import JOBS
from measure import measure

PLACES = {
    "openblas": "BLAS and LAPACK",
    "kernel.kallsyms": "page faults and system",
    "python3": "interpreter",
    "_multiarray": "NumPy loops",
}


def samples(run):
    """The library in which each sample fell."""
    with tempfile.TemporaryDirectory() as folder:
        record = ["perf", "record", "-qN", "-e", "cpu-clock", "-F", "999", "-o", f"{folder}/data"]
        with subprocess.Popen([*record, "-p", str(os.getpid())]) as perf:
            time.sleep(2)  # until it has attached
            measure(run)
            perf.send_signal(signal.SIGINT)
        script = ["perf", "script", "-F", "ip,dso", "-i", f"{folder}/data"]
        return subprocess.check_output(script, text=True).splitlines()


def place(sample):
    library = sample.rpartition("/")[2]
    return next((name for key, name in PLACES.items() if key in library), "other")


if __name__ == "__main__":
    for row in sys.argv[1:] or JOBS:
        run = JOBS[row].entries[0].prepare(JOBS[row].problem())
        run()
        counts = Counter(map(place, samples(run)))
        shares = (f"{name} {n / counts.total():.0%}" for name, n in counts.most_common())
        print(f"{row}: {', '.join(shares)}", flush=True)
