"""A user's class is read as its author meant it, or refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from adatap import likelihoods, priors


class Spiked(priors.Prior):
    """The slab as a density, and the moments of the spike and slab together."""

    def __init__(self, slab=1.0):
        self.slab = slab

    def log_density(self, s):
        return np.log(0.3) + stats.norm.logpdf(s, scale=self.slab)

    def tilted(self, field, onsager):
        return priors.SpikeAndSlab(0.3).tilted(field, onsager)


def test_mass_beyond_the_density_is_an_atom_at_zero():
    field, onsager = np.array([0.0, 1.5, -4.0]), np.array([-1.0, -0.2, -3.0])
    slab = 0.3 * np.exp(field**2 / (2 * (1 - onsager))) / np.sqrt(1 - onsager)
    assert_allclose(Spiked().inclusion_probability(field, onsager), slab / (slab + 0.7))


def test_density_that_contradicts_the_moments_is_refused():
    with pytest.raises(ValueError, match="describe different distributions"):
        Spiked(slab=2.0).inclusion_probability(np.array([1.0]), np.array([-1.0]))


@pytest.mark.parametrize("parent", [priors.Laplace, likelihoods.Probit])
@pytest.mark.parametrize("method", ["log_density", "tilted"])
def test_half_a_built_in_factor_cannot_be_replaced(parent, method):
    with pytest.raises(TypeError, match=f"replaces `{method}` of {parent.__name__}"):
        type("Own", (parent,), {method: lambda *arguments: 0.0})


@pytest.mark.parametrize("learnable", [("scale",), {"scale": "large"}])
def test_learnable_needs_a_range_for_each_name(learnable):
    with pytest.raises(TypeError, match="must map each name"):
        type("Own", (priors.Prior,), {"learnable": learnable})


def test_tilted_returns_three_values():
    class Short(priors.Prior):
        def tilted(self, field, onsager):
            return np.tanh(field), np.cosh(field) ** -2.0

    with pytest.raises(ValueError, match="returned 2 values"):
        Short().tilted(0.3, 0.0)


def test_one_breakpoint_needs_no_tuple():
    class Shifted(priors.Prior):
        breakpoints = 2.0

        def log_density(self, s):
            return -np.abs(s - 2) - np.log(2)

    assert_allclose(Shifted().tilted(0.0, 0.0), (0, 2, 2), atol=1e-8)
