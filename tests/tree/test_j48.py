"""C4.5 and ID3 against the output of Weka on the UCI tables."""

import re
from collections import deque

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr

_LINE = re.compile(r"((?:\|\s+)*)(.+?) (=|<=|>) (.+?)(?:: (.+?)(?: \(([\d.]+)(?:/([\d.]+))?\))?)?")


def read(uci):
    table = hr.read_table(uci / "data.arff.gz")
    return table, table.column_names[-1]


def weka_branches(path):
    """Depth, column, operator, value, class, weight and errors of each branch that is not empty."""
    found = (_LINE.fullmatch(line) for line in path.read_text().splitlines())
    lines = [(match[1].count("|") + 1, *match.groups()[1:]) for match in found if match]
    return [line for line in lines if line[5] != "0.0" and line[4] != "null"]


def assert_same_tree(model, path, differs=lambda branch: False):
    """Compare branch by branch. Returns the number of subtrees skipped.

    A subtree is skipped, in both trees, if ``differs`` is true of the first of Weka's branches
    at its root.
    """
    branches, skipped = deque(weka_branches(path)), 0
    nodes = deque(
        node
        for node in model.tree_.depth_first()
        if not node.is_root and not (node.is_leaf and node.weight < 0.005)
    )
    assert branches
    while branches:
        node = nodes.popleft()
        depth, column, operator, value, label, weight, n_errors = branches.popleft()
        split = node.condition
        assert (node.depth, split.column, split.operator) == (depth, column, operator)
        assert split.value == (value if operator == "=" else pytest.approx(float(value), abs=1e-6))
        if label is None and differs(branches[0]):
            skipped += 1
            while branches and branches[0][0] > depth:
                branches.popleft()
            while nodes and nodes[0].depth > depth:
                nodes.popleft()
            continue
        assert (node.output if node.is_leaf else None) == label
        if weight:
            assert node.weight == pytest.approx(float(weight), abs=0.011)
            errors = node.weight - node.counts[label]
            assert errors == pytest.approx(float(n_errors or 0), abs=0.011)
    assert not nodes
    return skipped


def test_out_of_fold_probabilities(uci):
    (table, target), folds = read(uci), np.loadtxt(uci / "folds.txt")
    expected = pd.read_csv(uci / "j48-proba.csv.gz")
    found = np.zeros(expected.shape)
    for fold in range(10):
        model = hr.C45Classifier().fit(table.filter(folds != fold), target)
        columns = expected.columns.get_indexer(model.classes_)
        found[np.ix_(folds == fold, columns)] = model.predict_proba(table.filter(folds == fold))
    assert np.abs(found - expected.to_numpy()).max() < 1e-9


@pytest.mark.parametrize("prune", [True, False])
def test_tree(uci, prune):
    model = hr.C45Classifier(prune=prune).fit(*read(uci))
    path = uci / ("j48.txt" if prune else "j48-unpruned.txt")
    if uci.name == "glass":  # it has values under 1e-5 apart, between which J48 will not split
        assert (
            assert_same_tree(model, path, lambda branch: branch[1:4] == ("RI", "<=", "1.51732"))
            == 1
        )
        assert model.n_leaves_ == 26
    elif uci.name == "splice" and not prune:  # J48 splits on the rows' names, which we leave out
        assert assert_same_tree(model, path, lambda branch: branch[1] == "Instance_name") == 1
    else:
        assert_same_tree(model, path)


def test_id3(uci):
    table, target = read(uci)
    model = hr.ID3Classifier().fit(table, target)
    if (uci / "id3.txt").exists() and uci.name != "splice":  # there Weka splits on the rows' names
        assert_same_tree(model, uci / "id3.txt")
    assert (
        model.score(table, target)
        >= hr.C45Classifier().fit(table, target).score(table, target) - 0.02
    )
