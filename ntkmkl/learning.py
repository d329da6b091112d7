"""All that is needed to load the pickles of release 0.1.0. Nothing else imports this file.

They name classes and functions of modules under `ntkmkl.learning`, which are gone. This file has
that name, and answers for each of them. A stand-in becomes today's class as it gets its state.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from ntkmkl.arrays import Array
from ntkmkl.auto import estimators, repeats
from ntkmkl.auto.encodings import Standard
from ntkmkl.auto.estimators import AutoNTKClassifier
from ntkmkl.auto.outputs import Logarithm, half_width
from ntkmkl.auto.views import View, ViewKernel
from ntkmkl.mkl.estimators import NTKMKLClassifier, NTKMKLRegressor
from ntkmkl.solvers.calibration import probabilities
from ntkmkl.solvers.examples import Examples as Rows
from ntkmkl.solvers.problem import Expansion
from ntkmkl.solvers.svm import OneVersusOne
from ntkmkl.tables.columns import Column
from ntkmkl.tables.schema import Schema

# These have only moved.
__all__ = ["AutoNTKClassifier", "NTKMKLClassifier", "NTKMKLRegressor"]
__all__ += ["Expansion", "OneVersusOne", "Rows", "Standard", "View", "ViewKernel"]

for _module in "auto", "encodings", "mkl", "repeats", "rows", "solvers", "table", "views":
    sys.modules[f"{__name__}.{_module}"] = sys.modules[__name__]


def _become(old: Any, cls: type, state: dict[str, Any]) -> None:
    vars(old).update(state)
    old.__class__ = cls


class Recall:
    def __setstate__(self, state: dict[str, Any]) -> None:
        state["seen"] = state.pop("rows")
        _become(self, repeats.Recall, state)


class Steps(Standard):
    """The encoding of the views "steps" and "deep steps": a ramp between each two quantiles."""

    _gap = 1.0
    column: np.ndarray
    start: Array
    length: Array

    def _numbers(self, X: Array) -> Array:
        ramps = np.clip((X[:, self.column] - self.start) / self.length, 0, 1)
        return ramps / np.sqrt(np.bincount(self.column)[self.column])


class AutoNTKRegressor:
    def __setstate__(self, state: dict[str, Any]) -> None:
        state["_model"] = SameWidth(state["_model"], *state.pop("_errors"))
        _become(self, estimators.AutoNTKRegressor, {})
        self.__setstate__(state)


@dataclass(frozen=True)
class SameWidth:
    """A regressor's model, whose intervals have one width at all new inputs."""

    model: repeats.Recall
    errors: Array
    weight: Array

    def __call__(self, X: Array) -> Array:
        return self.model(X)

    def interval(self, X: Array, coverage: float) -> Array:
        new, seen = (
            [half_width(errors, held.weight, coverage) for errors in held.errors.T]
            for held in (self, self.model)
        )
        half = np.where(self.model.find(X)[:, None] < 0, new, np.minimum(new, seen))
        return self(X)[..., None] + half[..., None] * [-1, 1]


class Table:
    """Its `readers` were the functions below, or partials of them with the known values."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        state["columns"] = [read() for read in state.pop("readers")]
        _become(self, Schema, state)


def _reader(kind: str) -> Any:
    return lambda known=None: Column(kind, known, "." if kind == "number" else None)


_numbers, _seconds, _calendar = map(_reader, ["number", "duration", "date"])
_codes, _ranks, _words = map(_reader, ["category", "ordered", "text"])


# AutoNTKClassifier's model was made of partials of these two.
def _calibrated(model: Expansion, sharpness: Array, X: Array) -> Array:
    return probabilities(model(X), sharpness)


def _logarithm(model: repeats.Recall, X: Array) -> Array:
    return Logarithm(model)(X)
