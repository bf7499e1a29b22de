"""The points that may be among a query's nearest, noted without unpredictable branches.

Offering points to a list in the order that a search meets them spends most of its time on such
branches. So a search notes their powers here, and offers only the few that are left, in order.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints, inline
from hedgerow.neighbors.search.metric import most_power, root

_ROOM, _LARGEST_K = 160, 64


class Shortlist(NamedTuple):
    places: Ints
    powers: Floats
    keys: Ints
    """The powers' bits, which order as the powers do."""
    least: Floats
    """The ``k`` least powers so far, rising."""
    ordered: Ints


def empty() -> Shortlist:
    places, ordered = np.empty((2, _ROOM), np.int64)
    powers = np.empty(_ROOM)
    return Shortlist(places, powers, powers.view(np.int64), np.empty(_LARGEST_K), ordered)


@inline
def crowded(found: Shortlist, size: int) -> bool:
    return size > len(found.places)


@inline
def add_within(found: Shortlist, size: int, powers: Floats, first_place: int, limit: float) -> int:
    """Note the neighbouring points whose powers are within the limit. Gives the new size."""
    for place in range(len(powers)):
        found.places[np.uint64(size)] = first_place + place
        found.powers[np.uint64(size)] = powers[place]
        size += int(powers[place] <= limit)
    return size


@inline
def tightened(found: Shortlist, start: int, stop: int, k: int, p: float) -> float:
    """The limit once these new notes are counted. A large ``k`` gets its limit from its list."""
    if k > len(found.least):
        return np.inf
    least = found.least[:k]
    for power in found.powers[start:stop]:
        for place in range(len(least)):
            held = least[place]
            least[place] = power if power < held else held
            power = held if held > power else power
    return most_power(root(least[k - 1], p), p)


@inline
def in_order(found: Shortlist, size: int, limit: float) -> int:
    """Put the places still within the limit in ``ordered``, nearest first. Gives their number."""
    n_kept = 0
    for note in range(size):
        power = found.powers[note]
        found.places[np.uint64(n_kept)], found.powers[np.uint64(n_kept)] = found.places[note], power
        n_kept += int(power <= limit)
    keys = found.keys
    for note in range(n_kept):
        keys[note] = keys[note] & ~0xFF | note  # now no two are equal
    for note in range(n_kept):
        rank = 0
        for other in range(n_kept):
            rank += int(keys[other] < keys[note])
        found.ordered[np.uint64(rank)] = found.places[note]
    return n_kept
