"""The large-N value of the first moment of the SK partition function, given xi[1..k]."""

from numbers import Integral

import numpy as np
from scipy.optimize import minimize

from adatap.numerics.arrays import Array
from adatap.theory.sk.phases import checked_point, log_cosh, sk_phase_diagram

_MAX_STEPS = 4
_MAX_NODES = 300_000
_RADIUS = 7.0
_RANDOM_STARTS = 4


def conditional_free_entropy(beta: float, field: float, steps: int) -> Array:
    """f_0..f_steps, where f_k = lim (1/N) ln E[Z | xi[1..k]] for the SK model.

    Each bounds the free entropy from above; f_0 is the annealed value. f_k is the maximum over
    mu in [-1, 1]^N of K(mu) - mean I(mu_i), with K as in `conditional_moments` and I the entropy
    cost of a mean. The sites become a quadrature grid over the k independent normals xi, and the
    maximum is the best of several local ascents.

    The grid grows as max(1, beta)^k. `steps` is at most 4 for beta <= 1.3, 3 for beta <= 3.5 and
    2 for beta <= 13; a larger request raises `ValueError`.
    """
    if not isinstance(steps, Integral) or not 0 <= steps <= _MAX_STEPS:
        raise ValueError(f"steps must be an integer from 0 to {_MAX_STEPS}, not {steps!r}")
    beta, field = checked_point(beta, field)
    annealed = log_cosh(field) + beta**2 / 4
    if beta == 0 or steps == 0:
        return np.full(steps + 1, annealed)
    grids = [_grid(beta, k) for k in range(steps, 0, -1)][::-1]  # the largest is refused first
    overlap = float(sk_phase_diagram(beta, field).overlap)
    values = [_maximum(beta, field, overlap, *grid) for grid in grids]
    return np.array([annealed, *values])


def _grid(beta: float, count: int) -> tuple[Array, Array]:
    """Trapezoid nodes (count, n) and weights (n,) for independent normals, within a ball.

    The poles of tanh(beta z) lie pi / (2 beta) off the axis, which sets the spacing.
    """
    spacing = (0.3 if count <= 2 else 0.6) / max(1, beta)
    reach = _RADIUS / spacing
    if [2, np.pi, 4 * np.pi / 3, np.pi**2 / 2][count - 1] * reach**count > _MAX_NODES:
        raise ValueError(
            f"steps={count} needs over {_MAX_NODES:,} quadrature nodes at beta={beta:g}; the "
            "range is steps <= 4 for beta <= 1.3, 3 for beta <= 3.5, 2 for beta <= 13 and 1 for "
            "beta <= 6000"
        )
    axis = spacing * np.arange(-int(reach), int(reach) + 1)
    nodes = np.reshape(np.meshgrid(*[axis] * count), (count, -1))
    nodes = np.ascontiguousarray(nodes[:, (nodes**2).sum(axis=0) <= _RADIUS**2])
    weights = np.exp(-(nodes**2).sum(axis=0) / 2)
    return nodes, weights / weights.sum()


def _limit_basis(
    beta: float, field: float, overlap: float, xi: Array, weights: Array
) -> tuple[Array, Array]:
    """e[1..k] as functions of the xi, and the components of m[k] along them.

    At large N, m[r+1] = tanh(field + beta sum_(s<=r) `<m[r],e[s]>` xi[s]).
    """
    basis, components = np.ones((1, len(weights))), np.sqrt([overlap])
    for known in range(1, len(xi)):
        iterate = rest = np.tanh(field + beta * components @ xi[:known])
        for _ in range(2):
            rest = rest - (basis @ (weights * rest)) @ basis
        norm = np.sqrt(weights @ rest**2)
        if norm <= 1e-11 * np.sqrt(overlap):
            raise ValueError(
                f"steps must be at most {known} at beta={beta:g}, field={field:g}: "
                "later iterates add no new direction to condition on"
            )
        basis = np.vstack([basis, rest / norm])
        components = basis @ (weights * iterate)
    return basis, components


def _maximum(beta: float, field: float, overlap: float, xi: Array, weights: Array) -> float:
    """Every stationary mu is tanh(field + t'e + s'xi), so the search is over the 2k of (t, s)."""
    count = len(xi)
    basis, components = _limit_basis(beta, field, overlap, xi, weights)
    features = np.vstack([basis, xi])

    def loss(coefficients: Array) -> tuple[float, Array]:
        shift = coefficients @ features
        mean = np.tanh(field + shift)
        along, energy = np.split(features @ (weights * mean), 2)
        free = 1 - along @ along
        value = weights @ (log_cosh(field + shift) - mean * shift)
        value += beta * along @ energy + (beta * free) ** 2 / 4
        target = beta * np.concatenate([energy - beta * free * along, along])
        slope = features @ (weights * (1 - mean**2) * ((target - coefficients) @ features))
        return -value, -slope

    uniform = np.eye(2 * count)[0]
    starts = [
        np.concatenate([np.zeros(count), beta * components]),  # mu = m[k+1]
        -field * uniform,  # mu = 0
        np.zeros(2 * count),  # mu = tanh(field)
        *np.random.default_rng(0).normal(scale=0.5, size=(_RANDOM_STARTS, 2 * count)),
    ]
    options = {"gtol": 1e-9}
    return -min(float(minimize(loss, start, jac=True, options=options).fun) for start in starts)
