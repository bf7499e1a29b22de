"""Scorecards, decision trees and exact nearest neighbours that a person can check."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgerow._version import __version__ as __version__

# The first import of the package `drift` binds its name here, which would hide the function of
# that name. Importing it now and dropping the binding leaves the name to the function.
import_module("hedgerow.drift")
del globals()["drift"]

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
        LinearTreeRegressor,
        NeighborsTransformer,
        RuleClassifier,
        ScorecardClassifier,
        ScorecardRegressor,
        TreeClassifier,
        TreeRegressor,
        compare,
        drift,
        evaluate,
        load,
        stability,
        write_report,
    )
    from hedgerow.io.read import read_table
    from hedgerow.neighbors import NeighborIndex

__all__ = [
    "C45Classifier",
    "Codebook",
    "DataError",
    "HedgerowError",
    "ID3Classifier",
    "KNNClassifier",
    "KNNRegressor",
    "LinearTreeRegressor",
    "MismatchError",
    "MissingToolError",
    "ModelFileError",
    "NeighborIndex",
    "NeighborsTransformer",
    "Notice",
    "RuleClassifier",
    "ScorecardClassifier",
    "ScorecardRegressor",
    "TreeClassifier",
    "TreeRegressor",
    "compare",
    "drift",
    "evaluate",
    "load",
    "load_example",
    "read_table",
    "stability",
    "write_report",
]

_HOMES = {
    "Codebook": "codebook",
    "NeighborIndex": "neighbors",
    "load_example": "datasets",
    "read_table": "io.read",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, because scikit-learn and Numba take over a second to import."""
    if name not in __all__:
        raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")
    home = _HOMES.get(name, "errors" if name.endswith(("Error", "Notice")) else "estimators")
    globals()[name] = getattr(import_module(f"hedgerow.{home}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
