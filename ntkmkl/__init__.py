"""Neural tangent kernels and multiple kernel learning for scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Names are imported on first use, so that `ntkmkl --help` need not wait for scikit-learn.
_HOMES = {
    "NTK": "kernels.infinite",
    "NNGP": "kernels.infinite",
    "NetworkNTK": "kernels.architecture",
    "NetworkNNGP": "kernels.architecture",
    "EmpiricalNTK": "kernels.empirical",
    "TorchNTK": "kernels.pytorch",
    "OnColumns": "kernels.views",
    "Precomputed": "kernels.views",
    "alignment": "mkl.scores",
    "principal_eigenvalue_proportion": "mkl.scores",
    "NTKMKLClassifier": "mkl.estimators",
    "NTKMKLRegressor": "mkl.estimators",
    "AutoNTKClassifier": "auto.estimators",
    "AutoNTKRegressor": "auto.estimators",
    "load_dataset": "experiments.datasets",
    "read_table": "tables.reader",
}

if TYPE_CHECKING:
    from ntkmkl.auto.estimators import AutoNTKClassifier as AutoNTKClassifier
    from ntkmkl.auto.estimators import AutoNTKRegressor as AutoNTKRegressor
    from ntkmkl.experiments.datasets import load_dataset as load_dataset
    from ntkmkl.kernels.architecture import NetworkNNGP as NetworkNNGP
    from ntkmkl.kernels.architecture import NetworkNTK as NetworkNTK
    from ntkmkl.kernels.empirical import EmpiricalNTK as EmpiricalNTK
    from ntkmkl.kernels.infinite import NNGP as NNGP
    from ntkmkl.kernels.infinite import NTK as NTK
    from ntkmkl.kernels.pytorch import TorchNTK as TorchNTK
    from ntkmkl.kernels.views import OnColumns as OnColumns
    from ntkmkl.kernels.views import Precomputed as Precomputed
    from ntkmkl.mkl.estimators import NTKMKLClassifier as NTKMKLClassifier
    from ntkmkl.mkl.estimators import NTKMKLRegressor as NTKMKLRegressor
    from ntkmkl.mkl.scores import alignment as alignment
    from ntkmkl.mkl.scores import principal_eigenvalue_proportion as principal_eigenvalue_proportion
    from ntkmkl.tables.reader import read_table as read_table
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'ntkmkl' has no attribute {name!r}")
        return getattr(import_module(f"ntkmkl.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
