"""Inference and evidence in a layered sigmoid belief network, against enumeration."""

import argparse
from itertools import pairwise

import numpy as np
from scipy.special import expit

from adatap import Model, exact, likelihoods, priors, solve


def random_network(layers, deviation, rng):
    """Weights (child by parent) and biases, and one draw of the last layer's -1/+1 units."""
    ends = np.cumsum([0, *layers])
    weights, biases = np.zeros((ends[-1], ends[-1])), rng.normal(0, deviation, ends[-1])
    for parents, children in pairwise(slice(*pair) for pair in pairwise(ends)):
        weights[children, parents] = rng.normal(0, deviation, weights[children, parents].shape)
    units = np.zeros(ends[-1])
    for i in range(len(units)):
        units[i] = 1 if rng.random() < expit(weights[i] @ units + biases[i]) else -1
    return weights, biases, units[ends[-2] :]


def hidden_model(weights, biases, observed):
    """The hidden units given the last ones, which have no children. Its Z is P(observed).

    A hidden unit with input h has probability exp(S h / 2) / (2 cosh(h / 2)). The numerator is a
    coupling and a field, the 1/2 is the Ising prior's mass, and the rest is a factor on h.
    """
    n_hidden = len(biases) - len(observed)
    inner = weights[:n_hidden, :n_hidden]
    normaliser = likelihoods.Potential(lambda h: np.log(2) - np.logaddexp(h / 2, -h / 2))
    rows = [(normaliser, n_hidden), (likelihoods.Logistic(), len(observed))]
    return Model(
        priors.Ising(),
        couplings=(inner + inner.T) / 2,
        fields=biases[:n_hidden] / 2,
        design=weights[:, :n_hidden],
        offsets=biases,
        targets=[None, observed],
        likelihood=likelihoods.Blocks(rows),
    )


def errors(model):
    """The mean error of P(+1), and the relative error of ln P(observed)."""
    posterior, truth = solve(model, method="adaptive"), exact(model)
    return np.abs(posterior.mean - truth.mean).mean() / 2, abs(posterior.log_z / truth.log_z - 1)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, nargs="+", default=[4, 8, 12])
    parser.add_argument("--deviations", type=float, nargs="+", default=[0.5, 1.0])
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if len(options.layers) < 2 or min(*options.layers, options.draws) < 1:
        parser.error("give two or more --layers; each, and --draws, must be at least 1")
    rng = np.random.default_rng(options.seed)
    print("| Deviation | P(+1), mean | P(+1), worst network | ln Z, mean | ln Z, worst |")
    print("|---|---|---|---|---|")
    for deviation in options.deviations:
        networks = [random_network(options.layers, deviation, rng) for _ in range(options.draws)]
        found = np.array([errors(hidden_model(*network)) for network in networks])
        mean, worst = found.mean(axis=0), found.max(axis=0)
        print(
            f"| {deviation:g} | {mean[0]:.4f} | {worst[0]:.4f} | {mean[1]:.2%} | {worst[1]:.2%} |"
        )


if __name__ == "__main__":
    main()
