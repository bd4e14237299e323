"""`Model` and `KernelModel`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import sparray

from adatap.likelihoods import Likelihood
from adatap.model import cluster, matrices, stacks
from adatap.model.cluster_rows import is_dask
from adatap.model.normalisable import check_normalisable
from adatap.model.observations import Observations
from adatap.model.rows import Handle
from adatap.numerics.arrays import Array, finite_array
from adatap.numerics.families import SCALARS, Family
from adatap.numerics.matrices import Dense, Full, Matrix
from adatap.numerics.matrices.grouped import Grouped
from adatap.numerics.matrices.operator import Operator
from adatap.numerics.matrices.shared import Shared
from adatap.numerics.pools import NOTHING
from adatap.priors import Prior


class _Observed:
    """The arguments that describe a model's rows, read back; None without rows."""

    _observations: Observations | None
    prior: Prior | None

    @property
    def likelihood(self) -> Likelihood | None:
        """The model's own copy of the likelihood."""
        return self._observations.likelihood if self._observations else None

    @property
    def targets(self) -> Array | None:
        """The targets, in the likelihood's coding."""
        return self._observations.targets if self._observations else None

    @property
    def offsets(self) -> Array | None:
        """One offset a row."""
        return self._observations.offsets if self._observations else None

    @property
    def weights(self) -> Array | None:
        """One weight a row."""
        return self._observations.weights if self._observations else None

    @property
    def _n_rows(self) -> int:
        return len(self._observations or ())

    def _row_arrays(self) -> dict[str, tuple[Array, int]]:
        if (rows := self._observations) is None:
            return {}
        return {
            "targets": (rows.targets, rows.target_axes),
            "offsets": (rows.offsets, 1 + len(rows.family.shape)),
        } | stacks.parameters(rows.likelihood)

    @property
    def _families(self) -> tuple[Family, Family]:
        """Of the variables' sites, and of the rows'."""
        rows = self._observations.family if self._observations else SCALARS
        return self.prior.family if self.prior else SCALARS, rows

    @property
    def _has_blocks(self) -> bool:
        return any(family.shape for family in self._families)

    @property
    def _paired(self) -> bool:
        """Whether the variables and rows are the real and imaginary parts of complex ones."""
        return self._observations is not None and self._observations.paired

    @property
    def _scalar(self) -> bool:
        """Whether every factor is of one number."""
        return not (self._has_blocks or self._paired)


