"""How a random matrix passes messages between its inputs and its rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adatap.numerics.arrays import Array, finite_array
from adatap.theory.teacher.state import RESOLUTION, Message, Reply, State


class Inputs(NamedTuple):
    """The variables that a matrix sees: their state, the message that led to it, and E T^2."""

    state: State
    message: Message
    power: float


class Independent:
    """`alpha` rows for each input, of iid entries with variance 1 / inputs."""

    gain = 1.0  # the teacher's mean square in the rows over that in the inputs
    harmonic_gain = 1.0  # the same for the errors, where the rows are precise
    has_dependent_rows = False

    def __init__(self, alpha: float, matched: bool) -> None:
        self.alpha, self.matched = alpha, matched

    def cavity(self, inputs: Inputs, site: Message, resolution: float = RESOLUTION) -> State:
        """The rows' cavities, given the Gaussian `site` that stood for each row until now."""
        return inputs.state.floored(resolution * inputs.power)

    def site(self, inputs: Inputs, cavity: State, reply: Reply) -> Message:
        """What stands for each row after this reply."""
        sums = [reply.noise] * 3 if self.matched else reply[:3]
        return Message(*sums)

    def message(self, inputs: Inputs, site: Message) -> Message:
        """What the rows tell each input."""
        return Message(*(self.alpha * part for part in site))

    def entropy(self, inputs: Inputs, site: Message, reply: Reply) -> float:
        """The matrix's own term of the free entropy, for each input."""
        return self.alpha * site.noise * inputs.state.variance / 2

    def feedback(self, inputs: Inputs, site: Message, reply: Reply) -> float:
        """The mean square change in the inputs' fields that a unit one in their means causes."""
        return self.alpha * reply.squared_curvature


class _Modes(NamedTuple):
    """The Gaussian that joins two sites, along each singular vector."""

    site: Message  # of the inputs
    variances: Array
    variance: float  # their mean over the inputs
    row_ratio: float  # the rows' mean variance over their cavity variance
    row_variance: float
    row_excess: Array  # the variance of each mode in the rows, less that mean


