"""The average over one row: the student's response to a target that the teacher draws."""

import numpy as np

from adatap.likelihoods import Likelihood
from adatap.likelihoods.rows import Response
from adatap.numerics.arrays import Array
from adatap.numerics.tails import LOG_2PI, quiet
from adatap.theory.teacher.panels import Rule, around, means, refine, weighted
from adatap.theory.teacher.state import State
from adatap.theory.teacher.targets import STRETCHED, is_additive, targets_of

_BULK = np.array([-14, -4, 0, 4, 14.0])


class Rows:
    """A student's likelihood and its teacher's, whose h has variance `power`."""

    def __init__(self, student: Likelihood, teacher: Likelihood, same: bool, power: float) -> None:
        self.student, self.teacher, self.same, self.power = student, teacher, same, power
        self.targets = targets_of(teacher, power)
        values = self.targets.values
        try:
            self.seen = student.check_targets(values, len(values))
        except ValueError as error:
            raise ValueError(f"likelihood cannot read the teacher's targets: {error}") from None
        self.additive = self.targets.real and is_additive(teacher) and is_additive(student)
        self.exact = bool(np.all(student.gaussian_noise(self.seen) == 0))
        self.given = teacher.tilted(values, np.zeros(()), np.array(power))
        marks = (*teacher._marks(values), *student._marks(self.seen))
        self.marks = np.stack([np.broadcast_to(mark, len(values)) for mark in marks], axis=1)

    @quiet
    def average(self, cavity: State) -> Array:
        """The entries of a `Reply`."""
        if self.additive:
            rule = self._over_residuals(cavity.mse, cavity.variance)
        else:
            overlap = max(cavity.overlap, 1e-30 * self.power)
            rule = self._over_cavities(cavity._replace(overlap=overlap))
        return means(rule, "teacher_likelihood", 1e-5) + np.array([0, 0, 0, 0, 0, 1])

    def _over_residuals(self, mse: float, variance: float) -> Rule:
        """Where only target - h matters, the cavity mean drops out."""
        zero = np.zeros(())
        peak = np.exp(self.teacher.response(zero, zero, np.array(mse)).log_partition)
        scale = np.fmin(np.sqrt(2 * np.pi) ** -1 / peak, 1e3 * np.sqrt(self.power))

        def integrands(x: Array, _: Array) -> Array:
            residual = scale * np.sinh(x)
            truth = own = self.teacher.response(residual, zero, np.array(mse))
            if not (self.same and mse == variance):
                own = self.student.response(residual, zero, np.array(variance))
            return _terms(np.log(scale * np.cosh(x)), own, truth)

        rule = refine(integrands, STRETCHED)
        squares = rule.values[2] * rule.weights
        if squares[np.abs(rule.nodes) > STRETCHED[-2]].sum() > 1e-4 * squares.sum():
            raise ValueError("teacher_likelihood has tails too heavy for this likelihood")
        return rule

    def _over_cavities(self, cavity: State) -> Rule:
        """For each target, an integral over the cavity mean w, placed by its moments given that."""
        (_, variance, overlap, shared), (gain, unknown) = cavity, cavity.regression()
        back = shared / self.power
        centre = back * self.given.mean
        deviation = np.sqrt(overlap * unknown / self.power + back * back * self.given.variance)
        edges = centre[:, None] + deviation[:, None] * _BULK
        width, reach = np.sqrt(min(unknown, variance)), deviation.max()
        if len(edges) <= 2 or self.targets.real:
            reach = 14 * reach if len(edges) <= 2 else reach
            near = around(self.marks, width if 3 * width < deviation.max() else 0, reach)
            near = np.append(near, self.marks / gain, axis=1) if gain else near
            edges = np.append(edges, np.clip(near, edges[:, :1], edges[:, -1:]), axis=1)

        def integrands(w: Array, row: Array) -> Array:
            truth = self.teacher.response(self.targets.values[row], gain * w, np.array(unknown))
            own = truth
            if not (self.same and gain == 1 and unknown == variance):
                own = self.student.response(self.seen[row], w, np.array(variance))
            log_cavity = -(w * w / overlap + np.log(overlap) + LOG_2PI) / 2
            return _terms(log_cavity, own, truth) * self.targets.weights[row]

        return refine(integrands, edges)


def _terms(log_measure: Array, own: Response, truth: Response) -> Array:
    slopes = own.slope * truth.slope, own.slope**2
    bends = own.curvature, own.curvature**2, own.variance_ratio
    return weighted(log_measure + truth.log_partition, *slopes, *bends, own.log_partition - 1)
