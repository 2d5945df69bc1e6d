"""Draws the figures in docs/figures from simulated data: python docs/draw_figures.py [NAME ...]

A guide's figure is the one that its own code saves.
"""

import io
import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from scipy.optimize import brentq

import ebshrink
from ebshrink.core.numerics.arrays import Array
from ebshrink.report.plots import BLUE, GREY, INK, ORANGE, finish

FOLDER = Path(__file__).parent / "figures"
GUIDES = {page.stem: page for page in sorted((FOLDER.parent / "guides").glob("*.md"))}
GREEN, PURPLE = "#1b8a5a", "#9b4fb0"
LAPLACE = {"family": "point_laplace", "pi": 0.9, "lambda": 0.5}
# Its slab has the same variance.
GAUSSIAN = {"family": "point_normal", "pi": 0.9, "sigma": 8**0.5}

ROWS, REPEATS = 2000, 20
TRUTHS = {
    "Sparse": lambda rng: rng.normal(0, 3, ROWS) * (rng.random(ROWS) < 0.1),
    "Sparse,\nheavy tails": lambda rng: rng.standard_t(1.5, ROWS) * (rng.random(ROWS) < 0.2),
    "Dense": lambda rng: rng.normal(0, 1.5, ROWS),
    "Sparse,\npositive": lambda rng: rng.exponential(3, ROWS) * (rng.random(ROWS) < 0.2),
    "Clusters\nat 0 and 4": lambda rng: 4.0 * (rng.random(ROWS) < 0.2),
}
COMPARED = [
    "point_laplace",
    "point_normal",
    "point_student_t",
    "normal",
    "horseshoe",
    "point_exponential",
    "normal_scale_mixture",
    "unimodal",
    "npmle",
    "auto",
]


def panels(*titles: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, 4.3), layout="constrained")
    row = list(figure.subplots(1, len(titles), gridspec_kw={"wspace": 0.05}))
    for axes, title in zip(row, titles, strict=True):
        axes.set_title(title, loc="left", color=INK, fontweight="bold", pad=45)
    return figure, row


def densities() -> Figure:
    figure, (plain, logged) = panels("Density", "Log density")
    shapes = {
        "normal": (GREY, lambda width: {"family": "normal", "sigma": width}),
        "student_t, ν = 3": (GREEN, lambda width: {"family": "student_t", "nu": 3, "scale": width}),
        "laplace": (BLUE, lambda width: {"family": "laplace", "lambda": 1 / width}),
        "horseshoe": (ORANGE, lambda width: {"family": "horseshoe", "scale": width}),
        "normal_gamma, shape 0.4": (
            PURPLE,
            lambda width: {"family": "normal_gamma", "shape": 0.4, "scale": width},
        ),
    }
    near, far = np.linspace(-4, 4, 1600), np.linspace(-25, 25, 2000)
    for label, (colour, prior) in shapes.items():
        width = brentq(lambda width, prior=prior: ebshrink.density(prior(width), [1]).cdf[0] - 0.75, 0.1, 20)
        plain.plot(near, ebshrink.density(prior(width), near).density, color=colour, label=label)
        logged.plot(far, ebshrink.density(prior(width), far).log_density, color=colour, label=label)
    plain.set(xlabel="Effect", xlim=(-4, 4), ylim=(0, 0.8))
    logged.set(xlabel="Effect", xlim=(-25, 25), ylim=(-14, 0.5))
    finish(plain)
    finish(logged)
    return figure


def shrinkage() -> Figure:
    figure, (means, sparse) = panels("Posterior mean", "Sparse estimate")
    z = np.linspace(0, 8, 1601)
    cutoff = ebshrink.estimate([0], 1, prior=LAPLACE).posterior["z_star"][0]

    def with_gap(values: Array) -> Array:
        return np.where(np.diff(values, prepend=0) > 0.5, np.nan, values)

    for axes in (means, sparse):
        axes.plot(z, with_gap(z * (z > cutoff)), ":", color=INK, label="Hard threshold")
        axes.plot(z, np.maximum(z - cutoff, 0), "--", color=INK, lw=1, label="Soft threshold")
        axes.set(xlabel="Estimate z, with s = 1", xlim=(0, 8), ylim=(-0.15, 8))
    curves = [
        (means, "mean", LAPLACE, BLUE, "point_laplace, λ = 0.5"),
        (means, "mean", GAUSSIAN, GREEN, "point_normal, σ = 2.83"),
        (means, "mean", {"family": "horseshoe", "scale": 0.1}, ORANGE, "horseshoe, scale 0.1"),
        (means, "mean", {"family": "normal", "sigma": 0.8**0.5}, GREY, "normal, σ = 0.89"),
        (sparse, "sparse_estimate", LAPLACE | {"lambda": 0.05}, ORANGE, "point_laplace, λ = 0.05"),
        (sparse, "sparse_estimate", LAPLACE, BLUE, "point_laplace, λ = 0.5"),
        (sparse, "sparse_estimate", LAPLACE | {"lambda": 3}, PURPLE, "point_laplace, λ = 3"),
    ]
    for axes, output, prior, colour, label in curves:
        axes.plot(
            z, with_gap(ebshrink.estimate(z, 1, prior=prior).posterior[output]), color=colour, label=label
        )
    finish(means)
    finish(sparse)
    return figure