class Rotated(Independent):
    """U S V' with random rotations U and V, under vector approximate message passing.

    Inputs and rows are each replaced by a Gaussian site. The two are joined exactly along each
    singular vector, and each side gets back the result less its own site. The teacher's mean
    squares follow the same linear steps, so it need not be the student.
    """

    def __init__(self, alpha: float, matched: bool, singular_values: ArrayLike) -> None:
        super().__init__(alpha, matched)
        values = _checked(singular_values, alpha)
        kept = values[values > values.max() * len(values) * np.finfo(float).eps]
        rank = min(alpha, 1) * (len(kept) / len(values))
        # The last mode stands for the null space of either side.
        self.squares = np.append(kept**2, 0)
        shares = np.full(len(kept), rank / len(kept))
        self.input_shares = np.append(shares, 1 - rank)
        self.row_shares = np.append(shares, alpha - rank) / alpha
        self.gain = float(self.row_shares @ self.squares)
        self.has_dependent_rows = rank < alpha
        self.harmonic_gain = 1 / np.mean(kept**-2.0)

    def cavity(self, inputs: Inputs, site: Message, resolution: float = RESOLUTION) -> State:
        modes, power = self._join(inputs, site), self.gain * inputs.power
        own, ratio, shares = modes.site, modes.row_ratio, self.row_shares
        variance = modes.row_variance / ratio
        floor = resolution * inputs.power * self.harmonic_gain
        if self.matched:
            return State.matched(max(variance, floor), power)
        # The cavity mean less h: a multiple of h in each mode, and the noise of both sites.
        bias = (modes.variances * _bias(own) + modes.row_excess * _bias(site)) / ratio
        noise = self.squares * modes.variances**2 * own.noise + modes.row_excess**2 * site.noise
        mse = shares @ (inputs.power * self.squares * bias**2 + noise / ratio**2)
        shared = inputs.power * shares @ (self.squares * (1 + bias))
        overlap = shares @ (inputs.power * self.squares * (1 + bias) ** 2 + noise / ratio**2)
        return State(mse, variance, overlap, shared).floored(floor)

    def site(self, inputs: Inputs, cavity: State, reply: Reply) -> Message:
        signal, noise, curvature = super().site(inputs, cavity, reply)
        # An exact row has infinite precision. This one puts the error below the resolution.
        sharpest = 10 / (RESOLUTION * inputs.power * self.harmonic_gain)
        ratio = max(reply.variance_ratio, curvature / sharpest)
        if self.matched:
            return Message(*[curvature / ratio] * 3)
        # The slope is signal h - curvature (cavity mean) + a rest, which is the site's noise.
        bias, power = signal - curvature, self.gain * inputs.power
        cross = 2 * curvature * (power - cavity.teacher_overlap)
        rest = noise - curvature**2 * cavity.mse - bias * (cross + bias * power)
        return Message(signal / ratio, max(rest, 0) / ratio**2, curvature / ratio)

    def message(self, inputs: Inputs, site: Message) -> Message:
        modes, shares = self._join(inputs, site), self.input_shares
        weights = modes.variances / modes.variance
        reach = shares @ (weights * self.squares)
        if self.matched:
            return Message(*[reach * site.precision] * 3)
        bias = weights * (_bias(modes.site) + self.squares * _bias(site))
        noise = inputs.power * (bias - shares @ bias) ** 2
        noise += (weights - 1) ** 2 * modes.site.noise + weights**2 * self.squares * site.noise
        return Message(reach * site.signal, shares @ noise, reach * site.precision)

    def entropy(self, inputs: Inputs, site: Message, reply: Reply) -> float:
        modes = self._join(inputs, site)
        ratio = modes.row_ratio
        rows = modes.row_variance / ratio * reply.noise + ratio - 1 - np.log(ratio)
        spread = self.input_shares @ np.log(modes.variances / modes.variance)
        return (self.alpha * rows + spread) / 2

    def feedback(self, inputs: Inputs, site: Message, reply: Reply) -> float:
        modes = self._join(inputs, site)
        # Mean square gains between the two sides' sites and cavities, and of the rows themselves.
        direct = self.input_shares @ (modes.variances / modes.variance - 1) ** 2
        across = self.row_shares @ (self.squares * modes.variances**2)
        spread = reply.squared_curvature - reply.curvature**2  # mere rounding under Gaussian noise
        rows = spread / modes.row_ratio**4 if spread > 1e-13 * reply.squared_curvature else 0
        loop = 1 - rows * (self.row_shares @ modes.row_excess**2)
        gain = direct * loop + rows * self.alpha * (across / modes.variance) ** 2
        return gain / (gain + loop) / modes.variance**2 if gain + loop > 0 else np.inf

    def _join(self, inputs: Inputs, rows: Message) -> _Modes:
        own = self._input_site(inputs)
        precisions = own.precision + rows.precision * self.squares
        if not self.input_shares[-1]:
            precisions[-1] = precisions[0]  # the inputs have no null space
        kept = np.append(own.precision / precisions[:-1], 1) if precisions.min() > 0 else None
        if kept is None or not (ratio := self.row_shares @ kept) > 0:
            raise ValueError(
                "with these singular_values, message passing reaches a negative variance: the "
                "student is too far from its teacher. Give the likelihood more noise"
            )
        variances, in_rows = 1 / precisions, self.squares / precisions
        row_variance = self.row_shares @ in_rows
        # The two forms are equal, but the second cancels under precise rows.
        excess = (ratio - kept) / rows.precision if ratio < 0.5 else in_rows - row_variance
        return _Modes(own, variances, self.input_shares @ variances, ratio, row_variance, excess)

    def _input_site(self, inputs: Inputs) -> Message:
        """The inputs' Gaussian less the message that they had."""
        state, message, power = inputs
        floor = 1 / (1 / (RESOLUTION * power) + max(message.precision, 0))
        mse, variance, _, shared = state.floored(floor)
        precision = 1 / variance - message.precision
        if self.matched:
            known = max(precision - 1 / power, 0)  # never negative but by rounding
            return Message(known, known, known + 1 / power)
        noise = (mse - (shared - power) ** 2 / power) / variance**2 - message.noise
        return Message(shared / power / variance - message.signal, max(noise, 0), precision)


def _bias(site: Message) -> float:
    """The multiple of T in field - precision T."""
    return site.signal - site.precision


def _checked(singular_values: ArrayLike, alpha: float) -> Array:
    values = finite_array(singular_values, "singular_values")
    if values.ndim != 1 or not values.size:
        raise ValueError(
            f"singular_values must be a non-empty vector, but has shape {values.shape}. For a "
            "design, pass numpy.linalg.svdvals(design)"
        )
    if values.min() < 0 or not values.any():
        raise ValueError("singular_values must be zero or more, and not all zero")
    if not alpha:
        raise ValueError("alpha must be positive with singular_values: it is rows over columns")
    return values
