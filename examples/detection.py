"""Multi-user and MIMO detection with soft outputs, against the linear MMSE receiver."""

import sys
import warnings

import numpy as np
from scipy.special import logsumexp

from adatap import ConvergenceWarning, Model, likelihoods, priors, solve_batch

# The levels of one real axis, and their Gray-coded bits.
BPSK = np.array([-1.0, 1.0]), np.array([[0], [1]])
QAM16 = np.array([-3.0, -1, 1, 3]) / np.sqrt(5), np.array([[0, 0], [0, 1], [1, 1], [1, 0]])


def spreading_codes(rng, count, chips=32, users=24):
    return rng.choice([-1.0, 1.0], (count, chips, users)) / np.sqrt(chips)


def real_channels(rng, count, antennas=32):
    return rng.standard_normal((count, antennas, antennas)) / np.sqrt(antennas)


def complex_channels(rng, count, antennas=16):
    """Complex matrices in real form, acting on stacked real and imaginary parts."""
    real, imaginary = rng.standard_normal((2, count, antennas, antennas)) / np.sqrt(2 * antennas)
    return np.block([[real, -imaginary], [imaginary, real]])


def soft_bits(field, onsager, levels, bits):
    """ln P(bit = 1) / P(bit = 0), where a level s has the weight exp(field s + onsager s^2 / 2)."""
    scores = (field[..., None] * levels + onsager[..., None] * levels**2 / 2)[..., None]
    ones, zeros = (logsumexp(np.where(bits == b, scores, -np.inf), axis=-2) for b in (1, 0))
    return ones - zeros


def tap(channels, received, levels, noise):
    rows = {"design": channels, "targets": received, "likelihood": likelihoods.Gaussian(noise)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a receiver has a fixed budget
        batch = solve_batch(Model(priors.Discrete(levels), **rows), max_iter=10)
    return batch.cavity_field, batch.onsager


def linear(channels, received, levels, noise):
    """The cavities under a Gaussian prior are the unbiased linear MMSE estimates."""
    rows = {"design": channels, "targets": received, "likelihood": likelihoods.Gaussian(noise)}
    batch = solve_batch(Model(priors.Gaussian(variance=levels.var()), **rows))
    return batch.cavity_field, batch.onsager


SYSTEMS = {
    "Multi-user, 24 users on 32 chips, BPSK": (spreading_codes, BPSK, 0.12),
    "MIMO, 32 x 32 real, BPSK": (real_channels, BPSK, 0.08),
    "MIMO, 16 x 16 complex, 16-QAM": (complex_channels, QAM16, 0.01),
}


def main(count=2000, seed=0):
    """For each system and receiver: the bit error rate, and the one its soft outputs claim."""
    rng, results = np.random.default_rng(seed), {}
    for name, (draw, (levels, bits), noise) in SYSTEMS.items():
        channels = draw(rng, count)
        sent = rng.integers(len(levels), size=(count, channels.shape[2]))
        received = (channels @ levels[sent][..., None])[..., 0]
        received += np.sqrt(noise) * rng.standard_normal(received.shape)
        for receiver in (tap, linear):
            odds = soft_bits(*receiver(channels, received, levels, noise), levels, bits)
            rate = np.mean((odds > 0) != bits[sent])
            claimed = np.mean(np.exp(-np.logaddexp(0, np.abs(odds))))
            results[name, receiver.__name__] = rate, claimed
            print(f"{name:42s}{receiver.__name__:8s}errors {rate:.4f}, claimed {claimed:.4f}")
    return results


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
