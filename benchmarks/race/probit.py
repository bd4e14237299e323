"""The posterior of a probit model of the breast cancer data, with leave-one-out."""

from functools import partial

import numpy as np
from entries import Entry, Job
from scipy.special import log_ndtr, logsumexp
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from adatap import Model, likelihoods, priors, solve


def problem():
    X, labels = load_breast_cancer(return_X_y=True)
    return np.c_[scale(X), np.ones(len(X))], 2.0 * labels - 1


def adatap(problem, **options):
    X, y = problem

    def run():
        model = Model(priors.Gaussian(), design=X, targets=y, likelihood=likelihoods.Probit())
        posterior = solve(model, **options)
        return posterior.mean, np.sqrt(posterior.variance), posterior.loo.elpd

    return run


def nuts(problem, draws=4000, seed=0):
    """One chain in float32, compiled as a whole beforehand."""
    import jax
    from numpyro.infer import MCMC, NUTS

    signed = problem[0] * problem[1][:, None]

    def potential(weights):
        return weights @ weights / 2 - jax.scipy.special.log_ndtr(weights @ signed.T).sum()

    def chain(key):
        kernel = NUTS(potential_fn=potential, dense_mass=True)
        sampler = MCMC(kernel, num_warmup=500, num_samples=draws, progress_bar=False)
        sampler.run(key, init_params=jax.numpy.zeros(signed.shape[1]))
        return sampler.get_samples()

    key = jax.random.key(seed)
    compiled = jax.jit(chain).lower(key).compile()

    def run():
        weights = np.asarray(compiled(key), dtype=float)
        return weights.mean(axis=0), weights.std(axis=0), elpd(log_ndtr(weights @ signed.T))

    return run


def elpd(log_likelihood):
    """Leave-one-out by importance sampling, truncated at sqrt(draws) times the mean ratio."""
    cap = logsumexp(-log_likelihood, axis=0) - np.log(len(log_likelihood)) / 2
    ratios = np.minimum(-log_likelihood, cap)
    return (logsumexp(ratios + log_likelihood, axis=0) - logsumexp(ratios, axis=0)).sum()


def long_run(problem):
    return nuts(problem, draws=60_000, seed=1)()


def judge(answer, truth):
    errors = (np.array(answer[:2]) - truth[:2]) / truth[1]
    means, deviations = np.sqrt(np.mean(errors**2, axis=1))
    return means, f"of deviations {deviations:.3f}; elpd {answer[2]:.1f} (long run {truth[2]:.1f})"


PROBIT = Job(
    "Probit posterior with leave-one-out, breast cancer",
    "rms of the means from 60,000 other draws, in deviations",
    problem,
    long_run,
    judge,
    [
        Entry("adatap, default", adatap),
        Entry("adatap, `tol=1e-2`", partial(adatap, tol=1e-2)),
        Entry("NumPyro NUTS, dense mass, 4,000 draws", nuts),
    ],
)
