"""`partial_fit` of the Gaussian processes, against closed forms and the batch fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import log_loss

from adatap import formats, likelihoods
from adatap.estimators import GaussianProcessClassifier, GaussianProcessRegressor, TAPClassifier
from adatap.estimators.gaussian_process import online

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-2, 2, (2, 150, 2))
NOISE = RNG.normal(size=(2, 150))
Y, NEW_Y = (np.sin(2 * x[:, 0]) + x[:, 1] + 0.3 * e for x, e in zip((X, NEW), NOISE, strict=True))
KERNEL = 2.0 * RBF(1.0)


@pytest.fixture(autouse=True)
def few_held_rows(monkeypatch):
    monkeypatch.setattr(online, "HELD", 40)


def in_pieces(model, X, y, count, path=None, **options):
    for rows in np.array_split(np.arange(len(X)), count):
        model.partial_fit(X[rows], y[rows], **options)
        if path:
            formats.save(model, path)
            model = formats.load(path)
    return model


def test_gaussian_rows_give_the_closed_form_of_fitc(tmp_path):
    points = X[:15]
    model = GaussianProcessRegressor(KERNEL, alpha=0.1, optimizer=None, inducing_points=points)
    model = in_pieces(model, X, Y, 4, tmp_path / "model")
    root = np.linalg.solve(KERNEL(points), KERNEL(points, X))
    covariance = KERNEL(X, points) @ root
    np.fill_diagonal(covariance, KERNEL.diag(X) + 0.1)
    expected = KERNEL(NEW, points) @ root @ np.linalg.solve(covariance, Y)
    assert_allclose(model.predict(NEW), expected, atol=1e-6)
    evidence = stats.multivariate_normal(cov=covariance).logpdf(Y)
    assert model.log_evidence_ == pytest.approx(evidence, abs=1e-5)
    assert model.log_marginal_likelihood() == pytest.approx(evidence, abs=1e-5)
    assert len(model.X_train_) < 40
    with pytest.raises(ValueError, match="needs all the rows"):
        model.log_marginal_likelihood(model.kernel_.theta)


def test_held_rows_give_the_batch_fit_with_weights_offsets_and_outputs():
    y, weights = np.column_stack([Y, 100 * NEW_Y + 7]), np.arange(150) % 3
    model = GaussianProcessRegressor(KERNEL, alpha=0.1, optimizer=None, normalize_y=True)
    batch = clone(model).fit(X[:30], y[:30], weights[:30], X[:30, 0])
    for rows in (slice(10), slice(10, 30)):
        model.partial_fit(X[rows], y[rows], weights[rows], offset=X[rows, 0])
    assert_allclose(model.predict(NEW), batch.predict(NEW), atol=1e-8)


def test_single_rows_keep_the_exact_posterior():
    model = GaussianProcessRegressor(KERNEL, alpha=0.1, optimizer=None).fit(X[:32], Y[:32])
    in_pieces(model, X[32:34], Y[32:34], 2)
    expected = KERNEL(NEW, X[:34]) @ np.linalg.solve(KERNEL(X[:34]) + 0.1 * np.eye(34), Y[:34])
    assert_allclose(model.loo_.mean, clone(model).fit(X[:34], Y[:34]).loo_.mean, atol=1e-8)
    assert_allclose(model.predict(NEW), expected, atol=1e-8)


@pytest.mark.parametrize(("edges", "name"), [([0], None), ([-1, 1], None), ([-1, 1], "softmax")])
def test_classes_in_pieces_predict_as_the_batch(edges, name, tmp_path):
    names = np.array(["a", "b", "c"][: len(edges) + 1])
    y, truth = names[np.digitize(Y, edges)], names[np.digitize(NEW_Y, edges)]
    model = GaussianProcessClassifier(KERNEL, optimizer=None, likelihood=name)
    batch = clone(model).fit(X[:90], y[:90])
    model = in_pieces(model, X[:90], y[:90], 3, tmp_path / "model", classes=names)
    losses = [log_loss(truth, fit.predict_proba(NEW)) for fit in (model, batch)]
    assert losses[0] == pytest.approx(losses[1], abs=0.02)
    assert_allclose(model.log_evidence_, batch.log_evidence_, rtol=0.03)


def test_the_kernel_is_learned_again_while_rows_are_held():
    frame = pd.DataFrame(X, columns=["u", "v"])
    model = GaussianProcessRegressor(integrate=False)
    batch = clone(model).fit(frame[:36], Y[:36])
    model.partial_fit(frame[:12], Y[:12]).partial_fit(frame[12:36], Y[12:36])
    assert_allclose(model.predict(frame), batch.predict(frame), atol=1e-5)


@pytest.mark.parametrize("kind", [GaussianProcessClassifier, TAPClassifier])
@pytest.mark.parametrize(("first", "then"), [("probit", "softmax"), ("softmax", "probit")])
def test_a_softmax_neither_joins_nor_leaves_between_pieces(kind, first, then):
    model = kind(likelihood=first, learn=None).partial_fit(X[:20], Y[:20] > 0, [False, True])
    with pytest.raises(ValueError, match="to or from a softmax"):
        model.set_params(likelihood=then).partial_fit(X[20:30], Y[20:30] > 0)


def test_what_cannot_be_carried_on_says_so():
    with pytest.raises(ValueError, match="classes must be passed"):
        GaussianProcessClassifier().partial_fit(X, Y > 0)
    with pytest.raises(ValueError, match="one_vs_rest"):
        GaussianProcessClassifier(multi_class="one_vs_one").partial_fit(X, Y > 0, [0, 1, 2])
    for options in ({"alpha": np.ones(150)}, {"likelihood": likelihoods.Gaussian(np.ones(150))}):
        with pytest.raises(ValueError, match="from row to row"):
            GaussianProcessRegressor(**options).partial_fit(X, Y)
    model = GaussianProcessRegressor(KERNEL, alpha=0.1, optimizer=None).fit(X[:5], Y[:5])
    with pytest.raises(ValueError, match="2 outputs"):
        model.partial_fit(X, X)
