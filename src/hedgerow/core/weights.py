"""Class weights and the costs of errors, read from the parameters that the user gave."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.codebook.parse.spellings import Lookup
from hedgerow.core.decisions import Outputs, no_costs, reweighted
from hedgerow.errors import HedgerowError, quote, quote_some
from hedgerow.schema import Value

_LEAST, _MOST = 1e-9, 1e12
_LEAST_COST_WEIGHT = 0.1
"""One huge cost would otherwise leave the other classes too light to get a leaf of their own."""


@dataclass(frozen=True)
class Weighting:
    """The class weights and costs of a model, in the order of its schema's classes."""

    class_weights: Floats
    """The weight of a row of each class, scaled so that the table's total weight is unchanged."""
    costs: Floats
    """The cost of predicting each class (columns) for each true class (rows), or empty."""
    cost_weights: Floats
    """A further weight for each class in training, by how costly its errors are (Ting 2002)."""

    @property
    def training_weights(self) -> Floats:
        """The weight of a row of each class in training, with the costs included."""
        return self.class_weights * self.cost_weights

    def outputs(self, probabilities: Floats) -> Outputs:
        """Apply the class weights and costs to probabilities that were learned without them."""
        weights = np.empty(0) if (self.class_weights == 1).all() else self.class_weights
        return Outputs(reweighted(probabilities, weights), self.costs, weights)

    def losses(self) -> Floats:
        """The weighted loss of predicting each class (columns) for each true class (rows)."""
        return self.class_weights[:, None] * (
            self.costs if len(self.costs) else 1 - np.eye(len(self.class_weights))
        )

    @property
    def are_even(self) -> bool:
        return not len(self.costs) and bool((self.class_weights == 1).all())


def weighting_for(
    class_weight: Any, costs: Any, classes: tuple[Value, ...], totals: Floats
) -> Weighting:
    """Check and convert ``class_weight`` and ``costs``, given each class's total weight."""

    def keeping_total(weights: Floats, totals: Floats) -> Floats:
        weights = np.maximum(weights / (weights.max() or 1), _LEAST)
        return (
            np.ones(len(weights))
            if (weights == weights[0]).all()
            else weights * (totals.sum() / (weights @ totals))
        )

    class_weights = np.ones(len(classes))
    if class_weight is None and costs is None:
        return Weighting(class_weights, no_costs(), class_weights)
    if isinstance(class_weight, str) and class_weight == "balanced":
        class_weights = 1 / np.where(totals > 0, totals, totals.max())
    elif isinstance(class_weight, Mapping):
        codes = _codes(list(class_weight), classes, "class_weight")
        for label, weight in class_weight.items():
            amount = _amounts(weight, (), "class_weight")
            if label in codes:
                class_weights[codes[label]] = amount
    elif class_weight is not None:
        raise HedgerowError(
            f"class_weight must be None, 'balanced' or a dict, not {quote(class_weight)}."
        )
    class_weights = keeping_total(class_weights, totals)
    if costs is None:
        return Weighting(class_weights, no_costs(), np.ones(len(classes)))
    matrix = _cost_matrix(costs, classes)
    regrets = (matrix - matrix.diagonal()[:, None]).clip(0).sum(axis=1)
    cost_weights = keeping_total(regrets, totals * class_weights).clip(_LEAST_COST_WEIGHT)
    return Weighting(class_weights, matrix, cost_weights)


def restricted(
    class_weight: Any, costs: Any, classes: tuple[Value, ...], kept: list[int]
) -> dict[str, Any]:
    """Restrict ``class_weight`` and ``costs`` to the ``kept`` classes of a fold."""
    if isinstance(class_weight, Mapping):
        codes = _codes(list(class_weight), classes, "class_weight")
        class_weight = {key: w for key, w in class_weight.items() if codes.get(key) in kept}
    if costs is not None:
        matrix = _cost_matrix(costs, classes)
        costs = {
            (classes[true], classes[said]): matrix[true, said] for true in kept for said in kept
        }
    return {"class_weight": class_weight, "costs": costs}


def _cost_matrix(costs: Any, classes: tuple[Value, ...]) -> Floats:
    if hasattr(costs, "columns") and hasattr(costs, "index"):
        costs = costs.to_dict("index")
    if not isinstance(costs, Mapping):
        ranks = np.argsort(np.argsort(np.array(classes, object)))
        return _amounts(costs, (len(classes), len(classes)), "costs")[np.ix_(ranks, ranks)]
    pairs: dict[Any, Any] = {}
    for key, value in costs.items():
        nested = isinstance(value, Mapping)
        pairs |= {(key, said): cost for said, cost in value.items()} if nested else {key: value}
    for pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise HedgerowError(
                f"The keys of costs are (true, predicted) pairs, not {quote(pair)}."
            )
    matrix = 1 - np.eye(len(classes))
    codes = _codes([label for pair in pairs for label in pair], classes, "costs")
    for (true, said), cost in pairs.items():
        amount = _amounts(cost, (), "costs")
        if true in codes and said in codes:
            matrix[codes[true], codes[said]] = amount
    return matrix


def _codes(labels: list[Any], classes: tuple[Value, ...], name: str) -> dict[Any, int]:
    """The codes of those labels that are classes.

    As in scikit-learn, others are allowed where every class is named: a fold may lack a class.
    Otherwise they are likely to be misspelt.
    """
    lookup = Lookup(classes)
    codes = {label: int(code) for label in labels if (code := lookup.code(label)) >= 0}
    unknown = [label for label in labels if label not in codes]
    if unknown and len(set(codes.values())) < len(classes):
        raise HedgerowError(
            f"{name} names {quote(unknown[0])}, but the classes are {quote_some(classes, 10)}. "
            "To name a class that some training rows may lack, name all the others too."
            f"{recoding_hint(classes)}"
        )
    return codes


def recoding_hint(classes: tuple[Value, ...]) -> str:
    """A sentence for an error about an unknown class, if the labels may have been recoded."""
    if classes != tuple(range(len(classes))):
        return ""
    return (
        " scikit-learn's cross_val_predict, stacking and voting recode the labels as 0, 1 and so "
        "on, in sorted order. Inside those, name a class by its number."
    )


def _amounts(given: Any, shape: tuple[int, ...], name: str) -> Floats:
    try:
        amounts = np.array(given, float)
    except (TypeError, ValueError):
        amounts = np.full(shape, np.nan)
    if amounts.shape != shape or not ((amounts >= 0) & (amounts <= _MOST)).all():
        what = f"a {shape[0]} by {shape[1]} matrix of numbers" if shape else "numbers"
        raise HedgerowError(f"{name} must hold {what} from 0 to {_MOST:g}, not {quote(given)}.")
    return amounts


def rescaled(counts: Floats, factors: Floats | float) -> Floats:
    """Multiply counts by factors, and round those that are whole but for rounding error."""
    if np.all(factors == 1):
        return counts
    scaled = counts * factors
    return np.where(np.isclose(scaled, scaled.round(), rtol=1e-11, atol=0), scaled.round(), scaled)
