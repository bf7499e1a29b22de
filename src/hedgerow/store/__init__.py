"""Model files: a zip of one JSON header and some arrays. docs/model-files.md has the format.

A file is untrusted. Kernels check no bounds, so every index is checked here first.
"""

from dataclasses import asdict, dataclass
from typing import Any

from hedgerow._version import __version__
from hedgerow.errors import ModelFileError
from hedgerow.io.atomic import PathLike
from hedgerow.neighbors.model import Neighbors
from hedgerow.rules import RuleList
from hedgerow.store import migrate, neighbors, parameters, row_sketch, rules, schema, tree
from hedgerow.store.archive import open_archive, write_archive
from hedgerow.store.checks import field, items, require
from hedgerow.tasks.scorecard import Scorecard
from hedgerow.tree import Tree

FORMAT = "hedgerow"
VERSION = 2
INDEX = "index.hedgerow"
"""The file in a folder of shards that lists them."""

Model = Tree | RuleList | Neighbors

_KINDS: dict[str, tuple[type, Any]] = {
    "tree": (Tree, tree),
    "rules": (RuleList, rules),
    "neighbors": (Neighbors, neighbors),
}


@dataclass(frozen=True)
class Saved:
    estimator: str
    parameters: dict[str, Any]
    model: Model
    scorecard: Scorecard | None
    shards: dict[str, Any] | None = None
    """For the index of a model in shards: its k, and the files that hold its rows."""


def save(path: PathLike, saved: Saved) -> None:
    kind = next(kind for kind, (cls, _) in _KINDS.items() if isinstance(saved.model, cls))
    details, arrays = _KINDS[kind][1].pack(saved.model)
    sketch, filters = row_sketch.pack(saved.model.schema)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": saved.estimator,
        "parameters": {name: parameters.pack(value) for name, value in saved.parameters.items()},
        "schema": schema.pack(saved.model.schema),
        "row_sketch": sketch,
        "kind": kind,
        "model": details,
        "shards": saved.shards,
        "scorecard": saved.scorecard and asdict(saved.scorecard),
    }
    write_archive(path, header, arrays | filters)


def load(path: PathLike) -> Saved:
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
            require(
                version >= 1 and field(header, "kind", str) in _KINDS,
                "its version or kind is unknown",
            )
            if version == 1:
                migrate.from_format_1(header)
            columns = schema.unpack(field(header, "schema", dict))
            columns = row_sketch.unpack(columns, items(header, "row_sketch", dict), archive)
            model = _KINDS[header["kind"]][1].unpack(columns, field(header, "model", dict), archive)
            given = {
                name: parameters.unpack(value)
                for name, value in field(header, "parameters", dict).items()
            }
            return Saved(
                field(header, "estimator", str),
                given,
                model,
                _scorecard(field(header, "scorecard", dict, None)),
                field(header, "shards", dict, None),
            )
    except ModelFileError as error:
        raise ModelFileError(f"Cannot open the model {path}: {error}.") from None


def _scorecard(record: dict[str, Any] | None) -> Scorecard | None:
    if record is None:
        return None
    figures, classes = (
        tuple(map(tuple, items(record, name, list))) for name in ("figures", "classes")
    )
    card = Scorecard(field(record, "heading", str), figures, field(record, "verdict", str), classes)
    cells = [card.heading, card.verdict, *(cell for row in figures + classes for cell in row)]
    even = set(map(len, figures)) == {2} and len(set(map(len, classes))) <= 1 and all(classes)
    require(
        even and all(isinstance(cell, str) and cell.isprintable() for cell in cells),
        "the scorecard is malformed",
    )
    return card
