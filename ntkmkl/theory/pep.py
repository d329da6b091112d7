"""Risk bounds from the split of a kernel's spectrum into t principal eigenvalues and a tail.

Throughout, n counts rows, the functions have norm at most Δ (``radius``), and the eigenvalues
λ_1 ≥ λ_2 ≥ ... are those of the Gram matrix divided by n, unless a docstring says otherwise.
The tail is τ = Σ_{j>t} λ_j, which is (1 − β̂) Σ_j λ_j for the principal eigenvalue proportion β̂.
"""

from math import inf, log, sqrt

from ntkmkl.checks import check_probability


def published_pep_bound(
    empirical_risk: float,
    pep: float,
    *,
    n: int,
    t: int,
    radius: float = 1.0,
    kappa: float = 1.0,
    lipschitz: float = 1.0,
    max_loss: float = 1.0,
    k: float = 2.0,
    delta: float = 0.05,
) -> float:
    """The published bound of Theorem 1, which is **not valid in general**.

    It is here to be studied: the true risk can exceed it on every sample. For a guarantee use
    `lipschitz_loss_bound`. The statement is Corollary 2 of Liu et al. (AAAI 2017), on which
    Theorem 1 of Wang, Xu and Liu (2021) rests::

        k/(k−1) R̂ + c3 k (1 − β̂)/n + c4 k/n
        c3 = 40 Δ² L² κ,    c4 = (14 + 2M) ln(1/δ) + 40 k L² t

    Parameters
    ----------
    empirical_risk : float
        The mean loss R̂ on the sample.
    pep : float
        β̂, in [0, 1]. For a mixture, the weighted mean Σ_i d_i β̂(K_i, t).
    n : int
        The number of rows.
    t : int
        The number of principal eigenvalues.
    radius : float
        Δ, the largest norm of a function.
    kappa : float
        κ, the largest value of K(x, x).
    lipschitz : float
        L, the loss's Lipschitz constant.
    max_loss : float
        M. The loss has values in [0, M].
    k : float
        Any number above 1. A larger one weighs R̂ less, and the other terms more.
    delta : float
        δ, the claimed probability of failure.
    """
    _check_sizes(n, t, empirical_risk=empirical_risk, radius=radius, kappa=kappa)
    _check_loss(lipschitz, max_loss, k, delta)
    if not 0 <= pep <= 1:
        raise ValueError(f"pep must lie in [0, 1], got {pep}")
    c3 = 40 * radius**2 * lipschitz**2 * kappa
    c4 = (14 + 2 * max_loss) * log(1 / delta) + 40 * k * lipschitz**2 * t
    return k / (k - 1) * empirical_risk + c3 * k * (1 - pep) / n + c4 * k / n


def local_rademacher_bound(r: float, tail: float, *, n: int, t: int, radius: float = 1.0) -> float:
    """The local Rademacher lemma: ψ(r) = sqrt(r t/n) + Δ sqrt(τ/n).

    It bounds the Rademacher average, on the sample, of the functions of norm at most Δ whose
    mean square on the sample is at most r.

    Parameters
    ----------
    r : float
        The largest mean square.
    tail : float
        τ, from the sample's eigenvalues.
    n : int
        The number of rows.
    t : int
        The number of principal eigenvalues.
    radius : float
        Δ, the largest norm of a function.
    """
    _check_sizes(n, t, r=r, tail=tail, radius=radius)
    return sqrt(r * t / n) + radius * sqrt(tail / n)


def local_rademacher_fixed_point(tail: float, *, n: int, t: int, radius: float = 1.0) -> float:
    """The bound t/n + 2Δ sqrt(τ/n) on the fixed point r* = ψ(r*) of the local Rademacher lemma.

    It is at most twice r*. The arguments are those of :func:`local_rademacher_bound`.
    """
    _check_sizes(n, t, tail=tail, radius=radius)
    return t / n + 2 * radius * sqrt(tail / n)


def kernel_ridge_bound(
    tail: float, *, n: int, t: int, noise_std: float, radius: float = 1.0
) -> float:
    """The kernel ridge bound, for a fixed design: s² t/n + (sΔ/2) sqrt(τ/n).

    It bounds the expected mean squared distance, at the n inputs, between the true function and
    the minimiser of (mean squared error) + μ‖f‖² at μ = (s/Δ) sqrt(τ/n). The kernel and t must
    be chosen without the labels. The other arguments are those of :func:`local_rademacher_bound`.

    Parameters
    ----------
    noise_std : float
        The noise is independent, with mean zero and standard deviation at most s.
    radius : float
        The true function has norm at most Δ.
    """
    _check_sizes(n, t, tail=tail, noise_std=noise_std, radius=radius)
    return noise_std**2 * t / n + noise_std * radius / 2 * sqrt(tail / n)


def lipschitz_loss_bound(
    empirical_risk: float,
    tail: float,
    next_eigenvalue: float,
    *,
    n: int,
    t: int,
    radius: float = 1.0,
    kappa: float = 1.0,
    lipschitz: float = 1.0,
    max_loss: float = 1.0,
    k: float = 2.0,
    delta: float = 0.05,
) -> float:
    """The Lipschitz-loss bound on the risk of every function of norm at most Δ.

    It holds with probability 1 − δ, for a kernel, Δ and t fixed before the sample is drawn::

        k/(k−1) [R̂ + LΔ (4 sqrt(τ/n) + 2 sqrt(2 λ_{t+1} q/n) + 2 sqrt(κ)/n) + (3 + k/2) M q/n]
        q = t ln(2n + 1) + ln(2/δ)

    The other arguments are those of :func:`published_pep_bound`. L and M must hold for every real
    prediction.

    Parameters
    ----------
    tail : float
        τ of the **population**, or an upper bound on it. A sample's tail is too small on
        average, and gives no guarantee.
    next_eigenvalue : float
        λ_{t+1} of the population, or an upper bound on it.
    """
    _check_sizes(n, t, empirical_risk=empirical_risk, radius=radius, kappa=kappa)
    _check_non_negative(tail=tail, next_eigenvalue=next_eigenvalue)
    _check_loss(lipschitz, max_loss, k, delta)
    q = t * log(2 * n + 1) + log(2 / delta)
    remainder = 4 * sqrt(tail / n) + 2 * sqrt(2 * next_eigenvalue * q / n) + 2 * sqrt(kappa) / n
    head = (3 + k / 2) * max_loss * q / n
    return k / (k - 1) * (empirical_risk + lipschitz * radius * remainder + head)


def _check_non_negative(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < inf:
            raise ValueError(f"{name} must be finite and not negative, got {value}")


def _check_sizes(n: int, t: int, **others: float) -> None:
    for name, value, least in [("n", n, 1), ("t", t, 0)]:
        if not (least <= value < inf and value == int(value)):
            raise ValueError(f"{name} must be a whole number, at least {least}, got {value}")
    _check_non_negative(**others)


def _check_loss(lipschitz: float, max_loss: float, k: float, delta: float) -> None:
    _check_non_negative(lipschitz=lipschitz, max_loss=max_loss)
    if not 1 < k < inf:
        raise ValueError(f"k must be finite and greater than 1, got {k}")
    check_probability("delta", delta)
