"""A sharded neighbours model as a folder: an index, and a model file for each shard."""

import re
import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hedgerow import store
from hedgerow.distributed.neighbors.sharded import ShardedNeighbors
from hedgerow.distributed.passes import compute, later, shared
from hedgerow.errors import HedgerowError, ModelFileError
from hedgerow.io.atomic import PathLike
from hedgerow.neighbors.model import Neighbors
from hedgerow.store import INDEX
from hedgerow.store.checks import field, items, require

_SHARD_NAME = re.compile(r"shard-[0-9a-f]{8}-\d+\.hedgerow")


def save_folder(path: PathLike, saved: store.Saved) -> None:
    """The workers write the shards, so they must see the folder at the same path.

    New shards get new names, and the index is replaced last: a failure leaves an earlier model
    whole.
    """
    model, folder = saved.model, Path(path).absolute()
    assert isinstance(model, ShardedNeighbors)
    if folder.is_file() or (
        folder.is_dir() and not (folder / INDEX).exists() and any(folder.iterdir())
    ):
        raise HedgerowError(
            f"A model in shards is saved as a folder of its own, and {path} is something else."
        )
    folder.mkdir(exist_ok=True)
    mark, bare = secrets.token_hex(4), replace(saved, model=model.bare())
    names = [f"shard-{mark}-{number}.hedgerow" for number in range(len(model.shards))]
    try:
        written = [
            later(_save_shard, shard, path=folder / name, saved=bare)
            for shard, name in zip(model.held, names, strict=True)
        ]
        sizes = compute("Saving the shards", written, written)
        if not all((folder / name).exists() for name in names):
            raise HedgerowError(f"The workers do not share the folder {folder} with this machine.")
        index = replace(model.bare(), choices=replace(model.choices, k=1))
        store.save(
            folder / INDEX,
            replace(
                saved, model=index, shards={"k": model.choices.k, "files": names, "rows": sizes}
            ),
        )
    except BaseException:
        _remove_shards(folder, lambda name: name in names)
        raise
    _remove_shards(folder, lambda name: name not in names)


def _remove_shards(folder: Path, chosen: Callable[[str], bool]) -> None:
    for file in folder.iterdir():
        if _SHARD_NAME.fullmatch(file.name) and chosen(file.name):
            file.unlink(missing_ok=True)


def _save_shard(shard: Neighbors, path: Path, saved: store.Saved) -> int:
    store.save(path, replace(saved, model=shard))
    return shard.n_rows


def open_folder(path: PathLike, saved: store.Saved) -> ShardedNeighbors:
    """``saved`` is the folder's index. Workers read and check the shards on first use."""
    index, folder = saved.model, Path(path).absolute()
    try:
        names = items(saved.shards, "files", str)
        sizes = items(saved.shards, "rows", int)
        k = field(saved.shards, "k", int)
        require(
            isinstance(index, Neighbors) and len(set(names)) == len(names) == len(sizes) > 0,
            "its list of shards is malformed",
        )
        assert isinstance(index, Neighbors)
        require(
            1 <= k <= min(sum(sizes), len(index.choices.curve) or k)
            and sum(sizes) == index.schema.n_rows,
            "its shards do not hold its rows",
        )
        for name in names:
            require(
                _SHARD_NAME.fullmatch(name) and (folder / name).is_file(),
                f"the shard {name!r} is missing",
            )
    except ModelFileError as error:
        raise ModelFileError(f"Cannot open the model {path}: {error}.") from None
    fields = {name: value for name, value in vars(index).items() if name != "_votings"}
    fields["choices"] = replace(index.choices, k=k)
    model = ShardedNeighbors(**fields)
    bare = shared(model)
    return replace(
        model,
        shards=tuple(
            later(_load_shard, bare, path=folder / name, n_rows=size)
            for name, size in zip(names, sizes, strict=True)
        ),
    )


def _load_shard(index: Neighbors, path: Path, n_rows: int) -> Neighbors:
    shard = store.load(path).model
    if not (
        isinstance(shard, Neighbors)
        and shard.schema == index.schema
        and shard.n_rows == n_rows
        and shard.identifiers.keys() == index.identifiers.keys()
    ):
        raise ModelFileError(f"Cannot open the shard {path}: it belongs to another model.")
    return replace(
        shard,
        class_weights=index.class_weights,
        choices=replace(index.choices, k=min(n_rows, index.choices.k)),
    )