class Model(_Observed):
    """The distribution prod rho(S_i) exp(S'JS/2 + fields'S) prod F(target_k, h_k).

    Here h = design @ S + offsets. The model copies its factors and keeps read-only views of
    its arrays, so do not change those while you use it. A leading axis on `couplings`, `fields`,
    `design`, `targets` or `offsets` makes it a stack of `n_problems` for `solve_batch`.
    A PyTorch or CuPy matrix stays on its device, where the heavy algebra then runs.

    Args:
        prior: rho, from `adatap.priors`. It has mass 1.
        couplings: J, symmetric, N x N. A diagonal counts as written. A SciPy sparse matrix or
            array of any format stays sparse, as a CSR copy.
        fields: a number, or one for each variable.
        design: M x N, one row for each observation. A SciPy sparse matrix or array of any format
            stays sparse, as a CSR copy. A `LinearOperator` needs `matvec` and `rmatvec`.
        targets: one for each row, in the form that the likelihood states.
        likelihood: F, from `adatap.likelihoods`.
        offsets: a number, or one for each row.
        weights: counts. A weight of 2 is the row twice, below 1 the factor is F^w, 0 drops it.
        layers: pairs (matrix, activation), or triples with offsets, each of which maps the one
            before. The design then sees the last. An activation is "relu", "sign", "linear", a
            function, or an object from `adatap.activations`.

    A complex design, targets, offsets or `Discrete` values make a complex model, and `Softmax`
    one with a variable for each column and class. Neither takes couplings or fields.
    The rows of a Dask array or DataFrame as `design` stay on the cluster: see docs/cluster.md.
    """

    couplings, design = matrices.PublicMatrix(), matrices.PublicMatrix()
    prior: Prior
    _couplings: Matrix | None
    _design: Matrix | None

    def __new__(cls, *arguments: Any, design: Any = None, **options: Any) -> "Model":
        if cls is not Model:
            return super().__new__(cls)
        prior, given = next(iter(arguments), options.get("prior")), options | {"design": design}
        kinds = (kind for kind in Model.__subclasses__() if kind._takes(prior, given))
        return super().__new__(next(kinds, ClusterModel if is_dask(design) else Model))

    @classmethod
    def _takes(cls, prior: object, given: Mapping[str, Any]) -> bool:
        """Whether `Model` of these arguments is of this subclass."""
        return False

    def __init__(
        self,
        prior: Prior,
        *,
        couplings: ArrayLike | sparray | None = None,
        fields: ArrayLike = 0,
        design: ArrayLike | None = None,
        targets: Any = None,
        likelihood: Likelihood | None = None,
        offsets: ArrayLike = 0,
        weights: ArrayLike = 1,
        layers: Sequence[tuple[Any, ...]] | None = None,
    ) -> None:
        self.prior = checked_prior(prior, sphere=type(self) is Model)
        self._couplings = None if couplings is None else matrices.checked_couplings(couplings)
        self._take_rows(design, likelihood, targets=targets, offsets=offsets, weights=weights)
        self.n_variables = _count_variables(self._couplings, self.design, fields)
        self.fields = stacks.checked_vectors(fields, "fields", self.n_variables, "variable")
        self.prior.check(self.n_variables)
        self.n_problems = stacks.count_problems(
            {"couplings": (self.couplings, 2), "fields": (self.fields, 1)}
            | {"design": (self.design, 2), **self._row_arrays()}
            | stacks.parameters(self.prior)
        )
        self._check_whole()

    def _take_rows(self, design: Any, likelihood: object, **columns: Any) -> None:
        self._design = self._observations = None
        if design is None:
            _refuse_rows(likelihood=likelihood, **columns)
            return
        self._design = matrices.checked_design(design)
        if self._couplings is not None:
            self._couplings, self._design = matrices.on_one_device(self._couplings, self._design)
        size = self._design.shape[-2]
        self._observations = Observations.checked(size, likelihood=likelihood, **columns)

    def _check_whole(self) -> None:
        if self.prior.on_sphere:  # which is bounded, so that any couplings do
            if self.n_problems:
                raise ValueError("prior Spherical() takes no stack: solve the problems one by one")
        elif self.n_problems:
            self._couplings, self._design = matrices.for_a_batch(self._couplings, self._design)
        elif self._couplings is not None:
            check_normalisable(self.prior, self._couplings, self._design, self._observations)

    def _with(self, prior: Prior, likelihood: Likelihood) -> "Model":
        """For a model with no couplings: the same rows under other factors of the same kinds."""
        assert self._observations is not None
        model = copy.copy(self)
        model.prior, model._observations = prior, self._observations.under(likelihood)
        return model

    def _thinned(self, index: Array) -> "Model":
        """With these rows alone, each weighted to stand for its share of them all."""
        model, rows, size = copy.copy(self), self._observations, len(index)
        assert rows is not None
        assert self._design is not None
        given = rows.targets[index], rows.likelihood.take(index, len(rows)), rows.offsets[index]
        model._observations = Observations.checked(
            size, *given, rows.weights[index] * len(rows) / size
        )
        model._design = self._design[index]
        return model

    def _problem(self, index: int) -> "Model":
        """One problem of a stack, with views of its arrays."""
        model, rows = copy.copy(self), self._observations
        model.couplings = stacks.select(self.couplings, 2, index)
        model.design = stacks.select(self.design, 2, index)
        model.fields = stacks.select(self.fields, 1, index)
        model.prior = self.prior._of_problems(index)
        model._observations, model.n_problems = rows and rows.select(index), None
        return model

    def _nonzero_columns(self) -> Array:
        """Whether each column of the design has an entry other than zero in a row with weight."""
        assert self._design is not None
        assert self._observations is not None
        return _nonzero_columns((self._design, self._observations))

    @property
    def _products_only(self) -> bool:
        """Whether the design has no entries to read, which rules out most methods."""
        return self._design is not None and not self._design.has_entries

    @property
    def _log_concave(self) -> bool:
        """Whether the weight is known to have one mode: log-concave factors, no couplings."""
        rows = self.likelihood is None or self.likelihood.log_concave
        return self.couplings is None and self.prior.log_concave and rows

    @property
    def _step_cost(self) -> float:
        """Roughly the operations in one adaptive step."""
        if isinstance(self.design, Grouped):
            return self.design.step_cost
        if isinstance(self.design, Shared):
            if (groups := self.design.groups) is not None:
                return groups.step_cost * self.design.size**3
            return (self.design.shape[0] + self.n_variables) * self.n_variables**2
        size, rows = self.n_variables, 0 if self.design is None else self.design.shape[-2]
        return rows * size * min(rows, size) + (0 if self.couplings is None else size**3)

    def __repr__(self) -> str:
        parts = [repr(self.prior), f"{self.n_variables} variables"]
        if self.n_problems:
            parts.insert(0, f"{self.n_problems} problems")
        if self.couplings is not None:
            parts.append("couplings")
        if self.design is not None:
            parts += [f"{self.design.shape[-2]} rows", repr(self.likelihood)]
        return f"<Model: {', '.join(parts)}>"


