"""Probabilities from class scores, by a temperature, so that the most probable class stays put.

scikit-learn's sigmoid and isotonic calibrators can change the predicted class, and its
cross-validated wrapper refuses a class with fewer rows than folds.
"""

import numpy as np
from scipy import optimize, special

from ntkmkl.arrays import Array
from ntkmkl.solvers.examples import Examples


def probabilities(scores: Array, sharpness: Array) -> Array:
    """softmax(β·scores), where β is the `sharpness` of the class with the highest score."""
    return special.softmax(sharpness[scores.argmax(axis=1), None] * scores, axis=1)


def fit_sharpness(scores: Array, examples: Examples) -> Array:
    """The β of each class that best explains held-out `scores` (n, c) of these examples.

    log β = shared + own, with Gaussian priors: a wide one on the shared part, which keeps it finite
    when no row is misclassified, and a narrow one that lets a rare class borrow from the others.
    """
    classes, winner = scores.shape[1], scores.argmax(axis=1)
    weight = examples.weight * len(examples) / (examples.weight.sum() or 1.0)
    prior, precision = np.r_[1.0, np.zeros(classes)], np.r_[1 / 4, np.full(classes, 4.0)]

    def loss(theta: Array) -> tuple[float, Array]:
        logits = np.exp(theta[0] + theta[1:])[winner, None] * scores
        log_p = special.log_softmax(logits, axis=1)
        slope = weight * np.sum((np.exp(log_p) - examples.Y) * logits, axis=1)
        own = np.bincount(winner, slope, minlength=classes)
        value = precision @ (theta - prior) ** 2 / 2 - weight @ np.sum(examples.Y * log_p, axis=1)
        return value, np.r_[own.sum(), own] + precision * (theta - prior)

    theta = optimize.minimize(loss, prior, jac=True, bounds=[(-8, 8)] * len(prior)).x
    return np.exp(theta[0] + theta[1:])
