"""The spectral method for any operator: conjugate gradients, and variances from a few draws.

A blur sees coarse wavelets well and fine ones hardly at all, so no one V serves both. Variables
share V only within a pool of like columns and like priors, and rows share Vh likewise.
"""

import numpy as np

from adatap.forms.implicit import ImplicitGaussian
from adatap.forms.spectral import (
    OrthogonalColumns,
    OrthogonalRows,
    Pooled,
    PooledForm,
    Shared,
    SharedCavities,
)
from adatap.model import Model, Observations
from adatap.numerics.arrays import Array
from adatap.numerics.krylov import conjugate_gradients
from adatap.numerics.matrices.base import LEAST_SIZE
from adatap.numerics.matrices.operator import Operator, signs
from adatap.numerics.pools import NOTHING, Pools
from adatap.numerics.products import dot

_DRAWN_ENTRIES = 1 << 15  # over all the draws, which gives a variance of all the sites to 1%
_FEWEST_DRAWS, _MOST_DRAWS = 2, 64
_POOLED_ENTRIES = 192  # over all the draws, in the smallest pool that is wanted
# In a model that suits the data a pool's site is on average no wider than its prior. One much
# wider leaves free what the rows do not see, and the iteration runs off there.
LEAST_PRECISION = 0.25
# The draws are solved again once a precision has changed by this share. It grows each time, so
# that the iteration cannot circle for ever about a change that the draws' own error would hide.
_STALE, _STALER, _STALEST = 0.03, 1.03, 0.15
# Steps of conjugate gradients in one solve. The next solve goes on from its end.
_STEPS, _HASTY_STEPS = 200, 30
_FINEST, _ROUGHEST = 1e-20, 0.003  # a solve's mean squared error, in units of the cavity's variance
# For the means, the same as a share of the error that the solve began with. Anderson's mixing needs
# a map that is nearly exact, and a search does not mix.
_GAIN, _HASTY_GAIN = 1e-4, 0.03
_UNSEEN = 0.01  # of a site's precision: a smaller V needs no accuracy of its own


