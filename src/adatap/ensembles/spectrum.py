"""The ensemble of any given spectrum."""

from typing import Any

import numpy as np
from scipy.optimize import brentq

from adatap.ensembles.base import Ensemble, rotated
from adatap.numerics.arrays import Array


class Spectrum(Ensemble):
    """Random eigenvectors, and the given eigenvalues in equal shares, less their mean.

    R(x) solves mean 1 / (1 + x (R - eigenvalue)) = 1 (Opper & Winther 2001, App. C). A value
    costs a few passes over the eigenvalues.
    """

    def __init__(self, eigenvalues: Any) -> None:
        if np.iscomplexobj(eigenvalues):
            raise ValueError("eigenvalues must be real; use numpy.linalg.eigvalsh")
        values = np.array(eigenvalues, dtype=float)
        if values.ndim != 1 or not values.size:
            raise ValueError(f"eigenvalues must be a non-empty vector, not of shape {values.shape}")
        if not np.isfinite(values).all():
            raise ValueError("eigenvalues must be finite, but hold NaN or infinity")
        values.sort()
        values.flags.writeable = False
        self._eigenvalues = values
        self._centred = values - values.mean()

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues as given, in ascending order."""
        return self._eigenvalues

    def __repr__(self) -> str:
        return f"Spectrum({np.array2string(self.eigenvalues, separator=', ', threshold=8)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spectrum) and np.array_equal(self.eigenvalues, other.eigenvalues)

    def __hash__(self) -> int:
        return hash(tuple(self.eigenvalues))

    def _g(self, x: Array, derivative: int) -> Array:
        return np.reshape([self._derivatives(point)[derivative] for point in x.flat], x.shape)

    def _derivatives(self, x: float) -> tuple[float, ...]:
        """G, G', G'' and G''', in a form that does not cancel at small x."""
        r = self._transform(x)
        gap = r - self._centred
        weight = 1 / (1 + x * gap)
        pull = -gap * weight  # sums to zero at the root
        slope = (pull @ pull) / (weight @ weight)
        pull_slope = pull**2 - slope * weight**2
        bend = (pull @ pull_slope - slope * weight @ (pull + x * pull_slope)) / (weight @ weight)
        return (x * r - np.log1p(x * gap).mean()) / 2, r / 2, slope / 2, bend

    def _transform(self, x: float) -> float:
        values, top = self._centred, self._centred[-1]
        if x == 0 or values[0] == top:
            return 0.0

        def balance(r: float) -> float:
            return np.sum((values - r) / (1 + x * (r - values)))

        # No term of a mean of 1 exceeds n, which keeps the bracket clear of the pole.
        room = 1 - 0.5 / len(values)
        low = values[0] if x * (top - values[0]) <= room else top - room / x
        return brentq(balance, low, top, xtol=1e-16 * (top - values[0]), rtol=1e-15, maxiter=200)

    def _draw(self, n: int, random: np.random.Generator) -> Array:
        quantiles = (2 * np.arange(n) + 1) * len(self._centred) // (2 * n)
        return rotated(self._centred[quantiles], random)
