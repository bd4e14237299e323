"""Maximise the evidence of a noisy mixture over its matrix, mean and noise.

Expectation maximisation moves the matrix by a step proportional to the noise variance, so it
stalls on clean data. L-BFGS on the evidence, in coordinates that whiten the samples, does not.
It needs a smooth evidence, which only a log-concave prior promises. Other priors take expectation
maximisation, which suits them better: discrete or sparse sources cannot absorb a wrong matrix.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from adatap.learning.ica.restricted import prior_shape
from adatap.learning.ica.sources import Mixer, evidence_gradient, infer_sources, refit_mixture
from adatap.learning.ica.starts import first_mixing
from adatap.numerics.arrays import Array
from adatap.priors import Prior

NOISE_FLOOR = 1e-4  # of a sensor's variance: without one, clean data have unbounded evidence
_TRIAL_STEPS = 12  # for each start, before the best one goes on alone
_VANISHED = 0.1  # a source's whitened power, over the mean of all
_PARALLEL = 0.99  # the cosine at which two whitened columns are one source
_WINDOW = 6  # steps over which the drift of expectation maximisation is measured


class Found(NamedTuple):
    """The result of a search; `slope` is the largest whitened gradient, or drift in a step."""

    mixer: Mixer
    n_iter: int
    slope: float
    balanced: bool  # whether the sources were held near equal strength


class _Coordinates:
    """Free numbers for a mixture, in which the evidence has a curvature near 1."""

    def __init__(self, samples: Array, prior: Prior, count: int, shared_noise: bool) -> None:
        self.centres, variances, self.skews = prior_shape(prior, count)
        self.deviations, self.shared_noise = np.sqrt(variances), shared_noise
        values, axes = np.linalg.eigh(samples.T @ samples / len(samples))
        values = np.abs(values) + NOISE_FLOOR
        self.root = axes * np.sqrt(values)
        # What the other sensors cannot predict of each one bounds its noise.
        unexplained = 1 / (axes**2 @ (1 / values))
        self.noise_unit = values[:1] if shared_noise else unexplained

    def start(self, mixing: Array) -> Array:
        """The point with this matrix for standardised sources, and room left for noise."""
        white = np.linalg.solve(self.root, 0.9 * mixing)
        noise = np.full(len(self.noise_unit), 0.8 if white.shape[1] < len(white) else 0.5)
        return np.concatenate([white.ravel(), np.zeros(len(white)), noise])

    def _parts(self, point: Array) -> tuple[Array, Array, Array]:
        """The whitened matrix, the whitened mean and the roots of the noise."""
        sensors = len(self.root)
        white, shift, noise = np.split(point, [sensors * len(self.skews), -len(self.noise_unit)])
        return white.reshape(sensors, -1), shift, noise

    def mixer(self, point: Array) -> Mixer:
        white, shift, noise = self._parts(point)
        mixing = self.root @ white / self.deviations
        # A square, unlike an exponential, reaches zero noise at a finite point.
        variance = NOISE_FLOOR + self.noise_unit * noise**2 + np.zeros(len(white))
        return Mixer(mixing, self.root @ shift - mixing @ self.centres, variance)

    def point(self, mixer: Mixer) -> Array:
        """The inverse of `mixer`, with the noise pooled if it is shared, and floored."""
        mixing, mean, noise = mixer
        white = np.linalg.solve(self.root, mixing * self.deviations)
        shift = np.linalg.solve(self.root, mean + mixing @ self.centres)
        excess = np.maximum((noise.mean() if self.shared_noise else noise) - NOISE_FLOOR, 0)
        return np.concatenate([white.ravel(), shift, np.sqrt(excess / self.noise_unit)])

    def powers(self, point: Array) -> Array:
        """The variance that each source adds to the whitened samples."""
        return np.sum(self._parts(point)[0] ** 2, axis=0)

    def distinct(self, point: Array) -> bool:
        """Whether no two columns lie along one line."""
        unit = self._parts(point)[0] / np.sqrt(self.powers(point))
        return bool(np.abs(np.triu(unit.T @ unit, 1)).max() < _PARALLEL)

    def imbalance(self, point: Array) -> tuple[float, Array]:
        """A penalty on sources of unequal power, and its gradient."""
        powers, white = self.powers(point), self._parts(point)[0]
        gaps = np.log(powers) - np.log(powers).mean()
        slopes = np.zeros_like(point)
        slopes[: white.size] = (white * (gaps / powers)).ravel()
        return float(gaps @ gaps) / 4, slopes

    def gradient(self, point: Array, slopes: Mixer) -> Array:
        size = len(self.noise_unit)
        mixing = (slopes.mixing - np.outer(slopes.mean, self.centres)) / self.deviations
        noise = slopes.noise_variance.reshape(size, -1).sum(axis=1)
        noise = 2 * self.noise_unit * point[-size:] * noise
        return np.concatenate([(self.root.T @ mixing).ravel(), self.root.T @ slopes.mean, noise])


class _Climb:
    """One start's ascent. It keeps its best point, whose sources warm the next solve."""

    def __init__(self, samples: Array, prior: Prior, space: _Coordinates, point: Array) -> None:
        self.samples, self.prior, self.space, self.point = samples, prior, space, point
        self.height, self.slope, self.n_iter = -np.inf, np.inf, 0
        self.batch: Any = None
        self.balanced = False

    def run(self, steps: int, tol: float) -> None:
        """Go on for up to `steps` in all, with fresh curvature while a line search gains."""
        while self.n_iter < steps and self.slope > tol:
            before = self.height
            options = {"maxiter": steps - self.n_iter, "gtol": tol, "ftol": 0, "maxls": 8}
            result = minimize(self._loss, self.point, jac=True, method="L-BFGS-B", options=options)
            self.n_iter += max(result.nit, 1)
            if self.height <= before + tol**2:
                return

    def _loss(self, point: Array) -> tuple[float, Array]:
        mixer = self.space.mixer(point)
        # The gradient divides the errors of the moments by the noise variance.
        options = {"tol": 1e-4 * min(mixer.noise_variance.min(), 1), "max_iter": 40}
        sources = infer_sources(self.samples, mixer, self.prior, init=self.batch, **options)
        height = float(sources.log_density.mean())
        gradient = self.space.gradient(point, evidence_gradient(self.samples, mixer, sources))
        if self.balanced:
            penalty, slopes = self.space.imbalance(point)
            height, gradient = height - penalty, gradient - slopes
        if height > self.height:
            self.point, self.height, self.batch = point.copy(), height, sources.batch
            self.slope = float(np.abs(gradient).max())
        return -height, -gradient


