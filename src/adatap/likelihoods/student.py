"""The Student-t likelihood, for regression with outliers."""

from typing import Any

import numpy as np
from scipy import special

from adatap.factor import checked, floats
from adatap.likelihoods.narrow import narrow_response
from adatap.likelihoods.predictive import Generator
from adatap.likelihoods.rows import Response, Rows
from adatap.likelihoods.scale_mixtures import student_nodes, student_response
from adatap.likelihoods.smooth import Smooth
from adatap.likelihoods.summary import LatentScale, TargetSummary
from adatap.numerics.arrays import Array
from adatap.numerics.modes import Modes
from adatap.numerics.tails import quiet

_FEW_ROWS = 100
_MOST_NODES = 800  # beyond this, adaptive panels are quicker than the scale mixture
_MOST_DF = 1e3  # and beyond this its normalising constant loses digits


class StudentT(Smooth):
    """The density of target = h + scale T, where T is Student's t with `df` degrees of freedom."""

    learnable = {"df": "positive", "scale": "positive"}  # noqa: RUF012
    target_kind, target_link = "real", "identity"

    def __init__(self, df: Any, scale: Any = 1) -> None:
        self.df = checked(df, "df", "positive")
        self.scale = checked(scale, "scale", "positive")

    @classmethod
    def default_parameters(cls, scale: float) -> dict[str, float]:
        return {"df": 4.0, "scale": scale / 2}

    def latent_scale(self, summary: TargetSummary, *, centred: bool = True) -> LatentScale:
        """By medians, since an outlier must not set the scale."""
        plain = summary.location(centred=centred)
        centre = summary.median(summary.values) if centred else 0.0
        # A normal's deviation is 1.5 times its median distance from the centre.
        deviation = 1.5 * summary.median(np.abs(summary.values - centre))
        return LatentScale(centre, deviation or plain.deviation)

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        power, core = self._shape()
        constant = np.log(special.poch((power - 1) / 2, 0.5)) - np.log(np.pi * core) / 2
        return constant - power / 2 * np.log1p(np.subtract(targets, h) ** 2 / core)

    def tail_precision(self, targets: Array) -> Array:
        return self._each_row(targets, 0.0)

    @quiet
    def gradient(self, targets: Array, mean: Array, variance: Array) -> dict[str, Array]:
        rows, shape = self._rows(targets, mean, variance)
        (found, wide), (df, scale) = (
            narrow_response(rows, _log_distance),
            floats(rows.likelihood.df, rows.likelihood.scale),
        )
        if len(wide):
            part = rows.take(wide)
            found[:4, wide] = part.likelihood.response(*part[1:])
        _, slope, curvature, _, distance = found
        # Stretching the residual, the cavity and the scale together only divides the density.
        stretch = (rows.targets - rows.mean) * slope - rows.variance * (slope**2 - curvature) - 1
        by_df = (special.psi((df + 1) / 2) - special.psi(df / 2) - distance + stretch / df) / 2
        if len(wide):
            by_df[wide] = part.likelihood._differences(lambda own: own.response(*part[1:])[0], "df")
        return {"df": by_df.reshape(shape), "scale": (stretch / scale).reshape(shape)}

    @quiet
    def target_std(self, mean: Array, variance: Array) -> Array:
        """Infinite for df <= 2."""
        df, scale = floats(self.df, self.scale)
        return np.sqrt(variance + np.where(df > 2, df / (df - 2), np.inf) * scale**2)

    def target_cdf(self, values: Array, mean: Array, variance: Array) -> Array:
        shares, deviation = self._gaussian_parts(variance, 1e-12)
        return np.array([(shares * special.ndtr((y - mean) / deviation)).sum(0) for y in values])

    def target_quantile(self, levels: Array, mean: Array, variance: Array) -> Array:
        tails = np.minimum(levels, 1 - levels)
        if len(levels) == 2 and levels[1] == 1 - levels[0]:  # the two ends of an interval
            tails = tails[:1]
        reaches = [self._reach(variance, tail) for tail in tails]
        return mean + np.sign(levels - 0.5)[:, None] * reaches

    def target_draws(self, h: Array, generator: Generator) -> Array:
        return h + self.scale * generator.standard_t(self.df, h.shape)

    def _gaussian_parts(self, variance: Array, neglected: float) -> tuple[Array, Array]:
        """Student's t is a Gaussian of random precision, so y is a mixture: shares, deviations."""
        half, scale = np.atleast_1d(self.df) / 2, np.asarray(self.scale)
        ends = special.gammaincinv(half, neglected), special.gammainccinv(half, neglected)
        low, high = np.log(np.maximum(ends, 1e-300) / half)
        logs = np.linspace(low, high, max(64, int(100 / half.min())))
        shares = special.softmax(half * (logs - np.exp(logs)), axis=0)
        return shares, np.sqrt(variance + scale**2 * np.exp(-logs))

    def _reach(self, variance: Array, tail: float) -> Array:
        """The distance from the mean that y exceeds with probability `tail`."""
        shares, deviation = self._gaussian_parts(variance, 1e-9 * tail)
        alone = -np.asarray(self.scale) * special.stdtrit(self.df, tail)
        # The tail is convex and each part alone is narrower than the sum, so Newton's steps rise.
        reach = np.maximum(-special.ndtri(tail) * np.sqrt(variance), alone)
        heights = shares / deviation / np.sqrt(2 * np.pi)
        for _ in range(100):
            z = reach / deviation
            step = ((shares * special.ndtr(-z)).sum(0) - tail) / (heights * np.exp(-z * z / 2)).sum(
                0
            )
            reach = reach + step
            if np.all(np.abs(step) <= 1e-10 * reach):
                break
        return reach

    def _shape(self) -> tuple[Array, Array]:
        """F is proportional to (core + residual^2)^(-power / 2)."""
        df, scale = floats(self.df, self.scale)
        return df + 1, df * scale * scale

    def _derivatives(self, targets: Array, h: Array) -> tuple[Array, Array]:
        (power, core), residual = self._shape(), targets - h
        weight = np.square(residual)  # in place from here, as fresh arrays cost more than the sums
        weight += core
        weight = np.divide(power, weight, out=weight)
        bend = weight * (2 * core / power)
        bend -= 1
        bend *= weight
        residual *= weight
        return residual, bend

    def _suits_mixture(self, rows: Rows) -> Array:
        # For a few rows, finding the modes costs more than all the mixture's terms.
        wide = rows.variance > (0 if len(rows.mean) <= _FEW_ROWS else self._shape()[1] / 64)
        return wide & (np.ndim(self.df) == 0)

    def _as_mixture(self, rows: Rows) -> Response | None:
        residual, (df, scale) = rows.targets - rows.mean, floats(self.df, self.scale)
        reach = ((residual * residual + rows.variance) / scale**2).max()
        if not reach < 1e100:
            return None
        nodes = student_nodes(float(df), reach)
        if nodes[1] - nodes[0] > _MOST_NODES or df > _MOST_DF:
            return None
        return student_response(residual, rows.variance, float(df), scale, nodes)

    def _climb(self, rows: Rows, offset: Array) -> tuple[Array, Array]:
        """The mode uphill of `offset`, by reweighted least squares, and its least width."""
        (power, core), residual = self._shape(), rows.targets - rows.mean
        for _ in range(100):
            pull = rows.variance * power / (core + (residual - offset) ** 2)
            previous, offset = offset, residual * (pull / (1 + pull))
            if not np.any((offset - previous) ** 2 * (1 + pull) > 1e-4 * rows.variance):
                break
        return offset, np.sqrt(rows.variance / (1 + pull))

    def _peak(self, rows: Rows) -> Array:
        return self._climb(rows, np.zeros_like(rows.mean))[0]

    def _smooth_length(self, rows: Rows) -> Array:
        # The second derivative of ln F is at most power / (8 core).
        power, core = self._shape()
        return np.where(rows.variance * power < 4 * core, np.sqrt(core) / 2, 0)

    def _modes(self, rows: Rows, peak: Array, width: Array) -> Modes:
        residual, reach = rows.targets - rows.mean, 11 * np.sqrt(rows.variance)
        other, other_width = self._climb(rows, residual)
        distinct = np.flatnonzero(np.abs(other - peak) > other_width)
        return Modes(
            np.concatenate([np.arange(len(peak)), distinct]),
            np.concatenate([peak, other[distinct]]),
            np.concatenate([width, other_width[distinct]]),
            np.minimum(residual, 0) - reach,
            np.maximum(residual, 0) + reach,
        )

    def _marks(self, targets: Array) -> list[Any]:
        return [targets]


def _log_distance(rows: Rows, h: Array) -> Array:
    return np.log1p((rows.targets - h) ** 2 / rows.likelihood._shape()[1])
