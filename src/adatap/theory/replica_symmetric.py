"""Replica-symmetric theory of rotation-invariant couplings (Opper & Winther 2001, Sec. III)."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.optimize import brentq

from adatap.ensembles import Ensemble
from adatap.numerics.arrays import Array
from adatap.priors import Ising, Prior
from adatap.theory.averages import average
from adatap.theory.replica_flow import settle


@dataclass(frozen=True)
class ReplicaSolution:
    """Averages over the variables, as N grows without bound."""

    overlap: float
    """q, the mean of the squared means."""
    free_entropy: float
    """lim (1/N) ln Z."""
    at_number: float
    """The de Almeida-Thouless number: the solution is locally stable below 1."""
    magnetization: float
    """The mean of the means."""
    onsager: float
    """V = R(susceptibility)."""
    susceptibility: float
    """The mean of the variances."""
    multiplier: float | None = None
    """The Lagrange multiplier of the spherical model; None for other priors."""


def replica(ensemble: Ensemble, field: float = 0, prior: Prior | None = None) -> ReplicaSolution:
    """The replica-symmetric solution for the weight prod rho(S_i) exp(S'JS/2 + field sum S_i).

    One variable sees the field `field` + sqrt(q R'(chi)) z and the Onsager term R(chi); q and chi
    are the averages of its squared mean and its variance (eq. 56). The prior is Ising by default.
    Where solutions coexist, this is the one that damped iteration reaches from uncoupled
    variables; q = 0 is returned only where it is stable. Raises `ValueError` if Z is infinite, and
    `ArithmeticError` if no solution is found.
    """
    if not isinstance(ensemble, Ensemble):
        raise ValueError(
            f"ensemble must describe couplings, such as ensembles.SK(beta), not {ensemble!r}. "
            "For a design, use theory.teacher_student"
        )
    check_field(field)
    prior = Ising() if prior is None else prior
    if not isinstance(prior, Prior):
        raise ValueError(f"prior must be a Prior, such as priors.Ising(), not {prior!r}")
    if prior.on_sphere:
        return _spherical(ensemble, float(field))
    _check_normalisable(ensemble, prior)
    return _Equations(ensemble, float(field), prior).solve()


def check_field(field: object) -> None:
    if not isinstance(field, Real) or not np.isfinite(float(field)):
        raise ValueError(f"field must be one finite number, not {field!r}")


def _check_normalisable(ensemble: Ensemble, prior: Prior) -> None:
    """The equations can have a root although a top eigenvector makes the integral diverge."""
    if prior.onsager_limit is None or not ensemble.g(0, 2):
        return
    limit = np.max(prior.onsager_limit)
    x = ensemble.x_max if np.isfinite(ensemble.x_max) else 1e9 / np.sqrt(ensemble.g(0, 2))
    if np.isfinite(limit) and (top := ensemble.r(x) + 1 / x) >= limit:
        raise ValueError(
            f"Z is infinite: prior {prior!r} needs couplings with eigenvalues below {limit:.6g}, "
            f"but those of {ensemble!r} reach {top:.6g}"
        )


class _Equations:
    """The self-consistent problem of one variable."""

    def __init__(self, ensemble: Ensemble, field: float, prior: Prior) -> None:
        self.ensemble, self.field, self.prior = ensemble, field, prior
        self.uncoupled = prior.tilted(np.array(field), np.array(0.0))

    def solve(self) -> ReplicaSolution:
        q, chi = float(np.mean(self.uncoupled.mean**2)), float(np.mean(self.uncoupled.variance))
        if not np.isfinite(q + chi):
            raise ValueError(f"Z is infinite: field {self.field} is too large for {self.prior!r}")
        chi = min(chi, self.ensemble.x_max)
        if q <= 1e-28 * chi:
            if (paramagnet := self._paramagnet(chi)) is not None:
                return paramagnet
            q = chi / 100
        found = settle(self._update, np.array([q, chi]))
        if found is None or (solution := self._solution(*found)) is None:
            raise ArithmeticError(
                f"the replica equations did not converge for {self.ensemble!r}, field "
                f"{self.field} and {self.prior!r}. Z may be infinite; try weaker couplings"
            )
        return solution

    def _paramagnet(self, start: float) -> ReplicaSolution | None:
        """The solution with q = 0, if there is a stable one."""

        def update(chi: Array) -> Array | None:
            sums = self._averages(0, chi[0])
            return None if sums is None else sums[1:2]

        found = settle(update, np.array([start]))
        solution = None if found is None else self._solution(0, found[0])
        if solution is None or solution.at_number > 1 + 1e-12:
            return None
        # A skewed prior of mean zero gains a mean from the Onsager term.
        means = self.prior.tilted(np.array(self.field), np.array(solution.onsager)).mean
        return solution if np.mean(means**2) <= 1e-24 * solution.susceptibility else None

    def _update(self, point: Array) -> Array | None:
        sums = self._averages(*point)
        return None if sums is None else sums[:2]

    def _averages(self, q: float, chi: float) -> Array | None:
        """E of mean^2, variance, variance^2, mean and ln Z0; None where they do not exist."""
        if chi >= self.ensemble.x_limit:
            return None
        onsager, deviation = self.ensemble.r(chi), np.sqrt(2 * q * self.ensemble.g(chi, 2))
        sites = np.zeros(np.size(self.uncoupled.mean))

        def integrands(z: Array) -> Array:
            fields = self.field + deviation * z[:, None] + sites
            log_z, mean, variance = self.prior.tilted(fields, np.array(onsager))
            return np.mean([mean**2, variance, variance**2, mean, log_z], axis=-1)

        central = integrands(np.zeros(1))[:, 0]
        if not np.isfinite(central).all():
            return None
        if deviation == 0:
            return central
        sharpness = deviation * np.sqrt(q + chi)
        turn = [-self.field / deviation] if sharpness > 1 else []
        return average(integrands, turn, width=0.5 / max(sharpness, 1))

    def _solution(self, q: float, chi: float) -> ReplicaSolution | None:
        if (sums := self._averages(q, chi)) is None:
            return None
        onsager, slope = self.ensemble.r(chi), 2 * self.ensemble.g(chi, 2)
        free_entropy = sums[4] + self.ensemble.g(chi) - chi * (onsager + q * slope) / 2
        values = q and sums[0], free_entropy, slope * sums[2], sums[3], onsager, sums[1]
        return ReplicaSolution(*map(float, values))


def _spherical(ensemble: Ensemble, field: float) -> ReplicaSolution:
    """At zero field and low temperature, chi sticks at x_max and the rest condenses."""

    def balance(chi: float) -> float:
        return (1 - chi) * (1 - 2 * chi**2 * ensemble.g(chi, 2)) - (field * chi) ** 2

    chi = min(1, ensemble.x_max)
    if field and balance(chi) < 0:
        chi = brentq(balance, 0, chi, xtol=1e-300, rtol=1e-15, maxiter=1000)
    onsager = ensemble.r(chi)
    multiplier = onsager + 1 / chi
    free_entropy = ensemble.g(chi) + ((1 - chi) * multiplier + np.log(chi) + field**2 * chi) / 2
    at_number = 2 * ensemble.g(chi, 2) * chi**2
    values = 1 - chi, free_entropy, at_number, field * chi, onsager, chi, multiplier
    return ReplicaSolution(*map(float, values))