class ClusterModel(Model):
    """A `Model` whose rows stay in Dask blocks. Making one reads them once, to check them."""

    # Plain attributes here, where `Model` reads them off rows in memory.
    likelihood: Any = None
    design: Any = None
    targets: Any = None
    offsets: Any = None
    weights: Any = None
    _products_only = _paired = False
    _families = SCALARS, SCALARS

    def _take_rows(self, design: Any, likelihood: object, **columns: Any) -> None:
        self._rows, self.likelihood = cluster.paired_rows(design, likelihood, **columns)
        vars(self).update(self._rows.arrays)

    def _row_arrays(self) -> dict[str, tuple[Array, int]]:
        return stacks.parameters(self.likelihood)

    def _check_whole(self) -> None:
        stacks.refuse_stack(self)
        self._total_weight = cluster.checked_weight(self._rows, self.likelihood)

    @property
    def _observations(self) -> NoReturn:  # type: ignore[override]
        raise ValueError(
            "this needs the rows in memory, but design is a Dask collection: use solve with "
            "method='adaptive', or make the model from design.compute()"
        )

    _design = _observations  # refused alike

    def _nonzero_columns(self) -> Array:
        return self._rows.total(self._map(_nonzero_columns), np.asarray) > 0

    def _with(self, prior: Prior, likelihood: Likelihood) -> "ClusterModel":
        """The same rows under factors of the same kinds, without reading them again."""
        model = copy.copy(self)
        model.prior, model.likelihood = prior, likelihood
        return model

    def _map(self, task: Callable[..., object], *each: Sequence[Any]) -> list[Handle]:
        """task(a `Block`, its entry of each sequence) for every block, left on the workers."""
        return cluster.map_blocks(self._rows, self.likelihood, task, *each)


