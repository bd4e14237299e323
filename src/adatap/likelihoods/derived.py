"""The base of likelihoods that are made from another one."""

from typing import Any

from adatap.likelihoods.base import Likelihood
from adatap.numerics.arrays import Array


class Derived(Likelihood):
    """It takes the targets of `likelihood`, and learns its parameters under the same names."""

    likelihood: Likelihood

    @property
    def target_columns(self) -> int:
        return self.likelihood.target_columns

    @property
    def learnable(self) -> dict[str, str]:
        return self.likelihood.learnable

    @property
    def log_concave(self) -> bool:
        return self.likelihood.log_concave

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = super().get_params()
        return self.likelihood.get_params() | own if deep else own

    def check_targets(self, targets: Any, n: int) -> Array:
        return self.likelihood.check_targets(targets, n)
