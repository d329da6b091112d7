"""The complexity measure (15), and a bound on the risk of kernel regression."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.utils import check_X_y

from ntkmkl.checks import check_probability
from ntkmkl.theory.spectrum import SLACK, spectrum


def complexity_measure(H: ArrayLike, y: ArrayLike) -> float:
    r"""Return (15), :math:`\sqrt{2\,y^\top H^{-1} y\,\operatorname{tr} H}\,/\,n`.

    It compares labellings and kernels, and ignores the scale of H. It is not by itself a bound:
    see :func:`generalisation_bound`.

    Parameters
    ----------
    H : array-like of shape (n, n)
        The kernel matrix. If it is singular, its pseudo-inverse is used.
    y : array-like of shape (n,)
        Labels. If no function of the kernel fits them, as when equal rows have different labels,
        that is a ``ValueError``.
    """
    norm, trace, n = _interpolant(H, y)
    return float(norm * np.sqrt(2 * trace) / n)


def generalisation_bound(H: ArrayLike, y: ArrayLike, delta: float = 0.05) -> float:
    r"""Bound the expected loss of the kernel regression (8), with probability :math:`1 - \delta`.

    .. math::
        \frac{2 B \sqrt{\operatorname{tr} H}}{n} + 3 \sqrt{\frac{\ln(2B(B+1)/\delta)}{2n}},
        \qquad B = \max\left(1, \left\lceil \sqrt{y^\top H^{-1} y} \right\rceil\right)

    The rows must be independent draws from one distribution, and the kernel chosen without them.
    The loss is any that lies in [0, 1], is 1-Lipschitz in the prediction and is zero at the label.
    For labels of -1 and 1, this also bounds the error rate. A value above 1 says nothing.

    Parameters
    ----------
    H : array-like of shape (n, n)
        The kernel matrix, singular or not. Rounding B up costs least if k(x, x) is about 1.
    y : array-like of shape (n,)
        Labels, as for :func:`complexity_measure`.
    delta : float, default=0.05
        The share of training sets on which the bound may fail.
    """
    check_probability("delta", delta)
    norm, trace, n = _interpolant(H, y)
    B = max(1.0, np.ceil(norm))
    confidence = np.log(2 * B) + np.log(B + 1) - np.log(delta)
    return float(2 * B * np.sqrt(trace) / n + 3 * np.sqrt(confidence / (2 * n)))


def _interpolant(H: ArrayLike, y: ArrayLike) -> tuple[float, float, int]:
    """Return the norm of the smallest function that fits y, the trace of H, and n."""
    matrix, labels = check_X_y(H, np.asarray(y, dtype=np.float64), dtype=np.float64)
    values, vectors = spectrum(matrix)
    parts = vectors.T @ labels
    null = values == 0
    if linalg.norm(parts[null]) > SLACK * linalg.norm(parts):  # SciPy's norm does not overflow.
        raise ValueError(
            "No function of this kernel fits y: H is singular, and y is outside its range. "
            "Look for equal rows with different labels, and for zero rows."
        )
    norm = linalg.norm(parts[~null] / np.sqrt(values[~null]))
    return float(norm), float(np.trace(matrix)), len(parts)
