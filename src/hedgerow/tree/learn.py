"""The learners, each a setting of the one grower followed by its own finishing steps."""

import numpy as np

from hedgerow._threads import Team
from hedgerow.codebook import Training
from hedgerow.tree import thresholds
from hedgerow.tree.grow import grow
from hedgerow.tree.model import Tree
from hedgerow.tree.nodes import compact
from hedgerow.tree.prune import collapse, prune
from hedgerow.tree.settings import BY_C45, BY_GAIN, BY_RATIO, NO_LIMIT, Settings
from hedgerow.tree.workspace import Cases

_MANY_VALUES = 0.3


def cases_of(training: Training) -> Cases:
    schema = training.schema
    labels = training.labels.astype(np.uint32)
    return Cases(
        training.values, schema.n_categories, labels, training.weights, len(schema.classes)
    )


def id3_settings(training: Training, criterion: str, max_depth: int | None) -> Settings:
    # A test must part whole rows. Fractions of rows with gaps could be split without end.
    lightest = min(1.0, float(training.weights.min()))
    choice = BY_GAIN if criterion == "gain" else BY_RATIO
    return Settings(choice, lightest, NO_LIMIT if max_depth is None else int(max_depth))


def c45_settings(training: Training, min_cases: float, max_depth: int | None) -> Settings:
    assert training.schema.target
    return Settings(
        BY_C45,
        float(min_cases),
        NO_LIMIT if max_depth is None else int(max_depth),
        training.schema.target.n_declared,
        _MANY_VALUES * training.total_weight,
    )


def learn_id3(training: Training, settings: Settings, n_jobs: int | None) -> Tree:
    with Team(n_jobs, training.values.size) as team:
        tree = compact(grow(cases_of(training), settings, team).tree)
    thresholds.move_to_midpoints(tree.nodes)
    return Tree(training.schema, tree)


def learn_c45(
    training: Training, settings: Settings, confidence: float | None, n_jobs: int | None
) -> Tree:
    """Without a ``confidence`` the tree is collapsed but not pruned."""
    cases = cases_of(training)
    with Team(n_jobs, cases.values.size) as team:
        tree, order = grow(cases, settings, team)
        tree = collapse(tree)
        thresholds.move_to_seen_values(tree.nodes, cases.values, cases.n_categories, order)
        del order
        if confidence is not None:
            has_gaps = np.array([column.gaps > 0 for column in training.schema.features], np.bool_)
            tree = prune(tree, cases, has_gaps, confidence, team)
    return Tree(training.schema, tree)
