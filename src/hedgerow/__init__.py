"""Decision trees and exact nearest neighbours that a person can check."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgerow._version import __version__ as __version__

if TYPE_CHECKING:
    from hedgerow.codebook import Codebook
    from hedgerow.datasets import load_example
    from hedgerow.errors import (
        DataError,
        HedgerowError,
        MismatchError,
        MissingToolError,
        ModelFileError,
        Notice,
    )
    from hedgerow.estimators import (
        C45Classifier,
        ID3Classifier,
        KNNClassifier,
        KNNRegressor,
        RuleClassifier,
        TreeClassifier,
        load,
    )
    from hedgerow.evaluation import evaluate
    from hedgerow.io.read import read_table
    from hedgerow.neighbors import NeighborIndex
    from hedgerow.report import write_report

__all__ = [
    "C45Classifier",
    "Codebook",
    "DataError",
    "HedgerowError",
    "ID3Classifier",
    "KNNClassifier",
    "KNNRegressor",
    "MismatchError",
    "MissingToolError",
    "ModelFileError",
    "NeighborIndex",
    "Notice",
    "RuleClassifier",
    "TreeClassifier",
    "evaluate",
    "load",
    "load_example",
    "read_table",
    "write_report",
]

# Names load on first use, because scikit-learn and Numba take over a second to import.
_HOMES = {
    "codebook": ("Codebook",),
    "datasets": ("load_example",),
    "errors": (
        "DataError",
        "HedgerowError",
        "MismatchError",
        "MissingToolError",
        "ModelFileError",
        "Notice",
    ),
    "estimators": (
        "C45Classifier",
        "ID3Classifier",
        "KNNClassifier",
        "KNNRegressor",
        "RuleClassifier",
        "TreeClassifier",
        "load",
    ),
    "evaluation": ("evaluate",),
    "neighbors": ("NeighborIndex",),
    "io.read": ("read_table",),
    "report": ("write_report",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"hedgerow.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