class Probed(PooledForm):
    """`variance` is each variable's under its prior. Every solve starts from the one before."""

    design: Operator
    damping, is_local = 0.7, True

    def __init__(self, model: Model, variance: Array, mean: Array | None = None) -> None:
        super().__init__(model)
        rows, (n_rows, size) = model._observations, self.design.shape
        assert rows is not None
        count = _count_draws(self.design)
        self._gaussian_rows = ~np.isnan(rows.noise) & (self.counts > 0)
        self._gaussian_prior = model.prior.as_gaussian() is not None
        sharpness, fewest = _sharpness(rows), _POOLED_ENTRIES // count
        self._weights = self.counts * sharpness
        columns, self.sizes = column_pools(model, size)
        columns = columns.split(Pools.by_size(variance, fewest).labels)
        self.variables = columns.split(model.prior._block_labels())
        reach = self.design.T.column_sizes(variance, paired=rows.paired)
        self.rows = Pools.by_size(reach, fewest).split(Pools.by_size(sharpness, fewest).labels)
        self.rows = self.rows.split(rows.likelihood._block_labels())
        self._reach = self.rows.mean(reach) / (dot(self.sizes, variance) or 1)
        rng = np.random.default_rng(0)
        self._signs = [(signs(rng, size), signs(rng, n_rows)) for _ in range(count)]
        self._draws, self._mean = np.zeros((count, size)), mean
        self._stale, self._gain, self._steps = _STALE, _GAIN, _STEPS
        if self._gaussian_prior and self._gaussian_rows[self.counts > 0].all():
            self._gain = 0.0  # one solve is then the answer
        self._drawn: tuple[ImplicitGaussian, Array, Array] | None = None

    def pooled(self, values: Array) -> Array:
        return self.variables.mean(values)

    def pooled_rows(self, values: Array) -> Array:
        """Gaussian rows need no average: each is its own site, whatever its cavity."""
        return np.where(self._gaussian_rows, values, self.rows.mean(values, self.counts))

    def proper(self, shared: Shared, variance: Pooled, prior_variance: Array) -> Shared:
        """A Gaussian prior is its own site too. No precision is negative, as draws need."""
        precision = np.maximum(shared.precision, LEAST_PRECISION / self.pooled(prior_variance))
        precision = 1 / prior_variance if self._gaussian_prior else precision
        return Shared(precision, np.maximum(shared.curvature, 0), shared.ratio)

    def first_width(self, variance: Pooled) -> Array:
        return self._reach * dot(self.sizes, variance)

    def hasten(self) -> None:
        self._gain, self._steps = _HASTY_GAIN, _HASTY_STEPS

    def resume(self, earlier: PooledForm | None) -> None:
        if isinstance(earlier, Probed):
            self._draws, self._mean = earlier._draws, earlier._mean

    def exempt(self, shared: Shared, given: Shared) -> tuple[Array, Array]:
        held = (shared.precision > given.precision) & (not self._gaussian_prior)
        return held, shared.curvature > given.curvature

    def cavities(self, shared: Shared) -> SharedCavities:
        gaussian = self._gaussian(shared)
        if self._drawn is None or _differs(gaussian, self._drawn[0], self._stale):
            self._stale = min(self._stale * _STALER, _STALEST)
            self._drawn = gaussian, *self._measured(gaussian)
        _, onsager, row_variance = self._drawn
        variance = 1 / (gaussian.precision - onsager)
        return SharedCavities(onsager, self.pooled(variance), row_variance, 0.0)

    def log_correlation(self, shared: Shared, averages: SharedCavities) -> float:
        gaussian, rng = self._gaussian(shared), np.random.default_rng(1)
        total = np.log(gaussian.precision - averages.onsager).sum()
        total += dot(self.counts, np.log1p(self._of_one_copy(shared) * averages.row_variance))
        return float(total - gaussian.log_determinant(len(self._signs), rng))

    def shifts(self, shared: Shared, mean: Array, push: Array, goal: Array) -> tuple[Array, Array]:
        gaussian, gap = self._gaussian(shared), goal - self.design.product(mean)
        right = push + self.design.T.product(gaussian.row_precision * gap)
        shift = np.zeros(self.size)
        if self._mean is not None and (move := self._mean - mean).any():
            image = gaussian.product(move)  # the best point on the line to the last solution
            length = dot(right, move) / dot(move, image)
            shift, right = length * move, right - length * image
        change, left = self._improved(gaussian, right, self._gain)
        shift += change
        if np.isfinite(shift).all():
            self._mean = mean + shift
        self.unsolved = float(np.max(np.abs(left) / np.sqrt(gaussian.precision)))
        return shift, self._of_one_copy(shared) * (gap - self.design.product(shift))

    def _of_one_copy(self, shared: Shared) -> Array:
        return np.where(self.counts > 0, shared.curvature / shared.ratio, 0.0)

    def _gaussian(self, shared: Shared) -> ImplicitGaussian:
        precision = shared.precision + np.zeros(self.size)
        row_precision = self.counts * self._of_one_copy(shared)
        seen = self.sizes * (row_precision.sum() / (self._weights.sum() or 1))
        return ImplicitGaussian(self.design, precision, row_precision, seen)

    def _improved(
        self, gaussian: ImplicitGaussian, right: Array, gain: float
    ) -> tuple[Array, Array]:
        """A solve that stops early. What it leaves is the error of the cavities' fields."""
        known = gaussian.seen if self._drawn is None else -self._drawn[1]
        known = np.minimum(known, gaussian.precision)
        weights = 1 / (self.size * np.maximum(known, _UNSEEN * gaussian.precision))
        goal = np.clip(gain * dot(right, weights * right), _FINEST, _ROUGHEST)

        def done(residual: Array) -> bool:
            return dot(residual, weights * residual) <= goal

        return conjugate_gradients(gaussian.product, right, gaussian.diagonal, done, self._steps)

    def _measured(self, gaussian: ImplicitGaussian) -> tuple[Array, Array]:
        """V and Vh, as ratios of sums of squares, which keep their sign and their digits.

        A draw u is the part of z / sqrt(p) that the rows fail to recover, so the recovered part
        has the variance 1 / p - chi. The rows' noise e splits in the same way.
        """
        root, row_root = np.sqrt(gaussian.precision), np.sqrt(gaussian.row_precision)
        lost, recovered = np.zeros((2, self.size))
        latent, unfitted = np.zeros((2, len(self.counts)))
        for draw, (own, of_rows) in zip(self._draws, self._signs, strict=True):
            right = gaussian.perturbation(own, of_rows) - gaussian.product(draw)
            if np.isfinite(change := self._improved(gaussian, right, 0.5)[0]).all():
                draw += change
            image = self.design.product(draw)
            lost += draw**2
            recovered += (own - root * draw) ** 2
            latent += image**2
            unfitted += (of_rows - row_root * image) ** 2
        onsager = -self.pooled(recovered) / self.pooled(lost)
        # A row of no weight counts once here, so that it too gets a prediction.
        copies = np.maximum(self.counts, 1)
        unfitted += len(self._draws) * (copies - 1)
        return onsager, self.rows.mean(copies * latent) / self.rows.mean(unfitted)


