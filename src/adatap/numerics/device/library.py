"""What an array library with a device must supply, and which one an array belongs to."""

import sys
from typing import Any, Protocol

from numpy.typing import NDArray


class Library(Protocol):
    """The calls that PyTorch and CuPy spell differently, bound to one device.

    Operators, indexing, `.T`, `.diagonal()`, `.sum(axis=)` and `.max()` are alike in both.
    """

    def adopt(self, array: Any) -> Any:
        """A user's real array in float64, with no copy if it is that; TypeError says why not."""

    def upload(self, array: NDArray[Any]) -> Any:
        """A copy on the device, of the same type."""

    def download(self, array: Any) -> NDArray[Any]:
        """A NumPy copy."""

    def is_single(self, array: Any) -> bool:
        """Whether the array is in float32."""

    def cast(self, array: Any, *, single: bool) -> Any:
        """The array in float32 or float64."""

    def zeros(self, size: int, *, single: bool = False) -> Any:
        """A square matrix of zeros."""

    def lower(self, matrix: Any, offset: int = 0) -> Any:
        """A copy with zeros above this diagonal."""

    def cholesky(self, symmetric: Any) -> Any | None:
        """The lower factor, or None if the matrix is not positive definite."""

    def solve_lower(self, triangle: Any, columns: Any) -> Any:
        """triangle^-1 columns."""

    def eigh(self, lower: Any) -> tuple[Any, Any]:
        """Rising eigenvalues and their vectors, from a symmetric matrix's lower triangle."""


def library_of(value: Any) -> Library | None:
    """The adapter for a PyTorch or CuPy array. Whoever holds one has imported its library."""
    if _is_of(value, "torch", "Tensor"):
        from adatap.numerics.device.torch import Torch

        return Torch(value.device)
    if _is_of(value, "cupy", "ndarray"):
        from adatap.numerics.device.cupy import CuPy

        return CuPy(value.device.id)
    return None


def on_host(value: Any) -> Any:
    """A PyTorch or CuPy array as a NumPy copy; anything else as it is."""
    library = library_of(value)
    return value if library is None else library.download(value)


def _is_of(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
