"""The `Library` of PyTorch. This module is imported only once a tensor has been seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


@dataclass(frozen=True)
class Torch:
    """PyTorch on one device."""

    device: Any

    def adopt(self, array: Any) -> Any:
        _require_dense(array)
        if array.is_complex():
            raise TypeError("it is complex. Stack real and imaginary parts")
        if self.device.type in ("mps", "meta"):
            raise TypeError(f"its device, {self.device.type}, cannot compute in float64")
        return array.detach().to(torch.float64)

    def upload(self, array: NDArray[Any]) -> Any:
        # The copy is writable and has no negative strides, as from_numpy demands.
        return torch.from_numpy(np.array(array)).to(self.device)

    def download(self, array: Any) -> NDArray[Any]:
        _require_dense(array)
        kind = torch.float32 if array.dtype == torch.bfloat16 else array.dtype  # NumPy has none
        return array.detach().to("cpu", kind, copy=True).numpy(force=True)

    def is_single(self, array: Any) -> bool:
        return array.dtype == torch.float32

    def cast(self, array: Any, *, single: bool) -> Any:
        return array.to(_kind(single))

    def zeros(self, size: int, *, single: bool = False) -> Any:
        return torch.zeros((size, size), dtype=_kind(single), device=self.device)

    def lower(self, matrix: Any, offset: int = 0) -> Any:
        return torch.tril(matrix, offset)

    def cholesky(self, symmetric: Any) -> Any | None:
        root, failed = torch.linalg.cholesky_ex(symmetric)
        return None if failed.item() else root

    def solve_lower(self, triangle: Any, columns: Any) -> Any:
        return torch.linalg.solve_triangular(triangle, columns, upper=False)

    def eigh(self, lower: Any) -> tuple[Any, Any]:
        return torch.linalg.eigh(lower, UPLO="L")


def _kind(single: bool) -> Any:
    return torch.float32 if single else torch.float64


def _require_dense(array: Any) -> None:
    if array.layout != torch.strided:
        raise TypeError("it is a sparse tensor. Pass tensor.to_dense(), or a SciPy sparse array")
