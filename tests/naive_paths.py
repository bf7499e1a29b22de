"""Sending a row down a tree by reading its conditions, as a user would."""

import pandas as pd


def meets(row, condition):
    value, bound = row[condition.column], condition.value
    if pd.isna(value):
        return condition.or_gap
    if condition.feature.categories and value not in condition.feature.categories:
        return condition.or_unseen
    tests = {
        "=": lambda: value == bound,
        "in": lambda: value in bound,
        "<=": lambda: value <= bound,
        ">": lambda: value > bound,
        "between": lambda: bound[0] < value <= bound[1],
        "is missing": lambda: False,
        "is not missing": lambda: True,
    }
    return tests[condition.operator]()


def paths_of(model, table):
    """The nodes that each row passes. It fails unless exactly one branch takes the row."""
    tree, found = model.tree_, []
    branches = [[(c, c.condition) for c in node.branches] for node in tree.breadth_first()]
    for row in table.to_dict("records"):
        path = [tree.root]
        while options := branches[path[-1].index]:
            (child,) = (child for child, condition in options if meets(row, condition))
            path.append(child)
        found.append(path)
    return found


def assert_counts_are_the_rows(model, table, y="y"):
    """Every node counts just the training rows that its conditions bring there."""
    counts = [dict.fromkeys(model.classes_.tolist(), 0) for _ in range(len(model.tree_))]
    paths = paths_of(model, table)
    for path, label in zip(paths, table[y], strict=True):
        for node in path:
            counts[node.index][label] += 1
    assert [node.counts for node in model.tree_.breadth_first()] == counts
    assert [path[-1].number for path in paths] == model.apply(table).tolist()


def assert_unlearned_values_take_the_larger_branch(model, table):
    learned = {
        node.index
        for path, row in zip(paths_of(model, table), table.to_dict("records"), strict=True)
        for node in path[:-1]
        if pd.isna(row[node.column])
    }
    for node in model.tree_.breadth_first():
        if not node.is_leaf and node.index not in learned:
            (taken,) = (child for child in node.branches if child.condition.or_gap)
            assert taken.weight >= node.weight / 2
