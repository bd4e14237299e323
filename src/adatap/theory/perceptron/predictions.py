"""The large-N overlaps between the iterates of Bolthausen's perceptron iteration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adatap.likelihoods import Likelihood
from adatap.numerics.arrays import Array
from adatap.numerics.counts import check_count
from adatap.theory.averages import average
from adatap.theory.overlaps import TwoPoint, limit_gap
from adatap.theory.perceptron.equations import features
from adatap.theory.perceptron.formula import Gardner, gardner


class LateIterates:
    """What the `solution` predicts of them, whatever the matrix."""

    solution: Gardner

    @property
    def converges(self) -> bool:
        """Whether the iterates converge at large N. It is not measured on a matrix."""
        return self.solution.at_number <= 1

    @cached_property
    def limit_distance(self) -> float:
        """The predicted mean squared difference between late iterates m[n] and m[l]."""
        return GapMaps(self.solution).limit_distance()


@dataclass(frozen=True, eq=False)
class PerceptronOverlaps(LateIterates):
    """Entry n - 1 of `magnetizations` is lim `<m[n], m[l]>` for every l > n; `responses`, of rho.

    `limit_distance` is 0 if the iteration `converges`, as it also does where
    `solution.past_capacity`.
    """

    magnetizations: Array
    responses: Array
    solution: Gardner


class GapMaps:
    """The recursions for q - a_n and r - b_n, which keep their digits as iterates converge."""

    def __init__(self, solution: Gardner) -> None:
        self._solution = solution
        self._weights = TwoPoint(np.tanh, solution.alpha * solution.r)
        self._rows = TwoPoint(solution.psi, solution.overlap, tabulate=True)

    def gaps(self, steps: int) -> Array:
        """The gaps of m and those of rho, as two rows, for n = 1..steps."""
        solution, gaps = self._solution, np.zeros((2, steps))
        root = np.sqrt(solution.overlap)
        hints = features(solution.likelihood) / root if root else ()
        mean_psi = average(lambda z: solution.psi(root * z), hints, width=solution.variance**0.5)
        weights = solution.overlap
        rows = max(solution.r - np.sqrt(solution.r) * float(mean_psi), 0)
        for index in range(steps):
            gaps[:, index] = weights, rows
            weights, rows = self._weights.gap(solution.alpha * rows), self._rows.gap(weights)
        return gaps

    def limit_distance(self) -> float:
        """2 (q - a*), where a* is the stable fixed point of two steps."""
        return 2 * limit_gap(self._two_steps, self._solution.overlap, self._solution.at_number)

    def _two_steps(self, gap: float) -> float:
        """q - a_(n+2) from q - a_n."""
        return self._weights.gap(self._solution.alpha * self._rows.gap(gap))


def perceptron_overlaps(alpha: float, likelihood: Likelihood, steps: int) -> PerceptronOverlaps:
    """The overlaps a_1..a_steps and b_1..b_steps of `perceptron_iteration`, and their limit.

    With C(f; v, t) = E f(U1) f(U2) for centred Gaussians of variance v and covariance t,

        a_1 = 0,                        a_(n+1) = C(tanh; alpha r, alpha b_n),
        b_1 = sqrt(r) E psi(sqrt(q) z), b_(n+1) = C(psi; q, a_n).

    Odd and even n form separate chains, so the overlaps zigzag. They tend to q and r exactly when
    the de Almeida-Thouless number is at most 1, provided that (q, r) is unique.
    """
    check_count(steps, "steps")
    solution = gardner(alpha, likelihood)
    weights, rows = GapMaps(solution).gaps(steps)
    return PerceptronOverlaps(solution.overlap - weights, solution.r - rows, solution)
