"""Model files: a zip of one JSON header and some arrays. docs/model-files.md has the format.

A file is untrusted. Kernels check no bounds, so every index is checked here first.
"""

from dataclasses import asdict
from functools import singledispatch
from types import ModuleType
from typing import Any

from hedgerow._version import __version__
from hedgerow.core.decisions import Cutoff
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.model import Model
from hedgerow.errors import HedgerowError, ModelFileError
from hedgerow.io.atomic import PathLike
from hedgerow.neighbors.learners import AveragingNeighborsLearner, VotingNeighborsLearner
from hedgerow.rules.learn import RuleLearner
from hedgerow.scorecard.learners import NumberCardLearner, PointsCardLearner
from hedgerow.store import migrate, parameters, row_sketch, schema, score_summary, summary
from hedgerow.store.archive import open_archive, write_archive
from hedgerow.store.checks import field, items, require
from hedgerow.store.models import linear, neighbors, regression, rules, scorecard, tree
from hedgerow.tree.learners import C45Learner, ClassTreeLearner, ID3Learner
from hedgerow.tree.linear.learner import LinearTreeLearner
from hedgerow.tree.regressors import NumberTreeLearner

FORMAT = "hedgerow"
VERSION = 3
INDEX = "index.hedgerow"
"""The name of the file that lists the shards, in the folder of a sharded model."""

LEARNERS: dict[str, type[Learner]] = {
    learner.name: learner
    for learner in (
        ClassTreeLearner,
        NumberTreeLearner,
        LinearTreeLearner,
        C45Learner,
        ID3Learner,
        RuleLearner,
        PointsCardLearner,
        NumberCardLearner,
        VotingNeighborsLearner,
        AveragingNeighborsLearner,
    )
}
_KINDS: dict[str, ModuleType] = {
    "tree": tree,
    "regression_tree": regression,
    "linear_tree": linear,
    "rules": rules,
    "scorecard": scorecard,
    "neighbors": neighbors,
}
"""The module that has ``pack`` and ``unpack`` for each kind of model."""


def save(fitted: Fitted, path: PathLike) -> None:
    save_model(fitted.model, fitted, path)


@singledispatch
def save_model(model: Model, fitted: Fitted, path: PathLike) -> None:
    """Save a model as one file. A model that needs several files registers its own way."""
    write(fitted, path)


def write(fitted: Fitted, path: PathLike, shards: dict[str, Any] | None = None) -> None:
    """Write one model file. For the index of a sharded model, ``shards`` lists its files."""
    learner = fitted.learner
    details, arrays = _KINDS[learner.model_kind].pack(fitted.model)
    sketch, filters = row_sketch.pack(fitted.schema)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": learner.name,
        "parameters": {
            name: parameters.pack_parameter(name, getattr(learner, name))
            for name in learner.parameter_names()
        },
        "schema": schema.pack(fitted.schema),
        "row_sketch": sketch,
        "summary": summary.pack(fitted.schema),
        "kind": learner.model_kind,
        "model": details,
        "cutoff": fitted.model.cutoff and fitted.model.cutoff.probability,
        "shards": shards,
        "scorecard": fitted.scorecard and asdict(fitted.scorecard),
    }
    write_archive(path, header, arrays | filters)


def read(path: PathLike) -> tuple[Fitted, dict[str, Any] | None]:
    """Read and check one model file. Also returns the list of shards, if the file is an index."""
    try:
        with open_archive(path) as archive:
            header = archive.header()
            require(field(header, "format", str) == FORMAT, "it is not a hedgerow model")
            version = field(header, "version", int)
            if version > VERSION:
                raise ModelFileError(
                    f"it has format version {version}, which is newer than this release reads "
                    f"({VERSION}). Upgrade hedgerow"
                )
            require(version >= 1, "its version is unknown")
            if version == 1:
                migrate.from_format_1(header)
            if version <= 2:
                migrate.from_format_2(header)
            learner = _learner(header)
            columns = schema.unpack(field(header, "schema", dict))
            require(
                (learner.task == "classes") == bool(columns.classes),
                "its target does not fit its estimator",
            )
            require(learner.keeps_sparse or columns.columns, "it has no columns")
            columns = row_sketch.unpack(columns, items(header, "row_sketch", dict), archive)
            columns = summary.unpack(columns, header)
            model = _KINDS[learner.model_kind].unpack(
                columns, field(header, "model", dict), archive
            )
            if (cutoff := field(header, "cutoff", float, None)) is not None:
                positive = columns.positive
                require(positive is not None and 0 <= cutoff <= 1, "its cut-off is invalid")
                model = model.with_cutoff(Cutoff(positive or 0, cutoff))
            card = score_summary.unpack(field(header, "scorecard", dict, None))
            return Fitted(learner, model, card), field(header, "shards", dict, None)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot open the model {path}: {error}.") from None


def _learner(header: dict[str, Any]) -> Learner:
    name, given = field(header, "estimator", str), field(header, "parameters", dict)
    require(
        name in LEARNERS and LEARNERS[name].model_kind == field(header, "kind", str),
        f"it does not hold a {name!r}",
    )
    try:
        return LEARNERS[name](
            **{key: parameters.unpack_parameter(key, given[key]) for key in given}
        )
    except (TypeError, HedgerowError) as error:
        raise ModelFileError(f"it is inconsistent: {error}") from None
