"""C4.5 and ID3 against the output of Weka on the UCI tables."""

import re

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


def assert_same_tree(model, path):
    nodes = [
        node
        for node in model.tree_.depth_first()
        if not node.is_root and not (node.is_leaf and node.weight < 0.005)
    ]
    expected = weka_branches(path)
    assert len(nodes) == len(expected)
    for node, (depth, column, operator, value, label, weight, wrong) in zip(
        nodes, expected, strict=True
    ):
        test = node.condition
        assert (node.depth, test.column, test.operator) == (depth, column, operator)
        assert test.value == (value if operator == "=" else pytest.approx(float(value), abs=1e-6))
        assert (node.output if node.is_leaf else None) == label
        if weight:
            assert node.weight == pytest.approx(float(weight), abs=0.011)
            assert node.weight - node.counts[label] == pytest.approx(float(wrong or 0), abs=0.011)


def test_out_of_fold_probabilities(uci):
    (table, target), folds = read(uci), np.loadtxt(uci / "folds.txt")
    expected = pd.read_csv(uci / "j48-proba.csv.gz")
    found = np.zeros(expected.shape)
    for fold in range(10):
        model = hr.C45Classifier().fit(table.filter(folds != fold), target)
        places = expected.columns.get_indexer(model.classes_)
        found[np.ix_(folds == fold, places)] = model.predict_proba(table.filter(folds == fold))
    assert np.abs(found - expected.to_numpy()).max() < 1e-9


@pytest.mark.parametrize("prune", [True, False])
def test_tree(uci, prune):
    model = hr.C45Classifier(prune=prune).fit(*read(uci))
    if uci.name == "glass":  # it has values under 1e-5 apart, between which J48 will not cut
        assert not prune or model.n_leaves_ == 26
    elif prune or uci.name != "splice":  # there J48 tests the rows' names, until it prunes
        assert_same_tree(model, uci / ("j48.txt" if prune else "j48-unpruned.txt"))


def test_id3(uci):
    table, target = read(uci)
    model = hr.ID3Classifier().fit(table, target)
    if (uci / "id3.txt").exists() and uci.name != "splice":  # there Weka splits on the rows' names
        assert_same_tree(model, uci / "id3.txt")
    assert (
        model.score(table, target)
        >= hr.C45Classifier().fit(table, target).score(table, target) - 0.02
    )
