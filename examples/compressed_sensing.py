"""Recover an image from fewer random measurements than pixels, with a sparse wavelet prior."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from adatap import Model, ensembles, likelihoods, priors, solve


def phantom(side):
    """A disc, a bar and a hole on a dark ground, with values from 0 to 1."""
    y, x = (np.indices((side, side)) + 0.5) / side
    image = 0.5 * (np.hypot(x - 0.5, y - 0.5) < 0.42)
    image[(abs(x - 0.38) < 0.1) & (abs(y - 0.5) < 0.25)] = 1
    image[np.hypot(x - 0.68, y - 0.42) < 0.11] = 0.1
    return image


def haar_basis(side):
    """The orthonormal two-dimensional Haar wavelets, one flattened image a row."""
    if side == 1:
        return np.ones((1, 1))
    low, high = (np.kron(np.eye(side // 2), [1, sign]) / np.sqrt(2) for sign in (1, -1))
    coarse = haar_basis(side // 2) @ np.kron(low, low)
    return np.vstack([coarse, np.kron(low, high), np.kron(high, low), np.kron(high, high)])


def reconstruct(image, ratio, noise, seed):
    """The estimates by name. The prior expects a quarter of the wavelets to be in use."""
    rng, basis = np.random.default_rng(seed), haar_basis(len(image))
    sensing = rng.normal(size=(round(ratio * image.size), image.size)) / len(image)
    measured = sensing @ image.ravel() + noise * rng.normal(size=len(sensing))
    model = Model(
        priors.SpikeAndSlab(0.25),
        design=sensing @ basis.T,
        targets=measured,
        likelihood=likelihoods.Gaussian(noise**2),
    )
    posterior = solve(model, method=ensembles.IID())  # a rotated Gaussian matrix is still iid
    return {
        "Least norm": np.linalg.lstsq(sensing, measured)[0].reshape(image.shape),
        "TAP": (posterior.mean @ basis).reshape(image.shape),
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for the PNG")
    parser.add_argument("--side", type=int, default=32, choices=[8, 16, 32, 64], help="in pixels")
    parser.add_argument("--ratio", type=float, default=0.5, help="measurements per pixel")
    parser.add_argument("--noise", type=float, default=0.01, help="its standard deviation")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    image = phantom(options.side)
    panels = {"Original": image}
    for name, estimate in reconstruct(image, options.ratio, options.noise, options.seed).items():
        title = f"{name}: RMS error {np.sqrt(np.mean((estimate - image) ** 2)):.3f}"
        panels[title] = estimate
        print(title)
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (title, panel) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(panel, cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    options.output.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.output / "compressed-sensing.png", dpi=85)


if __name__ == "__main__":
    main()