def penalties() -> Figure:
    figure, row = panels("Penalty of the posterior mean", "Penalty of the sparse estimate")
    u = np.linspace(-8, 8, 1600)
    for axes, estimator in zip(row, ("posterior_mean", "sparse"), strict=True):
        for prior, colour, label in (
            (LAPLACE, BLUE, "Bernoulli-Laplace"),
            (GAUSSIAN, GREEN, "Bernoulli-Gaussian"),
        ):
            axes.plot(u, getattr(ebshrink.penalty(prior, 1, u), estimator), color=colour, label=label)
        axes.plot(u, 0.5 * np.abs(u), "--", color=BLUE, lw=1, label="Lasso, λ|u|")
        axes.plot(u, u**2 / 16, "--", color=GREEN, lw=1, label="Ridge, u² / 2σ²")
        axes.plot(0, 0, "o", ms=5, color=INK, clip_on=False, zorder=3)
        axes.set(xlabel="u", ylabel="φ(u)", xlim=(-8, 8), ylim=(0, 7.5))
        finish(axes)
    return figure


def families() -> Figure:
    """Each family's squared error and wrong discoveries, under each truth."""
    error, wrong, found = np.zeros((3, len(COMPARED), len(TRUTHS)))
    rng = np.random.default_rng(0)
    for column, truth in enumerate(TRUTHS.values()):
        for _ in range(REPEATS):
            effects, s = truth(rng), rng.uniform(0.5, 1.5, ROWS)
            z = rng.normal(effects, s)
            for row, family in enumerate(COMPARED):
                posterior = ebshrink.estimate(z, s, prior=family, outputs=["mean", "s_value"]).posterior
                is_found = posterior["s_value"] <= 0.05
                error[row, column] += np.mean((posterior["mean"] - effects) ** 2) / np.mean(s**2) / REPEATS
                wrong[row, column] += (is_found & (posterior["mean"] * effects <= 0)).sum()
                found[row, column] += is_found.sum()

    figure = Figure(figsize=(11, 4.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    grids = [
        (left, "Squared error, where raw estimates have 100%", error, error / error.min(axis=0) - 1),
        (right, "Discoveries that are wrong", wrong / found, 3 * (wrong / found - 0.05)),
    ]
    for axes, title, values, excess in grids:
        axes.imshow(excess.clip(0, 1), cmap="Oranges", vmin=0, vmax=1.8, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            axes.text(
                column,
                row,
                f"{value:.0%}",
                ha="center",
                va="center",
                color=INK,
            )
        axes.set_title(title, loc="left", color=INK, fontweight="bold", pad=10)
        axes.set_xticks(range(len(TRUTHS)), TRUTHS)
        axes.set_yticks(range(len(COMPARED)), COMPARED)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)
    return figure


def overview() -> Figure:
    rng = np.random.default_rng(4)
    s = np.exp(rng.normal(0, 0.35, 3000))
    effects = rng.laplace(0, 1.8, 3000) * (rng.random(3000) < 0.2)
    return ebshrink.estimate(rng.normal(effects, s), s).plot()


def follow(guide: Path, folder: Path) -> tuple[str, dict[str, object]]:
    """Run a guide's Python and shell blocks in a folder, for all that they print and their variables."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    names: dict[str, object] = {}
    plt.switch_backend("agg")
    with chdir(folder), redirect_stdout(io.StringIO()) as printed:
        for kind, code in re.findall(r"```(python|sh)\n(.*?)```", guide.read_text(), re.DOTALL):
            if kind == "python":
                exec(code, names)
            else:
                done = subprocess.run(["sh", "-ec", code], env=environment, capture_output=True, text=True)
                if done.returncode:
                    raise RuntimeError(done.stderr)
                print(done.stdout, done.stderr, sep="")
    plt.close("all")
    return printed.getvalue(), names


DRAWINGS = {draw.__name__: draw for draw in (overview, densities, shrinkage, penalties, families)}


def save(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        picture = Path(folder) / f"{name}.png"
        if name in GUIDES:
            follow(GUIDES[name], picture.parent)
        else:
            DRAWINGS[name]().savefig(picture, dpi=100)
        # A palette makes the file about a third of the size.
        with Image.open(picture) as image:
            small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        small.save(FOLDER / picture.name, optimize=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*DRAWINGS, *GUIDES]:
        save(name)
