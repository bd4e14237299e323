"""The time of one replica point. Run: python benchmarks/theory.py"""

import time
import timeit
from functools import partial

from timing import report

from adatap import priors
from adatap.ensembles import SK, Hopfield, Orthogonal, Spectrum
from adatap.theory import replica

POINTS = [
    (SK(0.8), 0.4, priors.Ising()),
    (SK(1.001), 0, priors.Ising()),
    (SK(20), 0.5, priors.Ising()),
    (Hopfield(0.5, 2), 0.4, priors.Ising()),
    (Orthogonal(1.5), 0.4, priors.Ising()),
    (Spectrum([-2, 0.5, 1]), 0.4, priors.Ising()),
    (SK(0.4), 0.4, priors.SpikeAndSlab(0.3)),
    (SK(2), 0.4, priors.Spherical()),
]

if __name__ == "__main__":
    for ensemble, field, prior in POINTS:
        job = partial(replica, ensemble, field, prior)
        seconds = min(timeit.repeat(job, timer=time.process_time, number=1, repeat=5))
        report(f"{ensemble}, field {field}, {type(prior).__name__}", 1e3 * seconds, "ms of CPU")
