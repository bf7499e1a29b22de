"""A hash of each row's bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._jit import Hashes, kernel, run
from hedgerow._threads import Team, slices

_HALF, _MIX = np.uint64(32), np.uint64(0x9E3779B97F4A7C15)


def words_of(rows: NDArray[Any]) -> NDArray[Any]:
    width = rows.shape[1] * rows.itemsize
    return rows.view(np.uint32 if width % 4 == 0 else np.uint8)


def hash_rows(rows: NDArray[Any], team: Team) -> Hashes:
    words, hashes = words_of(rows), np.empty(len(rows), np.uint64)
    keys = np.random.default_rng(0).integers(0, 2**64, words.shape[1], np.uint64) | np.uint64(1)
    team.map(
        lambda part: run(_hash, words[part], keys, hashes[part]),
        slices(len(rows), 1 + 2**21 // (len(keys) + 1)),
    )
    return hashes


@kernel
def _hash(words: NDArray[Any], keys: Hashes, hashes: Hashes) -> None:
    for row in range(len(words)):
        mixed = np.uint64(0)
        for column in range(len(keys)):
            mixed += np.uint64(words[row, column]) * keys[column]
        mixed = (mixed ^ mixed >> _HALF) * _MIX
        hashes[row] = mixed ^ mixed >> _HALF
