from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import entries, label
from scipy.special import ndtr

from adatap import priors
from adatap.ensembles import SK, Hopfield, NegativeWishart, Orthogonal, Spectrum
from adatap.theory import at_line, replica, spectral_edge
from adatap.theory.averages import average

ATTRIBUTES = {
    "q": "overlap",
    "V": "onsager",
    "magnetisation": "magnetization",
    "phi": "free_entropy",
    "at": "at_number",
    "Lambda": "multiplier",
}


def ensemble_of(given):
    kind, *names = {
        "sk": (SK, "beta"),
        "hopfield": (Hopfield, "alpha", "beta"),
        "negative_wishart": (NegativeWishart, "alpha", "sigma2"),
        "orthogonal": (Orthogonal, "beta"),
        "spectrum": (Spectrum, "eigenvalues"),
    }[given.get("ensemble", "sk")]
    return kind(*(given[name] for name in names))


@pytest.mark.parametrize(
    "entry",
    entries("ensemble", "ising_rs", "spherical", "edge", "sk.q", "sk.phi", "sk.at", "sk.h_at"),
    ids=label,
)
def test_reference_values(entry):
    (group, name), given = entry["name"].split("."), entry["parameters"]
    if group == "ensemble":
        order = ["G", "R", "dR"].index(name)
        found = ensemble_of(given).g(given["x"], order) * (2 if order else 1)
    elif group == "edge":
        edge = spectral_edge(partial(Hopfield, given["alpha"]), given["chi_values"])
        found = edge.amplitude if name == "amplitude" else edge.beta
    elif name == "h_at":
        found = at_line(given["beta"])
    else:
        prior = priors.Spherical() if group == "spherical" else None
        found = getattr(replica(ensemble_of(given), given["h"], prior), ATTRIBUTES[name])
    assert abs(found - entry["value"]) <= entry["tolerance"]


def test_average_finds_kinks_jumps_and_hinted_peaks():
    found = average(lambda z: [abs(z), z > 0.3, np.exp(-((z * 1e8) ** 2) / 2) * 1e8], [0])
    assert_allclose(found, [np.sqrt(2 / np.pi), ndtr(-0.3), 1], rtol=1e-11)


class OwnGaussian(priors.Prior):
    def log_density(self, s):
        return -(s**2) / 2 - np.log(2 * np.pi) / 2


@pytest.mark.parametrize("prior", [priors.Gaussian(), OwnGaussian()])
def test_gaussian_prior_matches_the_determinant(prior):
    gaps = 1 - np.array([-0.6, 0.1, 0.5])
    solution = replica(Spectrum(1 - gaps), 0.7, prior)
    assert_allclose(solution.free_entropy, np.mean(0.49 / gaps - np.log(gaps)) / 2, atol=1e-9)
    assert_allclose(solution.overlap, np.mean(0.49 / gaps**2), atol=1e-9)


def test_blocks_average_over_their_sites():
    blocks = priors.Blocks([(priors.Ising(), 1), (priors.Gaussian(), 3)])
    expected = (np.log(np.cosh(0.5)) + 3 * 0.125) / 4
    assert_allclose(replica(SK(1e-6), 0.5, blocks).free_entropy, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("family", "critical"), [(SK, 1), (partial(Hopfield, 0.25), 2 / 3)], ids=["sk", "hopfield"]
)
def test_zero_field_transition(family, critical):
    assert replica(family(critical * (1 - 1e-6))).overlap == 0
    assert_allclose(replica(family(critical * (1 + 1e-6))).overlap, 1e-6, rtol=1e-3)


def test_zero_temperature_energy():
    assert_allclose(replica(SK(1e4)).free_entropy / 1e4, np.sqrt(2 / np.pi), atol=2e-4)


def test_no_line_where_every_field_is_stable():
    assert np.array_equal(at_line([0.5, 1]), [0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: replica(SK(0.6), 0, priors.SpikeAndSlab(0.1)), "below 1, but"),
        (lambda: replica(SK(1), np.nan), "field"),
        (lambda: spectral_edge(SK(0.5), [0.5]), r"\[0.999, 1.001\]"),
        (lambda: spectral_edge(Orthogonal, [0.5]), "stays below 1"),
    ],
)
def test_out_of_range_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
