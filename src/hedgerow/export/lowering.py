"""Turning a model into its lowered form. A new kind of model registers with ``parts_of``."""

import math
from dataclasses import replace
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Records
from hedgerow.codebook import Hints
from hedgerow.core.decisions import decide_all, no_costs
from hedgerow.core.losses import IDENTITY, Link
from hedgerow.core.model import Model
from hedgerow.core.thresholds import ANY_VALUE
from hedgerow.errors import HedgerowError
from hedgerow.export.cards import rules_of_group
from hedgerow.export.inputs import input_for
from hedgerow.export.lowered import FORK, Decision, GraphNode, Lowered, Part, Reasons, Scale, Step
from hedgerow.export.padded import stems_of
from hedgerow.neighbors.model import Neighbors
from hedgerow.reasons import rank_by_leaf
from hedgerow.reasons.cards import line_ranks
from hedgerow.rules import RuleList
from hedgerow.rules.model import Premise
from hedgerow.schema import UNSEEN, Schema, plain_label
from hedgerow.scorecard.card.model import Card, NumberCard, PointsCard
from hedgerow.tree import Condition, Tree
from hedgerow.tree.arrays import LEAF, ONE_PATH, STOP
from hedgerow.tree.linear.model import LinearTree

_LARGEST_EXPONENT = 700
"""``exp`` overflows just above this, which is an error in Python and in several databases."""


class ModelParts(NamedTuple):
    """What a model supplies of ``Lowered``, with its classes in the order of its schema."""

    parts: tuple[Part, ...]
    base: float | None = None
    link: Link = IDENTITY
    scale: Scale | None = None
    payoffs: Floats = no_costs()


@singledispatch
def parts_of(model: Model, positions: dict[int, int]) -> ModelParts:
    """Describe a model as parts. ``positions`` maps each feature that it uses to an input."""
    raise HedgerowError(f"A model of the kind {type(model).__name__} cannot be exported.")


@parts_of.register
def _refuse_neighbors(model: Neighbors, positions: dict[int, int]) -> ModelParts:
    raise HedgerowError(
        "A nearest-neighbours model cannot be exported: it is its training rows. Ship the "
        "model file, if those rows may be shared, or train a tree, rules or a scorecard."
    )


def lower(model: Model, hints: Hints, n_reasons: int = 0) -> Lowered:
    """Build a model's lowered form, with the columns that it uses and its classes sorted."""
    schema = model.schema
    # ONNX needs one column to count rows by.
    features = model.used or list(range(min(1, len(schema.features))))
    positions = {feature: index for index, feature in enumerate(features)}
    parts, base, link, scale, payoffs = parts_of(model, positions)
    order = np.argsort(np.array(schema.classes, object))
    ranks = np.argsort(order)
    if schema.classes and base is None:
        values = parts[0].values
        blocks = [values, values @ payoffs] if len(payoffs) else [values]
        in_order = np.hstack([block[:, order] for block in blocks])
        leaf_classes = tuple(ranks[decide_all(values, payoffs)].tolist())
        parts = (replace(parts[0], values=in_order, leaf_classes=leaf_classes),)
    decision = Decision(
        tuple(plain_label(schema.classes[code]) for code in order),
        tuple(ranks.tolist()),
        payoffs[np.ix_(order, order)] if len(payoffs) else payoffs,
    )
    if scale:
        scale = scale._replace(positive=int(ranks[scale.positive]), high=int(ranks[scale.high]))
    inputs = tuple(
        input_for(schema.features[feature], hints, schema.stored_numbers) for feature in features
    )
    stems = tuple(stems_of(item, schema.stored_numbers) for item in inputs)
    reasons = _reasons_of(model, parts, n_reasons) if n_reasons else Reasons()
    return Lowered(inputs, stems, parts, base, link, scale, decision, reasons)


@singledispatch
def _reasons_of(model: Model, parts: tuple[Part, ...], n: int) -> Reasons:
    if (by_leaf := rank_by_leaf(model, n)) is None:
        raise HedgerowError(
            "The reasons of a linear, ID3, C4.5 or format 1 tree cannot be exported, as they can "
            "differ among the rows of one leaf. Export it without them."
        )
    return Reasons(n, by_leaf.texts, by_leaf.codes.tolist())


@_reasons_of.register
def _reasons_of_card(card: Card, parts: tuple[Part, ...], n: int) -> Reasons:
    lines = line_ranks(card)
    ranks = [own[list(part.bins)].tolist() for own, part in zip(lines.ranks, parts, strict=True)]
    return Reasons(n, lines.texts, ranks=ranks, offsets=lines.offsets)


def category_steps(targets: dict[int, int], otherwise: int) -> tuple[Step, ...]:
    """Make the steps of a split on categories: one for each run of codes that share a target.

    ``targets`` is in order of code. Other codes, and unseen categories, lead to ``otherwise``.
    """
    steps: list[Step] = [(UNSEEN, otherwise)]

    def extend(limit: float, target: int) -> None:
        if steps[-1][1] == target:
            steps.pop()
        steps.append((float(limit), target))

    for code, target in targets.items():
        if steps[-1][0] < code - 1:
            extend(code - 1, otherwise)
        extend(code, target)
    extend(math.inf, otherwise)
    return tuple(steps)