class _Alternation(_Climb):
    """Expectation maximisation. Samples that change state jitter it, so drift ends it."""

    def run(self, steps: int, tol: float) -> None:
        while self.n_iter < steps and self.slope > tol:
            before, length = self.point, min(_WINDOW, steps - self.n_iter)
            for _ in range(length):
                mixer = self.space.mixer(self.point)
                sources = infer_sources(self.samples, mixer, self.prior, tol=1e-3, max_iter=30)
                self.point = self.space.point(refit_mixture(self.samples, sources))
            self.n_iter += length
            self.height = float(sources.log_density.mean())
            self.slope = float(np.abs(self.point - before).max() / length)


def learn_mixture(
    samples: Array,
    prior: Prior,
    count: int,
    *,
    shared_noise: bool,
    n_init: int,
    max_iter: int,
    tol: float,
    generator: np.random.RandomState,
) -> Found:
    """The best mixture of `count` sources for centred samples whose scale is near 1."""
    space = _Coordinates(samples, prior, count, shared_noise)

    def trial(attempt: int, balanced: bool) -> _Climb:
        point = space.start(first_mixing(samples, space.skews, attempt, generator))
        climb = (_Climb if prior.log_concave else _Alternation)(samples, prior, space, point)
        climb.balanced = balanced
        climb.run(min(_TRIAL_STEPS, max_iter) if n_init > 1 else max_iter, tol)
        return climb

    def search(balanced: bool) -> _Climb:
        climbs = (trial(attempt, balanced) for attempt in range(n_init))
        # A source split in two meets the balance without separating anything.
        best = max(climbs, key=lambda one: (balanced and space.distinct(one.point), one.height))
        best.run(max_iter, tol)
        return best

    best = search(False)
    powers = space.powers(best.point)
    # Sources sparser than the prior are fitted best by too few of them, which separates nothing.
    if prior.log_concave and count > samples.shape[1] and powers.min() < _VANISHED * powers.mean():
        best = search(True)
    return Found(space.mixer(best.point), best.n_iter, best.slope, best.balanced)
