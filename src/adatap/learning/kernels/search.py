"""Where the search for a kernel's parameters starts, and how it leaves a plateau."""

import copy
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from adatap.inference.posterior import Posterior
from adatap.learning.kernels.evidence import KernelEvidence, KernelFit, Optimizer
from adatap.numerics.arrays import Array

_REACHES = (1.0, 0.2, 0.04)  # trial length scales, in units of the cloud of points
_PROMISING = 3.0  # nats below the optimum found, within which a trial start is climbed too
_TRIAL_TOL = 0.05


def theta_names(kernel: Kernel) -> list[str]:
    """The name of the hyperparameter behind each entry of `kernel.theta`."""
    free = (parameter for parameter in kernel.hyperparameters if not parameter.fixed)
    return [parameter.name for parameter in free for _ in range(parameter.n_elements)]


def search(
    evidence: KernelEvidence,
    spread: float,
    restarts: Array,
    optimizer: Optimizer | None = None,
    init: list[Posterior] | None = None,
) -> KernelFit:
    """Climb from the given parameters and from `restarts`.

    A length scale far from the data's leaves the evidence flat. So starts that suit the points,
    and latent values of size `spread`, are tried too, and the best is climbed if it is promising.
    """
    fit = evidence.maximise([evidence.start, *restarts], optimizer, init)
    if optimizer is not None or not evidence.free.any():
        return fit
    rough = copy.copy(evidence)
    rough.tol = max(evidence.tol, _TRIAL_TOL)
    trials = [(_score(rough, start), start) for start in _scaled_starts(evidence, spread)]
    score, start = max(trials, key=lambda trial: trial[0])
    if score == -np.inf or (fit.converged and score < fit.log_z - _PROMISING):
        return fit
    other = evidence.maximise([start])
    solved = [all(p.converged for p in each.posteriors) for each in (fit, other)]
    margin = 1e-3 * (fit.converged - 2 * (other.converged and not fit.converged))
    return other if (solved[1], other.log_z) > (solved[0], fit.log_z + margin) else fit


def _score(evidence: KernelEvidence, start: Array) -> float:
    try:
        posteriors = evidence.solve(start)
    except ValueError:  # the matrix is singular at this trial, which only rules the trial out
        return -np.inf
    return sum(p.log_z if p.converged else -np.inf for p in posteriors)


def _scaled_starts(evidence: KernelEvidence, spread: float) -> list[Array]:
    data, kernel = evidence.data, evidence.kernel
    names = np.array([name.rpartition("__")[2] for name in theta_names(kernel)])
    lengths = _lengths(kernel, data.points, data.weights)
    starts = []
    for reach in _REACHES if np.isfinite(lengths[evidence.free]).any() else _REACHES[:1]:
        theta = np.where(np.isfinite(lengths), np.log(reach * lengths), kernel.theta)
        theta[names == "constant_value"] = np.log(spread**2 / data.amplitude)
        theta[names == "noise_level"] = np.log(spread**2 / data.amplitude / 10)
        start = np.r_[theta[evidence.free], evidence.likelihood.start]
        starts.append(np.clip(start, *evidence.bounds.T))
    return starts


def _lengths(kernel: Kernel, points: Any, weights: Array) -> Array:
    """For each entry of theta, the size of the cloud if it is a length scale, else NaN."""
    lengths = np.full(len(kernel.theta), np.nan)
    if not kernel.requires_vector_input:
        return lengths
    shifted = points - points[0]
    shifted -= np.average(shifted, axis=0, weights=weights)
    variance = np.average(shifted**2, axis=0, weights=weights)
    names = np.array(theta_names(kernel))
    for name in {name for name in names if name.endswith("length_scale")}:
        own = names == name
        squares = variance * len(variance) if own.sum() == len(variance) else variance.sum()
        lengths[own] = np.sqrt(np.where(squares > 0, squares, np.nan))
    return lengths