class KernelModel(_Observed):
    """A Gaussian process: latent f ~ N(0, kernel_matrix), and prod F(target_k, f_k + offsets_k).

    The kernel matrix must be positive semi-definite and may be singular. The other arguments
    are those of `Model`. The kernel stands for the prior, the couplings and the design: the
    variables are the rows' latent values themselves. Under `Softmax` each class has a process
    of its own with this kernel, so the posterior's `mean` and `variance` are (n, d).
    """

    prior: None = None
    couplings = design = _couplings = _design = None
    kernel_matrix = matrices.PublicMatrix()
    _kernel_matrix: Full
    _observations: Observations
    _products_only = False

    def __init__(
        self,
        kernel_matrix: ArrayLike,
        *,
        targets: Any = None,
        likelihood: Likelihood,
        offsets: ArrayLike = 0,
        weights: ArrayLike = 1,
    ) -> None:
        self._kernel_matrix = matrices.checked_kernel(kernel_matrix)
        self.n_variables = self._kernel_matrix.shape[0]
        self._observations = Observations.checked(
            self.n_variables, targets, likelihood, offsets, weights
        )
        if stacks.count_problems(self._row_arrays()):
            raise ValueError(
                "the targets, offsets and noise of a KernelModel must have no leading axis"
            )
        if self._has_blocks and likelihood.target_kind != "classes":
            raise ValueError(f"a KernelModel takes no likelihood of blocks such as {likelihood!r}")

    @classmethod
    def _of_covariance(cls, kernel_matrix: Array, observations: Observations) -> "KernelModel":
        """For a matrix that is a covariance by construction: it spares a factorisation."""
        model = cls.__new__(cls)
        model._kernel_matrix = Dense.checked(kernel_matrix, "kernel_matrix")
        model.n_variables, model._observations = len(kernel_matrix), observations
        return model

    @property
    def _log_concave(self) -> bool:
        """Whether the weight is known to have one mode."""
        return self._observations.likelihood.log_concave

    @property
    def _step_cost(self) -> float:
        """Roughly the operations in one adaptive step."""
        return self.n_variables**3 * (3 * self._families[1].size if self._has_blocks else 1)

    def __repr__(self) -> str:
        return f"<KernelModel: {self.n_variables} rows, {self.likelihood!r}>"


def _nonzero_columns(block: tuple[Matrix, Observations]) -> Array:
    design, rows = block
    if isinstance(design, Operator):
        sizes = design.column_sizes(rows.weights)
        return sizes > NOTHING * sizes.max()
    return design[rows.weights > 0].nonzero_columns()


def checked_prior(prior: object, *, sphere: bool = False) -> Prior:
    if not isinstance(prior, Prior):
        raise ValueError(
            f"prior must be an object from adatap.priors, such as Gaussian(), but it is {prior!r}"
        )
    if prior.theory_only and not (sphere and prior.on_sphere):
        raise ValueError(
            f"prior {prior!r} does not factorise over the variables. A sphere must be the whole "
            "prior of a real model in memory, without layers or classes"
        )
    return copy.deepcopy(prior)


def _count_variables(couplings: Matrix | None, design: Matrix | None, fields: ArrayLike) -> int:
    if design is not None:
        if couplings is not None and couplings.shape[-1] != design.shape[-1]:
            raise ValueError(
                f"design has {design.shape[-1]} columns but couplings has shape "
                f"{couplings.shape}: both need one column for each variable"
            )
        return design.shape[-1]
    if couplings is not None:
        return couplings.shape[-1]
    vector = finite_array(fields, "fields")
    if vector.ndim not in (1, 2) or not vector.size:
        raise ValueError(
            "the number of variables is unknown: give couplings, a design, or fields as a vector"
        )
    return vector.shape[-1]


def _refuse_rows(
    targets: object, likelihood: object, offsets: ArrayLike, weights: ArrayLike
) -> None:
    given = {
        "targets": targets is not None,
        "likelihood": likelihood is not None,
        "offsets": not np.array_equal(offsets, 0),
        "weights": not np.array_equal(weights, 1),
    }
    if names := [name for name, present in given.items() if present]:
        raise ValueError(f"design is missing, and {' and '.join(names)} describe its rows")
