"""The class of least expected cost, however far apart the costs are, in Python and in exports."""

from fractions import Fraction

import numpy as np
import pytest
from export_cases import WITH_SPARK, hard_rows

import hedgerow as hr
from hedgerow.core.decisions import decide_all, payoffs_of

CLASSIFIERS = [
    hr.TreeClassifier,
    hr.RuleClassifier,
    hr.ID3Classifier,
    hr.C45Classifier,
    hr.KNNClassifier,
]


def assert_cheapest(chosen, probabilities, costs):
    """Compare expected costs in exact arithmetic. They may differ by a rounding error."""
    exact = np.vectorize(Fraction, otypes=[object])
    expected = exact(probabilities) @ exact(costs)
    unavoidable = exact(probabilities) @ exact(costs.min(axis=1))
    paid = expected[np.arange(len(chosen)), chosen] - unavoidable
    assert (paid <= (expected.min(axis=1) - unavoidable) * (1 + Fraction(1, 10**11))).all()


def one_dear_error(cost):
    costs = 1 - np.eye(3)
    costs[1, 2] = cost
    return costs


@pytest.mark.parametrize("cost", [1e-9, 1e6, 1e12])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_penguins_with_one_extreme_cost(kind, cost, penguins):
    model = kind(costs=one_dear_error(cost)).fit(penguins, "species")
    chosen = np.searchsorted(model.classes_, model.predict(penguins))
    assert_cheapest(chosen, model.predict_proba(penguins), one_dear_error(cost))


@pytest.mark.parametrize("seed", range(20))
def test_costs_of_any_size_and_with_any_offset(seed):
    random = np.random.default_rng(seed)
    costs = 10.0 ** random.integers(-12, 13, (4, 4)) * (1 - np.eye(4))
    costs += random.choice([0, 1e9], (4, 1))
    probabilities = random.dirichlet([0.05] * 4, 50).round(12)
    assert_cheapest(decide_all(probabilities, payoffs_of(costs)), probabilities, costs)


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_the_first_class_wins_a_tie_that_only_rounding_breaks(unit):
    probabilities = np.array([[0.3, 0.1 + 0.2, 0.2, 0.2]])
    assert decide_all(probabilities, payoffs_of(unit * (1 - np.eye(4)))).tolist() == [0]


@pytest.mark.parametrize("target", WITH_SPARK)
@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.ID3Classifier])
def test_exports_choose_the_same_class(kind, target, penguins, verify):
    model = kind(costs=one_dear_error(1e6), max_depth=3).fit(penguins, "species")
    assert len(set(model.predict(penguins))) > 1
    verify(model, target, hard_rows(model, penguins, 100))


@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.RuleClassifier, hr.KNNClassifier])
def test_one_dear_error_leaves_the_other_classes_their_answers(kind, penguins):
    predicted = (
        kind(costs={("Adelie", "Chinstrap"): 1e6}).fit(penguins, "species").predict(penguins)
    )
    is_gentoo = np.array(penguins["species"]) == "Gentoo"
    assert ((predicted == "Gentoo") == is_gentoo).mean() > 0.95
