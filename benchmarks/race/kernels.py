"""Gaussian process classification, with a fixed kernel and with a learned one."""

from functools import partial

import numpy as np
from entries import Entry, Job
from sklearn import gaussian_process
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.metrics import log_loss

from adatap import KernelModel, likelihoods, solve
from adatap.estimators import GaussianProcessClassifier

WIDTH = 10


def points(size, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((size, WIDTH))
    latent = 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3]
    return X, 1.0 * (latent + 0.5 * rng.standard_normal(size) > 0)


def fixed_problem(size):
    X, labels = points(size)
    return (ConstantKernel(4.0) * RBF(3.0))(X), labels


def fixed_adatap(problem, **options):
    matrix, labels = problem

    def run():
        model = KernelModel(matrix, targets=2 * labels - 1, likelihood=likelihoods.Probit())
        posterior = solve(model, **options)
        return posterior.mean, np.sqrt(posterior.variance)

    return run


def fixed_gpy(problem, **options):
    """The EP loop alone: GPy's model class would add gradients that this job does not need."""
    import GPy
    from paramz import ObsAr

    matrix, labels = problem
    labels = ObsAr(labels[:, None])

    def run():
        method = GPy.inference.latent_function_inference.EP(parallel_updates=True, **options)
        found, *_ = method.expectation_propagation(
            np.zeros(len(matrix)), matrix, labels, GPy.likelihoods.Bernoulli(), None
        )
        return found.mu, np.sqrt(found.Sigma_diag)

    return run


def fixed_truth(problem):
    return np.array(fixed_adatap(problem, tol=1e-10)())


def fixed_judge(answer, truth):
    return np.abs((answer - truth) / truth[1]).max(), ""


def fixed(size):
    return Job(
        f"GP classification, fixed kernel, n = {size:,}",
        "largest of a latent mean or deviation from the EP fixed point, in deviations",
        partial(fixed_problem, size),
        fixed_truth,
        fixed_judge,
        [
            Entry("adatap, default", fixed_adatap),
            Entry("adatap, `tol=1e-3`", partial(fixed_adatap, tol=1e-3)),
            Entry("GPy, parallel EP", fixed_gpy),
        ],
    )


def learned_estimator(kind, problem, **options):
    def run():
        model = kind(ConstantKernel() * RBF(), **options).fit(*problem)
        return model.predict_proba, model.log_marginal_likelihood_value_

    return run


def learned_gpy(problem, **options):
    import GPy

    X, labels = problem

    def run():
        method = GPy.inference.latent_function_inference.EP(
            ep_mode="nested", parallel_updates=True, **options
        )
        kernel, likelihood = GPy.kern.RBF(WIDTH), GPy.likelihoods.Bernoulli()
        model = GPy.core.GP(X, labels[:, None], kernel, likelihood, inference_method=method)
        model.optimize()
        return lambda new: model.predict(new)[0], float(model.log_likelihood())

    return run


def learned_judge(answer, truth):
    (predict, log_evidence), (X, labels) = answer, truth
    return log_loss(labels, predict(X)), f"log evidence {log_evidence:.3f}"


LEARNED = Job(
    "GP classification, learned kernel, n = 500",
    "log loss on 10,000 new points",
    partial(points, 500),
    lambda _: points(10_000, seed=1),
    learned_judge,
    [
        Entry("adatap, default", partial(learned_estimator, GaussianProcessClassifier)),
        Entry("GPy, nested parallel EP", learned_gpy),
        Entry(
            "scikit-learn, Laplace",
            partial(learned_estimator, gaussian_process.GaussianProcessClassifier),
        ),
    ],
)
