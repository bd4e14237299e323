"""Conversion from and to dimod's binary quadratic models, with equal energies."""

from typing import Any

import numpy as np
from scipy import sparse

from adatap.formats.ising.arrays import from_matrix
from adatap.formats.ising.problem import IsingProblem, from_terms
from adatap.model import Model

_CONVENTION = "dimod: a state's weight is exp(-beta E), with the model's own energy and labels."


def from_dimod(bqm: Any) -> IsingProblem:
    """A `dimod.BinaryQuadraticModel` as a problem with its labels, vartype and energies."""
    if not isinstance(bqm, _dimod().BinaryQuadraticModel):
        raise ValueError(f"bqm must be a dimod.BinaryQuadraticModel, not {type(bqm).__name__}")
    labels = list(bqm.variables)
    linear, (first, second, quadratic), offset = bqm.to_numpy_vectors(labels)
    each = np.arange(len(labels))
    terms = np.column_stack([np.r_[each, first], np.r_[each, second], -np.r_[linear, quadratic]])
    return from_terms(labels, bqm.vartype.name.lower(), terms, -offset, convention=_CONVENTION)


def to_dimod(problem: IsingProblem | Model) -> Any:
    """A `dimod.BinaryQuadraticModel` with the problem's labels, vartype and energies.

    Clamped variables are fixed at their values, and so leave the model. A `Model` of spins with
    no design gives the labels 0, 1, ... and the energy -(S'JS/2 + fields'S).
    """
    if not isinstance(problem, IsingProblem):
        problem = _from_model(problem)
    pairs = sparse.triu(problem.couplings, k=1, format="coo")
    bqm = _dimod().BinaryQuadraticModel.from_numpy_vectors(
        -problem.fields,
        (pairs.row, pairs.col, -pairs.data),
        -problem.constant,
        problem.vartype.upper(),
        variable_order=problem.labels,
    )
    bqm.fix_variables(problem.clamped)
    return bqm


def _from_model(model: Model) -> IsingProblem:
    if not (isinstance(model, Model) and model.prior.is_free_spin and model.design is None):
        raise ValueError(
            "problem must come from read_ising or from_dimod, or be a Model with the prior "
            "Ising() and no design"
        )
    size = model.n_variables
    matrix = sparse.coo_array((size, size) if model.couplings is None else model.couplings)
    return from_matrix(matrix, model.fields, "spin", name="Model", base=0)


def _dimod() -> Any:
    try:
        import dimod
    except ImportError:
        raise ImportError("this needs the extra 'dimod': pip install 'adatap[dimod]'") from None
    return dimod
