"""The passes over a node's rows that a regression needs: Gram matrices, predictions, leverages.

A *design* is the table that a regression sees: first the constant 1, then the *inputs*, and last
the target. Its *Gram matrix* holds the weighted sum of the products of each pair of those, so the
matrices of groups of rows add up. A design is never stored: each pass builds it a block of rows at
a time. All sums run in the order of the rows, so unlike BLAS's they are the same on every CPU.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, helper, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.tree.linear.columns import NUMERIC, DesignColumns
from hedgerow.tree.linear.tiles import TILE, add_to_tile

Groups = NDArray[np.uint8]
"""Each row's group under each of several groupings, of shape (n_groupings, n_rows)."""

ONE_THREAD = ThreadPool(1)
_BLOCK = 504
"""A block has this many rows, so that it stays in the cache. With a power of two, its columns would
evict each other."""
_STEPS_AT_ONCE = 500_000_000
"""A kernel returns after about this many products, so that Ctrl-C is heard."""


class Design(NamedTuple):
    """The inputs of a regression. Each is a sum of standardised columns, times their factors."""

    columns: DesignColumns
    which: Ints
    """The columns that are used."""
    positions: Ints
    """For each of those, the input that it is part of. The first input is 1."""
    factors: Floats
    size: int
    """The number of inputs, plus 2 for the constant and the target."""

    @classmethod
    def of(cls, columns: DesignColumns, which: Ints) -> Self:
        """The design in which each of these columns is an input."""
        size = len(which) + 2
        return cls(columns, which, np.arange(1, size - 1), np.ones(size - 2), size)

    def predict(self, values: Floats, coefficients: Floats) -> Floats:
        """Sum the constant and the inputs of each row, each times its coefficient."""
        predictions = np.empty(values.shape[1])
        jit.expect(len(predictions) * self.size)
        run(_predict, self, values, coefficients, predictions)
        return predictions

    def gram(self, values: Floats, target: Floats, weights: Floats) -> Floats:
        """Compute the Gram matrix of all the rows. Only its lower triangle is right."""
        one_group = np.zeros((1, len(target)), np.uint8)
        padded = self.grams(values, target, weights, one_group, 1, ONE_THREAD)
        return padded[0, 0, : self.size, : self.size].copy()

    def grams(
        self,
        values: Floats,
        target: Floats,
        weights: Floats,
        groups: Groups,
        n_groups: int,
        pool: ThreadPool,
    ) -> Floats:
        """Compute the Gram matrix of each group of each grouping, padded to whole tiles."""
        width = -(-self.size // TILE) * TILE
        grams = np.zeros((len(groups), n_groups, width, width))
        jit.expect(groups.size * width * 3)

        def add_up(part: slice) -> None:
            scratch = _Scratch(
                np.empty((self.size, _BLOCK)),
                np.zeros((_BLOCK, width)),
                np.empty((n_groups, _BLOCK), np.int64),
                np.empty(n_groups, np.int64),
            )
            arrays = values, target, weights, groups[part], scratch, grams[part]
            for rows in slices(len(target), 1 + _STEPS_AT_ONCE // (len(groups) * width**2)):
                pool.check()
                run(_add_products, self, *arrays, rows.start, rows.stop)

        pool.map(add_up, slices(len(groups), -(-len(groups) // pool.size)))
        return grams

    def leverages(self, values: Floats, swept: Floats) -> Floats:
        """Compute the diagonal of the hat matrix, per unit of each row's weight."""
        out, block = np.zeros(values.shape[1]), np.empty((self.size, _BLOCK))
        jit.expect(len(out) * self.size**2 / 2)
        for rows in slices(len(out), 1 + _STEPS_AT_ONCE // self.size**2):
            run(_add_leverages, self, values, swept, block, out, rows.start, rows.stop)
        return out


class _Scratch(NamedTuple):
    by_input: Floats
    """A block of the design, of shape (size, n_rows)."""
    by_row: Floats
    """The same block, transposed and padded to whole tiles."""
    members: Ints
    """For each group, its rows in the block."""
    n_members: Ints


@kernel
def _predict(design: Design, values: Floats, coefficients: Floats, out: Floats) -> None:
    for first in range(0, len(out), _BLOCK):
        part = out[first : first + _BLOCK]
        for row in range(len(part)):
            part[row] = coefficients[0]
        for i in range(len(design.which)):
            factor = design.factors[i] * coefficients[design.positions[i]]
            _add_column(design.columns, design.which[i], factor, values, first, part)


@kernel
def _add_products(
    design: Design,
    values: Floats,
    target: Floats,
    weights: Floats,
    groups: Groups,
    scratch: _Scratch,
    grams: Floats,
    start: int,
    stop: int,
) -> None:
    by_input, by_row, members, n_members = scratch
    for first in range(start, stop, _BLOCK):
        n_rows = min(_BLOCK, stop - first)
        _fill_block(design, values, first, n_rows, by_input)
        for row in range(n_rows):
            for i in range(len(by_input) - 1):
                by_row[row, i] = by_input[i, row]
            by_row[row, len(by_input) - 1] = target[first + row]
        for grouping in range(len(groups)):
            _list_members(groups[grouping][first : first + n_rows], members, n_members)
            for group in range(len(members)):
                gram, rows = grams[grouping, group], members[group][: n_members[group]]
                for i in range(0, len(gram) if len(rows) else 0, TILE):
                    for j in range(0, i + 1, TILE):
                        add_to_tile(gram, i, j, by_row, weights[first:], rows)


@helper
def _list_members(groups: Groups, members: Ints, n_members: Ints) -> None:
    for group in range(len(n_members)):
        n_members[group] = 0
    for row in range(len(groups)):
        group = groups[row]
        members[group, np.uint64(n_members[group])] = row
        n_members[group] += 1


@kernel
def _add_leverages(
    design: Design, values: Floats, swept: Floats, block: Floats, out: Floats, start: int, stop: int
) -> None:
    for first in range(start, stop, _BLOCK):
        part = out[first : min(first + _BLOCK, stop)]
        _fill_block(design, values, first, len(part), block)
        for i in range(len(block) - 1):
            for j in range(i + 1):
                x, z = block[i], block[j]
                factor = swept[i, j] * (1 if i == j else 2)
                for row in range(len(part)):
                    part[row] -= factor * x[row] * z[row]


@helper
def _fill_block(design: Design, values: Floats, first: int, n_rows: int, block: Floats) -> None:
    """Write the constant and the inputs of ``n_rows`` rows, from ``first`` on, into a block."""
    for i in range(len(block) - 1):
        for row in range(n_rows):
            block[i, row] = i == 0
    for i in range(len(design.which)):
        out = block[design.positions[i]][:n_rows]
        _add_column(design.columns, design.which[i], design.factors[i], values, first, out)


@helper
def _add_column(
    columns: DesignColumns, column: int, factor: float, values: Floats, first: int, out: Floats
) -> None:
    """Add a multiple of a standardised column, from the row ``first`` on, to ``out``."""
    x = values[columns.features[column]][first:]
    if columns.categories[column] != NUMERIC:
        category = float(columns.categories[column])
        for row in range(len(out)):
            out[row] += factor if x[row] == category else 0.0
    elif columns.deviations[column] > 0:
        mean, slope = columns.means[column], factor / columns.deviations[column]
        for row in range(len(out)):
            out[row] += (x[row] - mean) * slope if x[row] == x[row] else 0.0
