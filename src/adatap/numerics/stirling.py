"""Stirling's series, for sums of large log gamma functions whose leading terms cancel."""

from adatap.numerics.arrays import Array

LARGE = 50  # from which the series is right to rounding


def remainder(x: Array) -> Array:
    """ln Gamma(x) less (x - 1/2) ln x - x + ln(2 pi) / 2, for a `LARGE` x."""
    return (1 - (1 - 2 / (7 * x * x)) / (30 * x * x)) / (12 * x)
