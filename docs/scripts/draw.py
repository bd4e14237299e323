"""Draw the manual's pictures again: python docs/scripts/draw.py [PAGE.md ...]

A picture that directly follows a Python sample is that sample's figure. The drawing on the page
of concepts is made here. The others come from the scripts in examples/, which their pages name.
"""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from scipy.stats import norm

from adatap import likelihoods

DOCS = Path(__file__).resolve().parents[1]
SAMPLE = re.compile(r"^```python\n(.*?)^```$(?:\n\n!\[[^\]]*\]\(([^)]*)\))?", re.M | re.S)


def save(figure, path):
    """With a palette of 256 colours, which takes a third of the space."""
    figure.savefig(path, dpi=90)
    with Image.open(path) as picture:
        picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def draw_samples(page):
    samples, names = SAMPLE.findall(page.read_text(encoding="utf-8")), {}
    if not any(picture for _, picture in samples):
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for code, picture in samples:
            exec(code, names)
            if picture:
                save(plt.gcf(), page.parent / picture)
            plt.close("all")


def draw_site_update():
    """One update of the site of a probit row whose label is +1."""
    h, centre, spread, noise = np.linspace(-4, 4, 400), -0.2, 1.2, 0.04
    log_mass, mean, variance = likelihoods.Probit(noise).tilted(1.0, centre, spread**2)
    cavity, factor = norm.pdf(h, centre, spread), norm.cdf(h / np.sqrt(noise))
    tilted, matched = cavity * factor / np.exp(log_mass), norm.pdf(h, mean, np.sqrt(variance))
    site = matched / cavity
    panels = {
        "1. Take out one site": [("cavity", cavity, "C0", "-")],
        "2. Put in its true factor": [
            ("cavity", cavity, "C0", "-"),
            ("true factor", 0.9 * factor, "0.3", "--"),
            ("tilted: their product", tilted, "C1", "-"),
        ],
        "3. Match mean and variance": [
            ("tilted", tilted, "C1", "-"),
            ("matched Gaussian", matched, "C2", "-"),
            ("new site: matched / cavity", 0.9 * site / site.max(), "0.3", ":"),
        ],
    }
    figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.9))
    figure.subplots_adjust(left=0.02, right=0.98, bottom=0.27, top=0.91, wspace=0.16)
    for ax, (title, curves) in zip(axes, panels.items(), strict=True):
        for label, values, colour, style in curves:
            ax.plot(h, values, style, color=colour, label=label)
            ax.fill_between(h, values, color=colour, alpha=0.15 * (style == "-"), linewidth=0)
        ax.set(title=title, xticks=[], yticks=[], xlim=(-4, 4), ylim=(0, 1.35))
        ax.set_xlabel("the row's latent value")
        ax.legend(loc="upper left", frameon=False)
    axes[0].text(0, 0.42, "what the prior and\nthe other rows predict", ha="center", color="C0")
    arrow = {"arrowstyle": "-|>", "color": "0.3", "linewidth": 1.5}
    for ax in axes[:2]:
        ax.annotate("", (1.15, 0.5), (1.01, 0.5), "axes fraction", arrowprops=arrow)
    back = arrow | {"connectionstyle": "bar,fraction=-0.045"}
    axes[0].annotate("", (0.16, 0.2), (0.84, 0.2), "figure fraction", arrowprops=back)
    caption = "4. Rebuild the joint Gaussian from all the new sites, and repeat until none moves"
    figure.text(0.5, 0.04, caption, ha="center", size=12)
    save(figure, DOCS / "figures" / "site-update.png")


if __name__ == "__main__":
    plt.switch_backend("agg")
    for page in sys.argv[1:] or [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]:
        draw_samples(Path(page).resolve())
    draw_site_update()
