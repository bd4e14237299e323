"""Timing and memory measurements that the benchmarks share."""

import time
import tracemalloc


def best_times(*jobs, repeats=5):
    """The least time of each job, taken in turn so that all meet the same load."""
    best = [float("inf")] * len(jobs)
    for _ in range(repeats):
        for index, job in enumerate(jobs):
            time.sleep(0.15)  # lets the other BLAS library's threads go idle
            start = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def peak_bytes(job):
    """The most memory that the job holds at once, beyond what existed before."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def report(name, value, unit):
    """Print one line of a table."""
    print(f"{name:58s}{value:9.3g} {unit}", flush=True)
