"""A sharded neighbours model as a folder: an index, and a model file for each shard."""

import re
import secrets
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path

from hedgerow import store
from hedgerow.core.fitted import Fitted
from hedgerow.distributed.neighbors.sharded import ShardedNeighbors
from hedgerow.distributed.passes import compute, later, shared
from hedgerow.errors import HedgerowError, ModelFileError
from hedgerow.io.atomic import PathLike
from hedgerow.neighbors.model import Neighbors
from hedgerow.store import INDEX
from hedgerow.store.checks import field, items, require

_SHARD_NAME = re.compile(r"shard-[0-9a-f]{8}-\d+\.hedgerow")


@store.save_model.register
def _save_folder(model: ShardedNeighbors, fitted: Fitted, path: PathLike) -> None:
    """Save a sharded model as a folder, which the workers must see at the same path.

    New shards get new names, and the index is replaced last, so a failure leaves an earlier model
    whole.
    """
    folder = Path(path).absolute()
    holds_others = folder.is_dir() and not (folder / INDEX).exists() and any(folder.iterdir())
    if folder.is_file() or holds_others:
        raise HedgerowError(
            f"A model in shards is saved as a folder of its own, and {path} is something else."
        )
    folder.mkdir(exist_ok=True)
    token = secrets.token_hex(4)
    bare = replace(fitted, model=model.bare())
    names = [f"shard-{token}-{number}.hedgerow" for number in range(len(model.shards))]
    try:
        written = [
            later(_save_shard, shard, path=folder / name, fitted=bare)
            for shard, name in zip(model.held, names, strict=True)
        ]
        sizes = compute("Saving the shards", written, written)
        if not all((folder / name).exists() for name in names):
            raise HedgerowError(f"The workers do not share the folder {folder} with this machine.")
        index = replace(model.bare(), choices=replace(model.choices, k=1))
        shards = {"k": model.choices.k, "files": names, "rows": sizes}
        store.write(replace(fitted, model=index), folder / INDEX, shards)
    except BaseException:
        _remove_shards(folder, lambda name: name in names)
        raise
    _remove_shards(folder, lambda name: name not in names)


def _remove_shards(folder: Path, chosen: Callable[[str], bool]) -> None:
    for file in folder.iterdir():
        if _SHARD_NAME.fullmatch(file.name) and chosen(file.name):
            file.unlink(missing_ok=True)


def _save_shard(shard: Neighbors, path: Path, fitted: Fitted) -> int:
    # The positive class is settled after the shards are made.
    schema = replace(shard.schema, target=fitted.target)
    store.write(replace(fitted, model=replace(shard, schema=schema)), path)
    return shard.n_rows


def open_folder(path: PathLike) -> Fitted:
    """Open a sharded model from its folder. Workers read and check the shards on first use."""
    fitted, listing = store.read(Path(path, INDEX))
    index = fitted.model
    folder = Path(path).absolute()
    try:
        names = items(listing, "files", str)
        sizes = items(listing, "rows", int)
        k = field(listing, "k", int)
        is_listed = len(set(names)) == len(names) == len(sizes) > 0
        require(isinstance(index, Neighbors) and is_listed, "its list of shards is malformed")
        assert isinstance(index, Neighbors)
        k_fits = 1 <= k <= min(sum(sizes), len(index.choices.curve) or k)
        require(k_fits and sum(sizes) == index.schema.n_rows, "its shards do not hold its rows")
        for name in names:
            is_there = _SHARD_NAME.fullmatch(name) and (folder / name).is_file()
            require(is_there, f"the shard {name!r} is missing")
    except ModelFileError as error:
        raise ModelFileError(f"Cannot open the model {path}: {error}.") from None
    parts = {part.name: getattr(index, part.name) for part in fields(index) if part.init}
    model = replace(ShardedNeighbors(**parts), choices=replace(index.choices, k=k))
    bare = shared(model)
    shards = tuple(
        later(_load_shard, bare, path=folder / name, n_rows=size)
        for name, size in zip(names, sizes, strict=True)
    )
    return replace(fitted, model=replace(model, shards=shards))


def _load_shard(index: Neighbors, path: Path, n_rows: int) -> Neighbors:
    shard = store.read(path)[0].model
    if not (
        isinstance(shard, Neighbors)
        and shard.schema == index.schema
        and shard.n_rows == n_rows
        and shard.identifiers.keys() == index.identifiers.keys()
    ):
        raise ModelFileError(f"Cannot open the shard {path}: it belongs to another model.")
    choices = replace(index.choices, k=min(n_rows, index.choices.k))
    return replace(shard, class_weights=index.class_weights, choices=choices)
