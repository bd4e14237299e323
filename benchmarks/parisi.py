"""The time of one Parisi point, from near the critical temperature down to zero."""

from functools import partial

from timing import best_times, report

from adatap.theory import ground_state_energy, parisi

if __name__ == "__main__":
    jobs = {
        f"parisi({beta}, {field})": partial(parisi, beta, field)
        for beta, field in [(1.01, 0), (2, 0.3), (10, 0), (50, 0)]
    }
    jobs["ground_state_energy()"] = ground_state_energy
    for name, seconds in zip(jobs, best_times(*jobs.values(), repeats=1), strict=True):
        report(name, seconds, "s")
