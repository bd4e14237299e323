"""The few CuPy calls that the adapter makes, on NumPy, with CuPy's traps kept.

Its arrays neither convert to NumPy unasked nor mix with NumPy's, and its Cholesky fails silently.
"""

import operator
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import scipy.linalg

_errors = {"linalg": "ignore"}


def _bare(value):
    if isinstance(value, tuple):
        return tuple(map(_bare, value))
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray")
    return value.held if isinstance(value, Resident) else value


def _lifted(function):
    return lambda *values, **options: Resident(function(*_bare(values), **options))


class Resident:
    __array_ufunc__ = None
    device = SimpleNamespace(id=0)

    def __init__(self, held):
        self.held = np.asarray(held)
        self.shape, self.ndim, self.dtype = self.held.shape, self.held.ndim, self.held.dtype

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __setitem__(self, index, value):
        self.held[_bare(index)] = _bare(value)

    def __len__(self):
        return len(self.held)

    def __float__(self):
        return float(self.held)

    def __bool__(self):
        return bool(self.held)

    T = property(_lifted(np.transpose))


for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "matmul",
    "pow",
    "neg",
    "abs",
    "gt",
    "getitem",
    "iadd",
    "isub",
    "imul",
]:
    setattr(Resident, f"__{_name}__", _lifted(getattr(operator, _name)))
for _name in ["diagonal", "sum", "max", "all", "astype"]:
    setattr(Resident, _name, _lifted(getattr(np.ndarray, _name)))


@contextmanager
def _errstate(*, linalg):
    before, _errors["linalg"] = _errors["linalg"], linalg
    try:
        yield
    finally:
        _errors["linalg"] = before


def _cholesky(matrix):
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if _errors["linalg"] == "raise":
            raise
        return np.eye(len(matrix))


def _eigh(matrix, UPLO):
    return tuple(map(Resident, np.linalg.eigh(_bare(matrix), UPLO)))


def _solve_triangular(a, b, *, lower):
    return scipy.linalg.solve_triangular(a, b, lower=lower, check_finite=False)


MODULES = {
    "cupy": SimpleNamespace(
        ndarray=Resident,
        asarray=lambda array: Resident(np.array(array)),
        asnumpy=lambda array: np.array(array.held),
        zeros=_lifted(np.zeros),
        tril=_lifted(np.tril),
        cuda=SimpleNamespace(Device=lambda: SimpleNamespace(id=0)),
        linalg=SimpleNamespace(cholesky=_lifted(_cholesky), eigh=_eigh),
    ),
    "cupyx": SimpleNamespace(errstate=_errstate),
    "cupyx.scipy.linalg": SimpleNamespace(solve_triangular=_lifted(_solve_triangular)),
}
