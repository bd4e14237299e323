"""scikit-learn's estimator contract."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import exceptions
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import adatap
from adatap import priors
from adatap.estimators import TAPClassifier, TAPRegressor

X = np.random.default_rng(0).normal(size=(40, 2))


@parametrize_with_checks([TAPClassifier(), TAPRegressor()])
def test_scikit_learn_checks(estimator, check):
    if "sample_weight_equivalence" in repr(check):
        estimator = clone(estimator).set_params(tol=1e-11)  # the check compares at 1e-7
    check(estimator)


def test_grid_search_reaches_into_a_factor_and_the_result_pickles():
    pipeline = make_pipeline(PolynomialFeatures(), TAPRegressor(priors.Gaussian(), learn=None))
    search = GridSearchCV(pipeline, {"tapregressor__prior__variance": [1e-6, 1.0]}, cv=2)
    search.fit(X, X[:, 0] * X[:, 1])
    assert search.best_estimator_[-1].prior_.variance == 1
    assert_allclose(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("category", [adatap.ConvergenceWarning, exceptions.ConvergenceWarning])
def test_either_filter_catches_the_warning(category):
    classifier = TAPClassifier(max_iter=1)
    with pytest.warns(category, match="did not converge"):
        classifier.fit(X, X[:, 0] > 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", category)
        assert not classifier.fit(X, X[:, 0] > 0).converged_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "horseshoe"}, "prior must be one of"),
        ({"prior": priors.Gaussian}, "prior must be a Prior object"),
        ({"prior": "discrete"}, "needs `values`"),
        ({"likelihood": "probit"}, "use TAPClassifier"),
        ({"likelihood": "poisson"}, "y is not valid.*counts"),
        ({"learn": ["prior__density"]}, "learn names 'prior__density'"),
        ({"standardize": "no"}, "standardize must be"),
        ({"tol": 0}, "tol must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        TAPRegressor(**options).fit(X, X[:, 0])
