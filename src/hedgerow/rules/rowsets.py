"""Sets of training rows as bits, so that a rule is tried on 64 rows at a time."""

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Flags, Floats
from hedgerow.schema import Schema
from hedgerow.tree import Condition
from hedgerow.tree.grow.workspace import Samples

Bits = NDArray[np.uint64]

_REMEMBERED_BYTES = 256 << 20


class RowSets:
    """Rows are ordered by class, and each class starts at a new word."""

    def __init__(self, schema: Schema, samples: Samples) -> None:
        sizes = np.bincount(samples.labels, minlength=samples.n_classes)
        words = sizes // 64 + 1
        self._starts = np.cumsum(words) - words
        order = np.argsort(samples.labels, kind="stable")
        positions = np.arange(len(order)) + np.repeat(
            64 * self._starts - (np.cumsum(sizes) - sizes), sizes
        )
        self._values = np.full((len(samples.values), 64 * words.sum()), np.nan)
        self._values[:, positions] = samples.values[:, order]
        self._weights = np.zeros(64 * words.sum())
        self._weights[positions] = samples.weights[order]
        self._lines, self._known = schema.feature_index, dict[Condition, Bits]()
        self._word_labels = np.repeat(np.arange(samples.n_classes), words)
        self.everything = self._pack(self._weights > 0)
        # Where a class's rows all weigh the same, counting bits is enough.
        self._class_weights = self._weights[64 * self._starts]
        self._even = bool((self._class_weights[samples.labels] == samples.weights).all())

    @staticmethod
    def _pack(flags: Flags) -> Bits:
        return np.packbits(flags).view(np.uint64)

    def meeting(self, condition: Condition) -> Bits:
        if condition not in self._known:
            if len(self._known) * self.everything.nbytes > _REMEMBERED_BYTES:
                self._known.clear()
            self._known[condition] = (
                self._pack(condition.holds(self._values[self._lines[condition.column]]))
                & self.everything
            )
        return self._known[condition]

    def of_class(self, label: int) -> Bits:
        return np.where(self._word_labels == label, self.everything, np.uint64(0))

    def counts(self, sets: Bits) -> Floats:
        """The weight of each class in a set, or in each of several."""
        if self._even:
            return (
                np.add.reduceat(np.bitwise_count(sets), self._starts, axis=-1, dtype=np.int64)
                * self._class_weights
            )
        flags = np.unpackbits(sets.view(np.uint8), axis=-1)
        return np.add.reduceat(flags * self._weights, 64 * self._starts, axis=-1)
