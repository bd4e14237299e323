"""First and second derivatives of a function whose scale is not known."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from adatap.numerics.arrays import Array
from adatap.numerics.tails import quiet

_DEGREE = 14
_NODES = chebyshev.chebpts2(_DEGREE + 1)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_RADII = 4.0 ** np.arange(3, -13, -1)


@quiet
def derivatives(
    function: Callable[[Array], Array], centre: Array, scale: Array | float, offsets: Array
) -> tuple[Array, Array, Array]:
    """f' and f'' at centre + offsets, and a bound on the error of f''.

    `function` maps points (k, n) to values; `centre` is (n,) and `offsets` is (m, n). Each site
    takes the Chebyshev interpolant with the least error in f'', among radii from 64 down to 6e-8
    times `scale`. If none is finite and covers the offsets, the error is infinite.
    """
    best = np.zeros((_DEGREE + 1, len(centre)))
    error, radius = np.full(len(centre), np.inf), np.ones(len(centre))
    reach = 2 * np.abs(offsets).max(axis=0)
    for trial in (factor * scale for factor in _RADII):
        values = function(centre + trial * _NODES[:, None])
        series = _TO_SERIES @ (values - values[_DEGREE // 2])
        rounding = 2e-16 * (np.abs(values).max(axis=0) + np.abs(centre * series[1]) / trial)
        estimate = _DEGREE**2 * (np.abs(series[-3:]).max(axis=0) + rounding) / trial**2
        better = (estimate < error) & (trial >= reach)
        best = np.where(better, series, best)
        error, radius = np.where(better, estimate, error), np.where(better, trial, radius)
    first, second = (
        chebyshev.chebval(offsets / radius, chebyshev.chebder(best, order), tensor=False)
        for order in (1, 2)
    )
    return first / radius, second / radius**2, error
