"""A linear tree's reasons: those of a row's path, and the terms of its leaf's formula.

A term counts by how far the row's value is from the leaf's typical one, as in ``explain``. Its
condition says on which side of that value the row lies.
"""

import numpy as np

from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Floats, Ints, Records, expect, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.condition import Condition
from hedgerow.reasons.base import NO_REASON, Codes, Ranked, rank, rank_by_leaf
from hedgerow.reasons.trees import ROWS_PER_TASK, Accounts, Paths, credit, credit_node, settle
from hedgerow.tree.linear.model import LinearTree


@rank_by_leaf.register
def _differs_within_a_leaf(tree: LinearTree, n: int) -> None:
    return None


@rank.register
def _rank_formulas(tree: LinearTree, values: Floats, n: int, n_jobs: int | None) -> Ranked:
    """Rank by keys that number the nodes, then the terms, and then the categories' effects."""
    paths = Paths.of(tree)
    formulas = tree.formulas
    arrays = formulas.first_term, formulas.terms, formulas.first_effect, formulas.effects
    leaves = tree.leaves_of(values)
    values = writable(values, float)
    keys = np.full((n, len(leaves)), NO_REASON, np.int32)

    def rank_block(rows: slice) -> None:
        accounts = Accounts.of(tree)
        run(_rank_rows, paths, *arrays, leaves, values, rows.start, rows.stop, accounts, keys)

    def text_of(key: int) -> str:
        if key < len(tree):
            return paths.text(tree, key)
        return str(_raising(tree, key - len(tree)))

    expect(20 * len(leaves))
    with ThreadPool(n_jobs, len(leaves)) as pool:
        pool.map(rank_block, slices(len(leaves), ROWS_PER_TASK))
    return Ranked.of(keys, text_of)


def _raising(tree: LinearTree, index: int) -> Condition:
    """The condition under which a term raises the prediction. The effects follow the terms."""
    terms, effects = tree.formulas.terms, tree.formulas.effects
    if index >= len(terms):
        feature, category, _ = effects[index - len(terms)].tolist()
        return Condition(tree.schema.features[feature], codes=(category,))
    term = terms[index]
    column = tree.schema.features[term["feature"]]
    if term["coefficient"] > 0:
        return Condition(column, above=float(term["if_missing"]))
    return Condition(column, up_to=float(term["if_missing"]))


@kernel
def _rank_rows(
    paths: Paths,
    first_term: Ints,
    terms: Records,
    first_effect: Ints,
    effects: Records,
    leaves: Ints,
    values: Floats,
    start: int,
    stop: int,
    accounts: Accounts,
    keys: Codes,
) -> None:
    n_nodes = len(paths.nodes)
    for row in range(start, stop):
        leaf = node = leaves[row]
        while node:
            credit_node(paths, accounts, node, row, 1.0)
            node = paths.parents[node]
        for index in range(first_term[leaf], first_term[leaf + 1]):
            term = terms[index]
            value = values[term.feature, row]
            distance = (min(max(value, term.low), term.high) - term.if_missing) / term.unit
            if distance * (value - term.if_missing) > 0:  # the value is known, and on that side
                credit(accounts, term.feature, term.coefficient * distance, n_nodes + index)
        for index in range(first_effect[leaf], first_effect[leaf + 1]):
            effect = effects[index]
            if values[effect.feature, row] == effect.category:
                credit(accounts, effect.feature, effect.effect, n_nodes + len(terms) + index)
        settle(paths, accounts, keys, row)
