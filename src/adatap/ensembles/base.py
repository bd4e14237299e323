"""What every ensemble of couplings shares."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from adatap.numerics.arrays import Array
from adatap.numerics.counts import check_count
from adatap.numerics.seeds import Seed, generator


class Ensemble(ABC):
    """Rotation-invariant couplings J, with the temperature included and the diagonal removed.

    G is defined by mean_J exp(S'JS/2) ~ exp(N G(S'S/N)), and R = 2 G' is the R-transform of the
    spectrum (Opper & Winther 2001, Sec. III). A subclass defines `_g` and `_draw`.
    """

    @property
    def x_max(self) -> float:
        """The resolvent at the top of the spectrum. Beyond it, `g` is an analytic continuation."""
        return np.inf

    @property
    def x_limit(self) -> float:
        """`g` and `r` exist for 0 <= x < x_limit."""
        return np.inf

    def g(self, x: Any, derivative: int = 0) -> Any:
        """G(x), or its first, second or third derivative, for a number or an array."""
        if derivative not in (0, 1, 2, 3):
            raise ValueError(f"derivative must be 0, 1, 2 or 3, not {derivative!r}")
        x = np.asarray(x, dtype=float)
        inside = (x >= 0) & (x < self.x_limit)
        if not inside.all():
            raise ValueError(
                f"x must lie in [0, {self.x_limit:.6g}) for {self!r}, not {x[~inside][0]:.6g}"
            )
        return np.asarray(self._g(x, derivative))[()]

    def r(self, x: Any) -> Any:
        """R(x) = 2 G'(x): the Onsager term when the mean variance is x."""
        return 2 * self.g(x, 1)

    def sample(self, n: int, *, seed: Seed = None) -> Array:
        """A symmetric n x n matrix of couplings with a zero diagonal."""
        check_count(n, "n")
        upper = np.triu(self._draw(int(n), generator(seed)), 1)
        return upper + upper.T

    @abstractmethod
    def _g(self, x: Array, derivative: int) -> Array:
        """A derivative of G, of order 0 to 3, at points inside the range."""

    @abstractmethod
    def _draw(self, n: int, random: np.random.Generator) -> Array:
        """A matrix whose entries above the diagonal are the couplings."""


def rotated(eigenvalues: Array, random: np.random.Generator) -> Array:
    """A symmetric matrix with these eigenvalues and uniformly random eigenvectors."""
    # QR leaves the signs of the columns biased, but they cancel in the product.
    vectors = np.linalg.qr(random.standard_normal((len(eigenvalues),) * 2)).Q
    return (vectors * eigenvalues) @ vectors.T
