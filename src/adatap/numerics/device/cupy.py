"""The `Library` of CuPy. This module is imported only once one of its arrays has been seen."""

from dataclasses import dataclass
from typing import Any

import cupy
import cupyx
import numpy as np
from cupyx.scipy.linalg import solve_triangular
from numpy.typing import NDArray


@dataclass(frozen=True)
class CuPy:
    """CuPy on one device, which must be the current one: CuPy allocates there."""

    device: int

    def adopt(self, array: Any) -> Any:
        if array.dtype.kind == "c":
            raise TypeError("it is complex. Stack real and imaginary parts")
        if cupy.cuda.Device().id != self.device:
            raise TypeError(
                f"it is on GPU {self.device}, which is not CuPy's current device. Build and "
                f"solve the model under `with cupy.cuda.Device({self.device}):`"
            )
        return self.cast(array, single=False)

    def upload(self, array: NDArray[Any]) -> Any:
        return cupy.asarray(np.array(array))  # the transfer is asynchronous, so from a copy

    def download(self, array: Any) -> NDArray[Any]:
        return cupy.asnumpy(array)

    def is_single(self, array: Any) -> bool:
        return array.dtype == np.float32

    def cast(self, array: Any, *, single: bool) -> Any:
        return array.astype(_kind(single), copy=False)

    def zeros(self, size: int, *, single: bool = False) -> Any:
        return cupy.zeros((size, size), dtype=_kind(single))

    def lower(self, matrix: Any, offset: int = 0) -> Any:
        return cupy.tril(matrix, offset)

    def cholesky(self, symmetric: Any) -> Any | None:
        try:
            with cupyx.errstate(linalg="raise"):  # otherwise a failure returns an invalid factor
                root = cupy.linalg.cholesky(symmetric)
        except np.linalg.LinAlgError:
            return None
        # A NaN pivot need not be reported as a failure.
        return root if bool((root.diagonal() > 0).all()) else None

    def solve_lower(self, triangle: Any, columns: Any) -> Any:
        return solve_triangular(triangle, columns, lower=True)

    def eigh(self, lower: Any) -> tuple[Any, Any]:
        with cupyx.errstate(linalg="raise"):
            return cupy.linalg.eigh(lower, UPLO="L")


def _kind(single: bool) -> Any:
    return np.float32 if single else np.float64
