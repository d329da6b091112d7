"""Warnings of fits that succeed and predict badly. They change no result."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Kernel, WhiteKernel
from sklearn.preprocessing import StandardScaler

from ntkmkl.checks import warn
from ntkmkl.kernels.base import NetworkKernel
from ntkmkl.kernels.mixture import Mixture
from ntkmkl.mkl.likelihood import evidence
from ntkmkl.solvers.examples import Examples

ROWS = 500  # on which the evidence is weighed
CHANCE, CLEAR = 6, 20  # evidence below the first may be luck, and above the second is not
SHARE = 1.1  # weights within this factor of an equal share count as equal
DROWNED = 2  # a column is lost beside one whose usual size is this many times its whole range


def warn_of_chance(kernels: Sequence[Kernel], examples: Examples, weights: pd.Series) -> None:
    """Warn if a kernel no better than chance has more than an equal share, and another is good."""

    @cache
    def support(i: int) -> float:
        K = Mixture([kernels[i]], [1.0])(examples.X[:ROWS])
        # A constant kernel may pass: it adds no noise, and only acts like a larger ridge.
        return evidence(K, examples.Y[:ROWS]) if np.ptp(K) > 1e-6 * K.max() else CHANCE

    idle = [i for i, d in enumerate(weights) if d > SHARE / len(weights) and support(i) < CHANCE]
    if idle and any(support(i) > CLEAR for i in range(len(kernels))):
        warn(
            f"Kernel {idle[0]}, {weights.index[idle[0]]}, fits the targets no better than chance, "
            f"yet has a weight of {weights.iloc[idle[0]]:.2f}, more than an equal share. Leave it "
            "out, or use weighting='marginal_likelihood'."
        )


def warn_of_scales(kernels: Sequence[Kernel], examples: Examples, names: list[Any]) -> None:
    """Warn if columns that rival the rest as predictors are drowned in each kernel with them."""
    X = examples.X
    low, middle, high = np.quantile(X[:ROWS], [0.1, 0.5, 0.9], axis=0)
    spread, extent = (high - low) / 2, np.ptp(X, axis=0)
    heard, louder = extent == 0, np.full(X.shape[1], -1)
    for kernel, columns in _parts(kernels, np.arange(X.shape[1])):
        unit = np.ravel(getattr(kernel, "length_scale", 1.0))
        if len(unit) not in (1, len(columns)):
            continue  # the kernel will refuse these columns itself
        # A network's kernel also feels a column's distance from zero, though less.
        size = np.maximum(spread, abs(middle) / 3) if isinstance(kernel, NetworkKernel) else spread
        size = size[columns] / unit
        heard[columns] |= DROWNED * extent[columns] / unit >= size.max()
        louder[columns] = columns[size.argmax()]
    lost = np.flatnonzero(~heard & (louder >= 0))
    if not len(lost):
        return
    Z, Y = StandardScaler().fit_transform(X[:ROWS]), examples.Y[:ROWS]
    groups = lost, np.flatnonzero(heard)
    missed, kept = (evidence(RBF(np.sqrt(len(group)))(Z[:, group]), Y) for group in groups)
    if missed > max(CLEAR, kept / 2):
        quiet, loud, labels = lost[0], louder[lost[0]], names or range(X.shape[1])
        warn(
            "The columns of X differ so much in scale that the kernels will miss some that predict "
            f"the targets. Column {labels[quiet]!r} has a range of {extent[quiet]:.3g}, and column "
            f"{labels[loud]!r} has values of {np.abs(X[:, loud]).max():.3g}. Standardise X first, "
            "as with make_pipeline(StandardScaler(), model)."
        )


def _parts(kernels: Sequence[Any], columns: NDArray) -> Iterator[tuple[Kernel, NDArray]]:
    """The kernels inside sums, products and wrappers, each with the columns that it is given."""
    for kernel in kernels:
        chosen = getattr(kernel, "columns", None)
        own = columns if chosen is None else columns[chosen]
        inner = [part for part in kernel.get_params(False).values() if isinstance(part, Kernel)]
        if inner:
            yield from _parts(inner, own)
        elif not isinstance(kernel, ConstantKernel | WhiteKernel):
            yield kernel, own