def _tree_part(tree: Tree, positions: dict[int, int]) -> Part:
    """Lower a tree. If it shares rows out, each split is followed by a fork for missing values."""
    records, members = tree.arrays.nodes, tree.arrays.members
    is_split = records["column"] != LEAF
    predicting = np.argsort(tree.leaf_numbers)[np.count_nonzero(is_split) :].tolist()
    stride = 1 if tree.routing == ONE_PATH else 2
    targets = np.where(is_split, stride * (np.cumsum(is_split) - 1), -tree.leaf_numbers).tolist()
    nodes, resumes = [], []
    for index in np.flatnonzero(is_split).tolist():
        node = records[index]
        below = slice(node.first_child, node.first_child + node.n_children)
        children = targets[below]
        on_missing = otherwise = fork = targets[index] + 1
        if tree.routing == ONE_PATH:
            on_missing, otherwise = children[node.missing_branch], children[node.other_branch]
        elif tree.routing == STOP and node.n_members:
            predicting.append(index)
            resumes.append(fork)
            otherwise = -len(predicting)
        steps: tuple[Step, ...] = ((float(node.threshold), children[0]), (math.inf, children[1]))
        if node.n_members:
            own = members[node.first_member : node.first_member + node.n_members].tolist()
            steps = category_steps({code: children[branch] for code, branch in own}, otherwise)
        elif abs(node.threshold) == ANY_VALUE:
            steps = ((math.inf, children[int(node.threshold < 0)]),)
        nodes.append(GraphNode(positions[node.column], on_missing, steps))
        if tree.routing != ONE_PATH:
            shares = tree.shares[below].tolist()
            nodes.append(GraphNode(FORK, fork, tuple(zip(shares, children, strict=True))))
    return Part(targets[0], tuple(nodes), tree.outputs.values[predicting], resumes=tuple(resumes))


@parts_of.register
def _parts_of_tree(tree: Tree, positions: dict[int, int]) -> ModelParts:
    payoffs = tree.outputs.payoffs if tree.schema.classes else no_costs()
    return ModelParts((_tree_part(tree, positions),), payoffs=payoffs)


@parts_of.register
def _parts_of_linear_tree(tree: LinearTree, positions: dict[int, int]) -> ModelParts:
    def by_input(records: Records) -> Records:
        records = records.copy()
        records["feature"] = [positions[feature] for feature in records["feature"].tolist()]
        return records

    formulas = tuple(
        formula._replace(terms=by_input(formula.terms), effects=by_input(formula.effects))
        for formula in (leaf.formula for leaf in tree.leaves)
    )
    return ModelParts((replace(_tree_part(tree, positions), formulas=formulas),))


@parts_of.register
def _parts_of_rules(model: RuleList, positions: dict[int, int]) -> ModelParts:
    part = _rules_part(model.premises, model.outputs.values, model.schema, positions)
    return ModelParts((part,), payoffs=model.outputs.payoffs)


@parts_of.register
def _parts_of_numbers(card: NumberCard, positions: dict[int, int]) -> ModelParts:
    if card.link.name != IDENTITY.name:
        _check_exponent(card)
    return ModelParts(_card_parts(card, positions), card.base, card.link)


@parts_of.register
def _parts_of_points(card: PointsCard, positions: dict[int, int]) -> ModelParts:
    """Lower a card of points. Any costs or cut-off become the total at which its class changes."""
    _check_exponent(card)
    per_point = float(card.effects_of(np.array(1.0)))
    classes = card.predictions_by_total.classes
    high = card.positive if per_point > 0 else 1 - card.positive
    if classes[0] != classes[-1]:
        high = int(classes[-1])
    threshold = int(card.possible_totals[0] + np.count_nonzero(classes != high))
    scale = Scale(card.positive, card.log_odds_at_zero, per_point, high, threshold)
    return ModelParts(_card_parts(card, positions), card.base, scale=scale)


def _check_exponent(card: Card) -> None:
    effects = (np.abs(card.effects_of(group.amounts)).max() for group in card.groups)
    if (largest := sum(effects, abs(card.intercept))) > _LARGEST_EXPONENT:
        raise HedgerowError(
            f"This card's lines can add up to {largest:,.0f} on the {card.link.name} "
            f"scale, and an export overflows beyond {_LARGEST_EXPONENT}."
        )


def _card_parts(card: Card, positions: dict[int, int]) -> tuple[Part, ...]:
    parts = []
    for group in card.groups:
        premises, bins = zip(*rules_of_group(group, card.schema), strict=True)
        part = _rules_part(premises, group.amounts[list(bins), None], card.schema, positions)
        parts.append(replace(part, bins=bins))
    return tuple(parts)


def _rules_part(
    premises: tuple[Premise, ...], values: Floats, schema: Schema, positions: dict[int, int]
) -> Part:
    """Lower a rule list, from its last rule back. A condition that fails leads to the next rule."""
    nodes = list[GraphNode]()
    start = ~(len(premises) - 1)
    for number in range(len(premises) - 2, -1, -1):
        next_rule = start
        start = ~number
        for condition in reversed(premises[number]):
            position = positions[schema.feature_index[condition.column]]
            on_missing = start if condition.or_gap else next_rule
            nodes.append(GraphNode(position, on_missing, _steps_of(condition, start, next_rule)))
            start = len(nodes) - 1
    return Part(start, tuple(nodes), values, premises)


def _steps_of(condition: Condition, if_met: int, if_not: int) -> tuple[Step, ...]:
    """Make the steps of a split that tests a known value against one condition."""
    if condition.takes_no_value:
        return ((math.inf, if_not),)
    if condition.codes is not None:
        met = set(condition.codes)
        codes = range(len(condition.feature.categories))
        targets = {code: if_met if code in met else if_not for code in codes}
        return category_steps(targets, if_met if condition.or_unseen else if_not)
    steps = [(condition.up_to, if_met)]
    if condition.above > -math.inf:
        steps.insert(0, (condition.above, if_not))
    if condition.up_to < math.inf:
        steps.append((math.inf, if_not))
    return tuple(steps)
