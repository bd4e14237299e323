"""Parisi's functional of a step function, and its slopes, in units of energy.

Fields are divided by beta and breaking points multiplied by it (`tilts`), so that one recursion
serves every temperature. At beta = infinity the last overlap is 1.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy.special import log_ndtr

from adatap.numerics.arrays import Array

_STENCIL = np.arange(-10.0, 11)
_NODES, _WEIGHTS = legendre.leggauss(4)


def _stencil_polynomials() -> Array:
    """Column p: the weights that give the Gaussian mean of the interpolant, per variance**p."""
    others = [np.delete(_STENCIL, i) for i in range(_STENCIL.size)]
    basis = [np.poly(x)[::-2] / np.prod(at - x) for at, x in zip(_STENCIL, others, strict=True)]
    return np.array(basis) * np.cumprod(np.r_[1.0, np.arange(1, _STENCIL.size - 1, 2)])


_POLYNOMIALS = _stencil_polynomials()


@dataclass(frozen=True)
class Evaluation:
    """With D(q) = E[f'(q)^2] - q, the slopes are -(jump in tilt) D / 2 and (integral of D) / 2."""

    value: float
    """The free entropy over beta."""
    at_overlaps: Array
    """D at each overlap."""
    over_steps: Array
    """The mean of D between neighbouring overlaps."""


class Functional:
    """A backward recursion for f and a forward one for the density of fields, on one grid."""

    def __init__(self, beta: float, field: float) -> None:
        self.beta, self.field = beta, field
        # The finest detail is the thermal rounding of |x|, or without it the last step's width.
        self.spacing = min(0.1, 0.2 / beta) if beta < np.inf else 0.016 * np.exp(-(field**2) / 2)
        self.half = int(8.5 / self.spacing)
        self.grid = field + self.spacing * np.arange(-self.half, self.half + 1)

    def _kernel(self, variance: float, tilt: float = 0) -> Array:
        """Weights of a Gaussian mean; one narrower than the grid averages an interpolant."""
        cells = variance / self.spacing**2
        if cells < 1.9:
            return _POLYNOMIALS @ cells ** np.arange(_POLYNOMIALS.shape[1])
        reach = min(self.half, int(8.5 * np.sqrt(cells) + tilt * variance / self.spacing) + 1)
        weights = np.exp(-(np.arange(-reach, reach + 1) ** 2) / (2 * cells))
        return weights / weights.sum()

    def _frozen_step(self, variance: float, tilt: float) -> tuple[Array, Array, Array]:
        """f, f' and the tilted mean of |x|, one step below f = |x|, in closed form."""
        x, width = self.grid, np.sqrt(variance)
        up, down = (s * tilt * x + log_ndtr(s * x / width + tilt * width) for s in (1, -1))
        log_mass = np.logaddexp(up, down) + tilt**2 * variance / 2
        slope = np.tanh((up - down) / 2)
        kink = width * np.sqrt(2 / np.pi) * np.exp(-(x**2) / (2 * variance) - log_mass)
        return log_mass / tilt, slope, slope * x + tilt * variance + kink

    def evaluate(self, overlaps: Array, tilts: Array) -> Evaluation:
        """The functional at q_0..q_k and beta m_1..beta m_k."""
        widths, beta, x = np.diff(overlaps), self.beta, self.grid
        constant = -tilts @ np.diff(overlaps**2) / 4
        if beta < np.inf:
            f = (np.logaddexp(beta * x, -beta * x) - np.log(2)) / beta
            slope = np.tanh(beta * x)
            constant += beta * (1 - overlaps[-1]) ** 2 / 4
        steps: list[_Step] = []
        for width, tilt in zip(widths[::-1], tilts[::-1], strict=True):
            if beta == np.inf and not steps:
                f, slope, mean = self._frozen_step(width, tilt)
                steps.append(_Step(width, tilt, (mean - f) / tilt, np.ones_like(x)))
                continue
            centre = (f.max() + f.min()) / 2
            weight, kernel = np.exp(tilt * (f - centre)), self._kernel(width, tilt)
            mass = _smooth(weight, kernel)
            mean, f = _smooth(weight * f, kernel) / mass, centre + np.log(mass) / tilt
            steps.append(_Step(width, tilt, (mean - f) / tilt, slope, (weight, mass, kernel)))
            slope = _smooth(weight * slope, kernel) / mass
        kernel = self._kernel(overlaps[0])
        density = np.pad(kernel, self.half - kernel.size // 2)
        squares, means = self._forward(density, steps[::-1])
        return Evaluation(
            float(density @ f + constant),
            np.r_[density @ slope**2, squares] - overlaps,
            np.array(means) - (overlaps[1:] + overlaps[:-1]) / 2,
        )

    def _forward(self, density: Array, steps: list["_Step"]) -> tuple[list[float], list[float]]:
        """E[f'^2] at the end of each step, and its mean over the step."""
        squares, means = [], []
        for step in steps:
            mean = 2 * density @ step.tilt_slope / step.width
            if step.transition is not None:
                weight, mass, kernel = step.transition
                if self.beta**2 * step.width < 0.1:  # the difference above has lost its digits
                    mean = self._mean_square(density / mass, weight, step)
                density = weight * _smooth(density / mass, kernel)
            squares.append(1.0 if step.transition is None else density @ step.slope**2)
            means.append(mean)
        return squares, means

    def _mean_square(self, source: Array, weight: Array, step: "_Step") -> float:
        """The mean of E[f'^2] over a narrow step, by Gauss-Legendre quadrature."""
        kernels = [self._kernel(step.width * (1 + node) / 2, step.tilt) for node in _NODES]
        values = [
            _smooth(source, ahead)
            @ (_smooth(weight * step.slope, back) ** 2 / _smooth(weight, back))
            for ahead, back in zip(kernels, kernels[::-1], strict=True)
        ]
        return float(_WEIGHTS @ values / 2)


@dataclass(frozen=True)
class _Step:
    width: float
    tilt: float
    tilt_slope: Array
    """The derivative of f at the step's start with respect to its tilt."""
    slope: Array
    """f' at the step's end."""
    transition: tuple[Array, Array, Array] | None = None
    """exp(tilt f), its Gaussian mean and the kernel; None for the step in closed form."""


def _smooth(values: Array, kernel: Array) -> Array:
    """Direct sums keep relative accuracy across hundreds of decades, which an FFT would not."""
    reach = kernel.size // 2
    padded = np.concatenate([np.full(reach, values[0]), values, np.full(reach, values[-1])])
    return np.correlate(padded, kernel, "valid")
