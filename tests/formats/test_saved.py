import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel

from adatap import estimators, likelihoods, priors
from adatap.formats import load, save

FIXTURES = Path(__file__).parent / "version_1"
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.standard_normal((24, 3)), columns=["a", "b", "größe"])
Y = X.a.to_numpy() + 0.3 * RNG.standard_normal(24)
LABELS = np.array(["low", "mid", "high"], dtype=object)[np.digitize(Y, [-0.5, 0.3])]
CASES = {
    "classifier": (estimators.TAPClassifier(), LABELS),
    "regressor": (estimators.TAPRegressor(prior="spike-and-slab"), Y),
    "process_classifier": (
        estimators.GaussianProcessClassifier(2 * Matern(), random_state=0),
        Y > 0,
    ),
    "process_regressor": (estimators.GaussianProcessRegressor(RBF() + WhiteKernel()), Y),
}


def answers(estimator):
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X + 0.5)
    return np.transpose(estimator.predict(X + 0.5, return_std=True))


@pytest.mark.parametrize("name", CASES)
def test_round_trip(name, tmp_path):
    estimator, targets = CASES[name]
    save(estimator.fit(X, targets), tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert vars(loaded).keys() == vars(estimator).keys()
    assert_allclose(answers(loaded), answers(estimator), rtol=1e-10)
    assert_array_equal(loaded.log_evidence_, estimator.log_evidence_)
    pd.testing.assert_frame_equal(loaded.summary(), estimator.summary())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("name", CASES)
def test_version_1_opens(name):
    loaded = load(FIXTURES / f"{name}.adatap")
    assert_allclose(answers(loaded), np.loadtxt(FIXTURES / f"{name}.txt"), rtol=1e-7)
    assert len(loaded.summary())


def test_own_factor_is_refused_by_name_and_the_earlier_file_stays(tmp_path):
    class Peaked(priors.Gaussian):
        pass

    (tmp_path / "model").write_text("earlier")
    fitted = estimators.TAPRegressor(prior=Peaked(), likelihood=likelihoods.Gaussian()).fit(X, Y)
    with pytest.raises(ValueError, match="Peaked is a factor of your own"):
        save(fitted, tmp_path / "model")
    with pytest.raises(ValueError, match="not fitted"):
        save(estimators.TAPRegressor(), tmp_path / "model")
    assert (tmp_path / "model").read_text() == "earlier"


def test_newer_version_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": "adatap-model", "version": 99}))
    with pytest.raises(ValueError, match="version 99, which is newer"):
        load(tmp_path / "model")


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, place, cut):
    original = FIXTURES / "regressor.adatap"
    content, path = bytearray(original.read_bytes()), tmp_path_factory.getbasetemp() / "damaged"
    index = int(place * len(content))
    content[index] ^= 0x55
    path.write_bytes(content[:index] if cut else content)
    try:
        outcome = answers(load(path))
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "damaged, or" in outcome
    else:
        assert_array_equal(outcome, answers(load(original)))
