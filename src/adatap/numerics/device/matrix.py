"""A matrix that stays on its device, and takes and returns NumPy vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from adatap.numerics.arrays import Array
from adatap.numerics.device.library import Library

BLOCK_ENTRIES = 1 << 24  # 128 MB of float64: enough to fill a GPU, and a bound on temporaries


def device_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Slices that cover the rows; one empty slice if there are none."""
    size = max(BLOCK_ENTRIES // max(width, 1), 1)
    return (slice(start, start + size) for start in range(0, max(n_rows, 1), size))


class DeviceMatrix(NDArrayOperatorsMixin):
    """A PyTorch or CuPy matrix, `array`, that is never written to.

    Its methods, `@`, `.T` and indexing work on the device. Any other NumPy operation works on a
    copy, which suits only what is done once.
    """

    ndim = 2

    def __init__(self, array: Any, library: Library) -> None:
        self.array, self.library = array, library
        self.shape: tuple[int, ...] = tuple(array.shape)
        self.size = self.shape[0] * self.shape[1]
        self.dtype = np.dtype(np.float32 if library.is_single(array) else np.float64)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<DeviceMatrix: {self.shape[0]} x {self.shape[1]}, {self.library}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a matrix on a device cannot be read by NumPy without a copy")
        return np.asarray(self.library.download(self.array), dtype)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul and not options:
            left, right = map(self.resident, inputs)
            return self.library.download(left @ right)
        if any(isinstance(out, DeviceMatrix) for out in options.get("out", ())):
            del options["out"]  # `matrix += other` then binds the name to a NumPy result
        copies = (np.asarray(x) if isinstance(x, DeviceMatrix) else x for x in inputs)
        return getattr(ufunc, method)(*copies, **options)

    def __getitem__(self, index: Any) -> Any:
        """A matrix on the device, or a NumPy vector or number."""
        parts = index if isinstance(index, tuple) else (index,)
        upload = self.library.upload
        part = self.array[tuple(upload(p) if isinstance(p, np.ndarray) else p for p in parts)]
        return self.like(part) if part.ndim == 2 else self.library.download(part)[()]

    @property
    def T(self) -> Any:
        """The transpose, as a view."""
        return self.like(self.array.T)

    def like(self, array: Any) -> Any:
        """Another matrix of this device, wrapped."""
        return DeviceMatrix(array, self.library)

    def resident(self, operand: Any) -> Any:
        """A NumPy or wrapped operand as the library's own array, in this matrix's precision."""
        if isinstance(operand, DeviceMatrix):
            array = operand.array
        else:
            array = self.library.upload(np.asarray(operand))
        return self.library.cast(array, single=self.dtype == np.float32)

    def diagonal(self) -> Array:
        """The diagonal."""
        return self.library.download(self.array.diagonal())

    def largest(self) -> float:
        """The largest absolute entry; NaN if there is one."""
        blocks = device_blocks(*self.shape)
        return float(np.max([float(abs(self.array[block]).max()) for block in blocks]))

    def squared_product(self, vector: Array) -> Array:
        """`(matrix ** 2) @ vector`."""
        weights = self.resident(vector)
        parts = (self.array[block] ** 2 @ weights for block in device_blocks(*self.shape))
        return np.concatenate([self.library.download(part) for part in parts])

    def gram(self, weights: Array) -> Any:
        """The lower triangle of `matrix.T @ diag(weights) @ matrix`."""
        total, scale = self.library.zeros(self.shape[1]), self.resident(weights)
        for block in device_blocks(*self.shape) if len(self) else ():
            total += (self.array[block].T * scale[block]) @ self.array[block]
        return self.like(self.library.lower(total))

    def scaled(self, factors: Array) -> Any:
        """`matrix * factors`."""
        return self.like(self.array * self.resident(factors))

    def mirrored(self, diagonal: Array) -> Any:
        """The symmetric matrix with this one's lower triangle, and a new diagonal."""
        strict = self.library.lower(self.array, -1)
        return self.like(self.fill_diagonal(strict + strict.T, diagonal))

    def bordered(self, rows: Any, corner: Array) -> Any:
        """The lower triangle of [[matrix, rows'], [rows, diag(corner)]]."""
        size = len(self)
        whole = self.library.zeros(size + len(rows))
        whole[:size, :size], whole[size:, :size] = self.array, self.resident(rows)
        return self.like(self.fill_diagonal(whole, np.concatenate([self.diagonal(), corner])))

    def fill_diagonal(self, work: Any, diagonal: Array) -> Any:
        """Overwrite the diagonal of a work array of this matrix's precision, and return it."""
        index = self.library.upload(np.arange(len(diagonal)))
        work[index, index] = self.resident(diagonal)
        return work

    def eigh(self) -> tuple[Array, Any]:
        """Eigenvalues, and eigenvectors that stay on the device, from the lower triangle."""
        values, vectors = self.library.eigh(self.array)
        return self.library.download(values), self.like(vectors)


def interactions(design: Any, weights: Array, couplings: DeviceMatrix) -> Any:
    """The lower triangle of X' diag(weights) X - J. A design with rows is on J's device."""
    total = design.gram(weights).array - couplings.array if len(design) else -couplings.array
    return couplings.like(total)