def column_pools(model: Model, count: int) -> tuple[Pools, Array]:
    """The pools of the first `count` columns, and their squared norms under the rows' weights."""
    design, rows = model._design, model._observations
    assert isinstance(design, Operator)
    assert rows is not None
    weights = rows.copies * (rows.weights > 0) * _sharpness(rows)
    sizes = design.column_sizes(weights, paired=rows.paired)
    sizes = np.maximum(sizes, NOTHING * sizes.max() + LEAST_SIZE)
    pools = Pools.by_size(sizes, _POOLED_ENTRIES // _count_draws(design))
    return Pools(pools.labels[:count]), sizes[:count]


def _sharpness(rows: Observations) -> Array:
    """The precision of each row that is Gaussian, and 1 for the others."""
    return np.where(np.isnan(rows.noise), 1.0, 1 / rows.noise)


def _count_draws(design: Operator) -> int:
    return int(np.clip(_DRAWN_ENTRIES // min(design.shape), _FEWEST_DRAWS, _MOST_DRAWS))


def _differs(one: ImplicitGaussian, other: ImplicitGaussian, share: float) -> bool:
    pairs = (one.precision, other.precision), (one.row_precision, other.row_precision)
    return not all((np.abs(new - old) <= share * old).all() for new, old in pairs)


def operator_form(model: Model, variance: Array, mean: Array | None = None) -> PooledForm:
    """A closed form if the rows or the columns are orthogonal and one pool will do."""
    rows, design = model._observations, model._design
    assert rows is not None
    assert design is not None
    if model.couplings is not None:
        raise ValueError(
            "method 'spectral' takes no couplings beside a LinearOperator design: use "
            "method=ensembles.IID(couplings=ensemble), or pass a dense or sparse matrix"
        )
    norm = design.orthogonal_norm()
    if (rows.noise == 0).any():
        if norm is None or (len(rows) == model.n_variables and (rows.noise == 0).all()):
            raise ValueError(
                "method 'spectral' takes exact constraints behind a LinearOperator only if the "
                "rows are orthogonal, and fewer than the variables: give a small noise_variance"
            )
        return OrthogonalRows(model, norm)
    form = Probed(model, variance, mean)
    if len(form.variables) > 1 or len(form.rows) > 1:
        return form
    if norm is not None:
        return OrthogonalRows(model, norm)
    norm = design.T.orthogonal_norm() if np.ptp(form.counts) == 0 else None
    return form if norm is None else OrthogonalColumns(model, norm)
