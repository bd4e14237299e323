"""From a `Model` to its modes under structured TAP, each a `Posterior`."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit, softmax

from adatap.inference.driver import Outcome
from adatap.inference.posterior import Posterior
from adatap.inference.scheme import Solution
from adatap.inference.structured.clamping import Piece, apart, clamped, mixed
from adatap.inference.structured.structure import is_sparse
from adatap.model import KernelModel, Model
from adatap.model.spins import Spins, is_spin_model
from adatap.numerics.arrays import Array
from adatap.numerics.counts import check_count
from adatap.numerics.matrices import Matrix
from adatap.numerics.memory import require_memory
from adatap.numerics.threads import threads_for

_STARTS = 3
# The widest subgraph, and the most spins times 2^width. By default the exact sums cost no more
# than the Gaussian does; on request their tables take up to about 600 MB.
_DEFAULT, _ON_REQUEST = (10, 2**18), (14, 2**23)
# The most spins by default. Past the first a subgraph holds too little of a dense matrix to
# help, and past the second a solve takes minutes.
_MOST_DENSE, _MOST_SPARSE = 300, 2048
_FEW, _DENSE_WIDTH = 30, 7  # past so many densely coupled spins, a wider subgraph gains little
_MATRICES = 40  # of N x N, that the search holds at once
_SURE = 1e-16  # the nearest that a probability comes to 0 or 1, so that its field is finite


def chosen_width(model: Model | KernelModel, width: int | None) -> int:
    """The width to use, at most that given."""
    if width is not None:
        check_count(width, "width", 0)
    if width == 0:
        return 0
    if not (isinstance(model, Model) and is_spin_model(model)):
        if width is None:
            return 0
        raise ValueError("width needs two-valued variables with no design or kernel: leave it out")
    size = model.n_variables
    widest, entries = _DEFAULT if width is None else _ON_REQUEST
    if width is not None:
        widest = min(widest, int(width))
    elif size > _MOST_SPARSE:
        return 0
    elif size > _FEW and not is_sparse(Spins.of(model).couplings):
        if size > _MOST_DENSE:
            return 0
        widest = _DENSE_WIDTH
    return max(min(widest, int(np.log2(entries / size)), size - 1), 1)


def is_mean_field(model: Model | KernelModel, width: int) -> bool:
    """Whether no subgraph holds half the couplings' weight, so that plain TAP deserves a try."""
    assert isinstance(model, Model)
    weights = np.sort(Spins.of(model).couplings.toarray() ** 2)
    return bool(weights[:, -width:].sum() < weights.sum() / 2)


class Mode(Posterior):
    """The pieces of clamped models that make up one mode.

    `onsager` is the variance of a variable's field given its own value, and `cavity_field` gives
    its marginal with that. The status and the history are those of the least converged piece.
    """

    def __init__(self, model: Model, spins: Spins, pieces: Sequence[Piece], width: int) -> None:
        mean, covariance, log_z = mixed(pieces)
        mean, half = mean.clip(-1, 1), spins.half  # only rounding can leave the range
        self.width, self._covariance = width, covariance * np.outer(half, half)
        corrections = [piece.outcome.solution.correction for piece in pieces]
        self._error = float(softmax([piece.log_z for piece in pieces]) @ corrections)
        cross = spins.couplings @ covariance
        own = cross.diagonal() ** 2 / np.maximum(covariance.diagonal(), _SURE)
        spread = np.maximum((spins.couplings * cross).sum(axis=1) - own, 0)
        onsager = spread / half**2 + spins.diagonal
        odds = logit(np.clip((1 + mean) / 2, _SURE, 1 - _SURE)) - spins.prior_odds
        field = odds / (2 * half) - onsager * spins.centre
        variance = half**2 * (1 - mean**2)
        solution = Solution(spins.centre + half * mean, variance, field, onsager, log_z)
        worst = max((piece.outcome for piece in pieces), key=lambda outcome: outcome.residual)
        outcome = Outcome(solution, worst.status, worst.residual, worst.history, worst.safeguards)
        super().__init__(model, "structured", outcome)

    def covariance(self) -> Array:
        """The N x N covariance, with `variance` on its diagonal."""
        matrix = self._covariance.copy()
        np.fill_diagonal(matrix, self.variance)
        return matrix

    def log_z_correction(self) -> float:
        """A rough estimate of the error of `log_z`, to be added to it."""
        return self._error

    def _predict(self, rows: Matrix) -> tuple[Array, Array]:
        return rows @ self.mean, ((rows @ self._covariance) * rows.toarray()).sum(axis=1)


def modes(
    model: Model, width: int, rng: np.random.Generator, n_starts: int | None, tol: float
) -> list[Mode]:
    """The heaviest first. A piece joins the nearest mode whose heaviest piece it overlaps."""
    size = model.n_variables
    require_memory(8.0 * _MATRICES * size**2, f"structured TAP on {size:,} spins", "Use width=0.")
    spins = Spins.of(model)
    with threads_for(model._step_cost):
        pieces = clamped(spins, width, rng, n_starts or _STARTS, tol)
    groups: list[list[Piece]] = []
    for piece in sorted(pieces, key=lambda piece: -piece.log_z):
        if near := [group for group in groups if not apart(piece, group[0])]:
            min(near, key=lambda group: np.linalg.norm(group[0].mean - piece.mean)).append(piece)
        else:
            groups.append([piece])
    found = [Mode(model, spins, group, width) for group in groups]
    return sorted(found, key=lambda mode: -mode.log_z)
