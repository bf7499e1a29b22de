"""The learner of linear trees."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training
from hedgerow.schema import Schema
from hedgerow.tasks.decisions import Answers, no_costs
from hedgerow.tasks.intervals import error_quantiles
from hedgerow.tasks.learner import Learner, check_min_leaf, check_whole
from hedgerow.tasks.weights import rescaled
from hedgerow.tree.arrays import ONE_PATH
from hedgerow.tree.evidence import Evidence, evidence_in, leaf_weight
from hedgerow.tree.fit import samples_of
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.linear.formulas import Formulas
from hedgerow.tree.linear.grower import LinearLimits, grow_linear, linear_splits
from hedgerow.tree.linear.model import LinearTree
from hedgerow.tree.linear.splits import Split
from hedgerow.tree.regression import RegressionTree, target_moments

_ROWS_PER_NUMBER, _INNER_FOLDS, _ROWS_TO_CALIBRATE = 12, 5, 300


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearTreeLearner(Learner):
    name: ClassVar[str] = "LinearTreeRegressor"
    model_kind: ClassVar[str] = "linear_tree"

    max_leaves: int | None = None
    max_depth: int | None = None
    min_leaf: float | None = None
    max_terms: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_leaves", self.max_leaves, 1)
        check_whole("max_depth", self.max_depth, 0)
        check_whole("max_terms", self.max_terms, 0)
        check_min_leaf(self.min_leaf)

    def _limits(self, samples: Samples, row_weight: float) -> LinearLimits:
        min_weight = leaf_weight(self.min_leaf, float(samples.weights.sum()), row_weight)
        return LinearLimits(self.max_leaves, self.max_depth, min_weight, self.max_terms)

    def splits(self, samples: Samples) -> list[Split | None]:
        """How each node of the tree of these rows is split, with the candidates that lost."""
        samples, row_weight, _ = evidence_in(samples, may_have_copies=True)
        with ThreadPool(self.n_jobs, samples.values.size) as pool:
            return linear_splits(samples, self._limits(samples, row_weight), pool)

    def _learn(self, training: Training, may_have_copies: bool) -> LinearTree:
        evidence = evidence_in(samples_of(training), may_have_copies)
        tree = self._tree_of(training.schema, evidence.samples, evidence.row_weight)
        n_numbers = len(tree) + len(tree.formulas.terms) + len(tree.formulas.effects)
        if _ROWS_PER_NUMBER * n_numbers <= evidence.samples.weights.sum():
            return tree
        return self._calibrated(tree, evidence)

    def _calibrated(self, tree: LinearTree, evidence: Evidence) -> LinearTree:
        """The tree with intervals from inner folds.

        Leaving one row out undoes neither the splits nor the choice of terms. That flatters a tree
        with many numbers for its rows.
        """
        samples, ratios, weights = evidence.samples, list[Floats](), list[Floats]()
        for held in evidence.held_back_weights(_INNER_FOLDS):
            if (
                sum(map(len, ratios)) < _ROWS_TO_CALIBRATE
                and 0 < held.sum() < samples.weights.sum()
            ):
                rest, back = samples.weighted(samples.weights - held), samples.weighted(held)
                trial = self._tree_of(tree.schema, rest, evidence.row_weight)
                errors = back.labels - trial.predict(back.values, True, 1).values[:, 0]
                scales = trial.bands.scales[trial.leaves_of(back.values)]
                ratios.append(np.divide(errors, scales, out=0 * errors, where=scales > 0))
                weights.append(back.weights)
        if not ratios:
            return tree
        quantiles = error_quantiles(np.concatenate(ratios), np.concatenate(weights))
        return replace(tree, bands=replace(tree.bands, quantiles=quantiles))

    def _tree_of(self, schema: Schema, samples: Samples, row_weight: float) -> LinearTree:
        values, targets, weights = samples.values, samples.labels, samples.weights
        mean, unit = target_moments(targets, weights)
        unit, limits = unit or 1.0, self._limits(samples, row_weight)
        is_temporal = np.array([column.is_temporal for column in schema.features], np.bool_)
        with ThreadPool(self.n_jobs, values.size) as pool:
            nodes, formulas, errors = grow_linear(samples, limits, pool, is_temporal)

        splits = RegressionTree(
            schema, nodes, Answers(np.ones((len(nodes.nodes), 1)), no_costs()), routing=ONE_PATH
        )
        leaves, scaled = splits.leaves_of(values), (targets - mean) / unit
        residuals = (targets - formulas.predict(values, leaves)) / unit
        terms = (
            np.bincount(leaves, weights * each, len(splits))
            for each in (1, scaled, scaled**2, residuals**2)
        )
        sums = splits.subtree_sums(np.column_stack(list(terms)))
        means, squares, squared_errors = (sums[:, 1:] / sums[:, :1]).T
        deviations = unit * np.sqrt((squares - means**2).clip(0))
        stats = np.column_stack([rescaled(sums[:, 0], row_weight), mean + unit * means, deviations])
        unknown = np.full((len(values), len(splits)), np.nan)
        answers = np.where(
            splits.is_leaf, formulas.predict(unknown, np.arange(len(splits))), stats[:, 1]
        )
        tree = LinearTree(
            schema,
            nodes._replace(stats=stats),
            Answers(answers[:, None].copy(), no_costs()),
            routing=ONE_PATH,
            row_weight=row_weight,
            formulas=formulas,
            training_errors=unit * np.sqrt(squared_errors),
            term_variances=row_weight * _term_variances(formulas, samples, leaves, unit),
        )
        return tree.with_bands(leaves, errors, weights)


def _term_variances(formulas: Formulas, samples: Samples, leaves: Ints, unit: float) -> Floats:
    """For each feature, the weighted sum of squares of its terms about their means in each leaf."""
    totals = np.zeros(len(samples.values))
    for leaf in np.unique(leaves).tolist():
        rows, formula = np.flatnonzero(leaves == leaf), formulas[leaf]
        weights, added = samples.weights[rows], dict[int, Floats]()
        for term in formula.terms:
            codes = samples.values[term["feature"], rows].clip(term["low"], term["high"])
            added[term["feature"]] = np.nan_to_num(codes - term["if_missing"]) * (
                term["coefficient"] / term["unit"]
            )
        for feature, category, effect in formula.effects.tolist():
            added[feature] = added.get(feature, 0) + effect * (
                samples.values[feature, rows] == category
            )
        for feature, amounts in added.items():
            totals[feature] += (
                weights * ((amounts - np.average(amounts, weights=weights)) / unit) ** 2
            ).sum()
    return totals
