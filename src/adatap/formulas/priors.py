"""The user's priors by name, and defaults in the data's units for the rest."""

from collections.abc import Collection, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from adatap.formulas.basis import Basis
from adatap.formulas.columns import INTERCEPT
from adatap.formulas.covariance import Covariance
from adatap.formulas.groups import Grouping, Part, Spline
from adatap.formulas.response import Response
from adatap.formulas.table import suggestion
from adatap.learning.mixed.likelihood import WIDTH
from adatap.learning.mixed.objective import joined_prior
from adatap.learning.mixed.scales import Block, ScalePrior
from adatap.numerics.arrays import Array
from adatap.priors import Gaussian, Prior

# In latent deviations: what one deviation of a column may add, as in rstanarm. Under a link it is
# also the scale of a group's deviation, as in brms.
_REACH = 2.5
SIGMA = "sigma"
_UNITLESS = {
    "positive": "log-normal(ln {}, {})",
    "unit": "logit-normal(logit {}, {})",
    "real": "normal({}, {})",
}


class Priors:
    """The argument `priors`. `shown` gathers, in words, the prior of each row of the summary."""

    def __init__(self, given: Mapping[str, object] | None) -> None:
        if not isinstance(given, Mapping | None):
            raise ValueError(f"priors must be a dict from names to priors, but it is {given!r}")
        self._given = {_plain(key): (key, prior) for key, prior in (given or {}).items()}
        self._offered: dict[str, None] = {}
        self.shown: dict[str, str] = {}

    def of_coefficients(self, names: list[str]) -> list[Prior | None]:
        """The user's prior for each coefficient, if there is one."""
        others = [name for name in names if name != INTERCEPT]
        shared = self._coefficient("coefficients", len(others)) if others else None
        each = {
            name: shared.take(np.array([k]), len(others)) for k, name in enumerate(others) if shared
        }
        return [self._coefficient(name, 1) or each.get(name) for name in names]

    def joined(
        self, names: list[str], given: list[Prior | None], basis: Basis, response: Response
    ) -> Prior:
        """The prior of all the coefficients of `basis`."""
        centre, deviation = response.scale
        means, widths = basis.constant * centre, _REACH * deviation / basis.sizes
        each = zip(names, given, means, widths, basis.moved, strict=True)
        for name, own, mean, width, moved in each:
            default = f"normal({mean:z.4g}, {width:.3g}){', centred' if moved else ''}"
            self.shown[name] = repr(own) if own else default
        if not any(given):
            return Gaussian(mean=means, variance=widths**2) if names else Gaussian()
        runs: list[tuple[Prior, int]] = []
        for own, mean, width in zip(given, means, widths, strict=True):
            if runs and own is runs[-1][0]:
                runs[-1] = runs[-1][0], runs[-1][1] + 1
            else:
                runs.append((own or Gaussian(mean=mean, variance=width**2), 1))
        return joined_prior(runs)

    def of_term(self, term: Grouping | Spline, response: Response, weights: Array) -> Covariance:
        """The priors of one group's or spline's deviations and correlations."""
        unit = response.scale.deviation
        unit *= 1 if response.likelihood.target_link == "identity" else _REACH
        change, blocks, names = np.eye(len(term.names)), [], []
        for part in term.parts:
            scales, pairs = _scale_names(term, part)
            laws = [self._scale(own, f"sd({term.name})", "sd") for own in scales]
            places = [term.names.index(name) for name in part.names]
            centred = len(scales) > 1 and part.names[0] == INTERCEPT and not any(laws)
            if isinstance(term, Spline):
                typical = [unit * term.roughness]
            else:
                columns = term.fitted.columns[:, places]
                if centred:
                    change[places[0], places[1:]] = -np.average(columns[:, 1:], 0, weights)
                    columns = columns @ change[np.ix_(places, places)]
                typical = [unit / (size or 1) for size in np.average(columns**2, 0, weights) ** 0.5]
            blocks.append(Block(len(places), list(map(ScalePrior, typical, laws))))
            self.shown |= dict(zip(scales, map(_described, typical, laws), strict=True))
            self.shown |= dict.fromkeys(pairs, "LKJ(1)")
            for name in (scales[0], *pairs) if centred else ():
                self.shown[name] += ", centred"
            names += [*scales, *pairs]
        return Covariance(blocks, change, names)

    def of_likelihood(self, response: Response) -> tuple[dict[str, ScalePrior | None], list[str]]:
        """The priors of its learned parameters, and their names in the summary."""
        learned, names = dict.fromkeys(response.learned), []
        for name in response.learned:
            if name in response.likelihood.unit_powers:
                law, typical = self._scale(SIGMA), response.scale.deviation
                learned[name] = ScalePrior(typical, law)
                self.shown[SIGMA] = _described(typical, law)
            else:
                start = f"{np.mean(response.likelihood.get_params()[name]):.3g}"
                kind = response.likelihood.learnable[name]
                self.shown[name] = _UNITLESS[kind].format(start, WIDTH)
            names.append(name if learned[name] is None else SIGMA)
        return learned, names

    def require_all_used(self) -> None:
        """Refuse a name that nothing has asked for."""
        for plain in self._given.keys() - map(_plain, self._offered):
            key = self._given[plain][0]
            raise ValueError(
                f"priors has {key!r}, which this model gives no prior to. "
                f"{suggestion(key, self._offered)}"
            )

    def _find(self, keys: Collection[str]) -> tuple[str, Any]:
        self._offered |= dict.fromkeys(keys)
        return next((self._given[k] for k in map(_plain, keys) if k in self._given), ("", None))

    def _coefficient(self, key: str, count: int) -> Prior | None:
        if (prior := self._find([key])[1]) is None:
            return None
        if not isinstance(prior, Prior):
            raise ValueError(
                f"the prior of {key!r} must be an object from adatap.priors, such as "
                f"Gaussian(variance=100), but it is {prior!r}"
            )
        prior.check(count)
        return prior

    def _scale(self, *keys: str) -> Any:
        """The first of `keys` that is given."""
        key, law = self._find(keys)
        if law is not None and not (hasattr(law, "logpdf") and hasattr(law, "dist")):
            raise ValueError(
                f"the prior of {key!r} must be a frozen continuous distribution of scipy.stats, "
                f"such as halfcauchy(scale=5), but it is {law!r}"
            )
        if law is not None and not law.sf(0) > 0:
            raise ValueError(f"the prior of {key!r} has no mass above zero, or invalid parameters")
        return law


def _plain(key: object) -> str:
    return "".join(str(key).split()).replace("`", "").replace('"', "'")


def _scale_names(term: Grouping | Spline, part: Part) -> tuple[list[str], list[str]]:
    """Those of a part's deviations, and of its correlations in the order of a lower triangle."""
    if part.shared or term.names == [INTERCEPT]:
        return [f"sd({term.name})"], []
    pairs = sorted(combinations(part.names, 2), key=lambda pair: part.names.index(pair[1]))
    only = len(term.names) == 2
    return (
        [f"sd({term.name}:{name})" for name in part.names],
        [f"cor({term.name}{'' if only else f':{a},{b}'})" for a, b in pairs],
    )


def _described(typical: float, law: Any) -> str:
    if law is None:
        return f"half-t(3, {typical:.3g})"
    arguments = [*(f"{x:g}" for x in law.args), *(f"{k}={x:g}" for k, x in law.kwds.items())]
    return f"{law.dist.name}({', '.join(arguments)})"
