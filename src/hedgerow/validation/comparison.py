"""Several models' scores on the same folds, and which of their differences are clear."""

import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.core.learner import Learner
from hedgerow.core.losses import POISSON, SQUARED
from hedgerow.core.metadata import Metadata
from hedgerow.errors import DataError, HedgerowError, quietly, quote
from hedgerow.evaluation import Evaluation
from hedgerow.evaluation.group_scores import measure_text
from hedgerow.evaluation.outcomes import Measure, Outcomes
from hedgerow.evaluation.ranking import Roc
from hedgerow.evaluation.results import outcomes_of
from hedgerow.evaluation.run import read_folds, score_folds
from hedgerow.evaluation.significance import leads
from hedgerow.io.text import aligned
from hedgerow.schema import plain_data, printable
from hedgerow.validation.challengers import Challenger, ClassReader, NumberReader, task_of

_LINE_WIDTH = 100


@dataclass(frozen=True)
class Difference:
    """How two models differ by the main measure.

    Attributes
    ----------
    better, worse : str
        The models' names.
    amount : float
        The size of the difference, which is never negative.
    is_clear : bool
        Whether it is too large to be chance, by a paired test on the held-out rows.
    """

    better: str
    worse: str
    amount: float
    is_clear: bool


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Several models' scores on the same folds, as ``compare`` gives them. Print it to read it.

    Attributes
    ----------
    results : dict
        Each model's ``Evaluation``, by name.
    measure : {"AUC", "accuracy", "RMSE", "deviance"}
        The main measure, by which the models are compared.
    scores : dict
        Each model's figure by that measure, from the best to the worst.
    best : str
    differences : tuple of Difference
        One for each pair of models.
    verdict : str
    """

    results: dict[str, Evaluation]
    measure: Measure
    scores: dict[str, float]
    differences: tuple[Difference, ...]

    @property
    def best(self) -> str:
        return next(iter(self.scores))

    @property
    def verdict(self) -> str:
        behind = [each for each in self.differences if each.better == self.best]
        sentences = [f"{printable(self.best)} has the best {self.measure}."]
        if clear := [printable(each.worse) for each in behind if each.is_clear]:
            sentences.append(f"It is clearly better than {_listed(clear)}.")
        if close := [printable(each.worse) for each in behind if not each.is_clear]:
            sentences.append(f"Its lead over {_listed(close)} could be chance.")
        return " ".join(sentences)

    def text_rows(self) -> list[list[str]]:
        """Give the figures as text.

        Returns
        -------
        list of list of str
            The headings, and then a row for each model. A star marks a clear gap to the best.
        """
        behind = {each.worse: each for each in self.differences if each.better == self.best}
        rows = []
        for name, result in self.results.items():
            cells = {"model": printable(name)}
            cells[self.measure] = measure_text(self.measure, self.scores[name])
            cells["behind"] = "- "
            if gap := behind.get(name):
                mark = "*" if gap.is_clear else " "
                cells["behind"] = measure_text(self.measure, gap.amount) + mark
            cells |= {key: text for key, text in result.brief_figures() if key != self.measure}
            size, unit = result.size
            cells["size"] = f"{size:,.1f} {unit}" if unit else "-"
            cells["seconds"] = f"{result.seconds:.2f}"
            cells["beats baseline"] = "yes" if result.beats_baseline else "no"
            rows.append(cells)
        # Only a model with costs has a cost per row.
        headings = max([list(cells) for cells in rows], key=len)
        return [headings, *([cells.get(heading, "-") for heading in headings] for cells in rows)]

    def to_dict(self) -> dict[str, Any]:
        """Give the figures as plain values, ready for JSON.

        Returns
        -------
        dict
            By each model's name, its result's ``to_dict()`` together with the ``measure``, its
            ``score`` and ``rank`` by that, and the models that it is ``clearly_better_than``.
        """
        ranks = {name: rank for rank, name in enumerate(self.scores, 1)}
        clear = [each for each in self.differences if each.is_clear]
        return {
            name: result.to_dict()
            | {
                "measure": self.measure,
                "score": plain_data(self.scores[name]),
                "rank": ranks[name],
                "clearly_better_than": [each.worse for each in clear if each.better == name],
            }
            for name, result in self.results.items()
        }

    def __repr__(self) -> str:
        first = next(iter(self.results.values()))
        return (
            f"{first.scorecard().heading}\n\n{aligned(self.text_rows(), '<')}\n\n"
            f"{textwrap.fill(self.verdict, _LINE_WIDTH)}\n"
            f"The baseline scores {dict(first.figures())['baseline']}.\n"
            "A * marks a clear gap to the best. Sizes are means, and seconds are for one fold."
        )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def compare_models(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    metadata: Metadata,
    cv: Any,
    seed: int,
    shares_costs: bool = False,
) -> Comparison:
    """Score learners, and other libraries' estimators, on the folds of the first learner.

    The other estimators get the columns as that learner reads them. With ``shares_costs``, they
    also get its class weights and costs.
    """
    reader = _reader(models, metadata)
    observed, plan = read_folds(reader, X, y, metadata, cv, seed)
    classes = observed.table.schema.classes
    if len(classes) == 1:
        raise DataError(f"Every row is {quote(classes[0])}, so there is nothing to compare by.")
    judge = reader
    if classes and not shares_costs:
        positive = reader.positive_code(classes, observed.table.totals)
        judge = ClassReader(positive=classes[positive] if len(classes) == 2 else None)
    results = {}
    for name, model in models.items():
        with _blaming(name), quietly():
            if not isinstance(model, Learner):
                results[name] = score_folds(judge, observed, plan, Challenger(model, X, judge))
                continue
            own = observed if model is reader else read_folds(model, X, y, metadata, cv, seed)[0]
            has_same_rows = np.array_equal(own.table.rows, observed.table.rows)
            if not has_same_rows or own.table.schema.classes != classes:
                raise DataError(
                    "It reads other rows or classes than the first model does, so they cannot "
                    "share folds. Give them the same kinds, missing and weight_kind."
                )
            results[name] = score_folds(model, own, plan)
    first = next((name for name, model in models.items() if model is reader), next(iter(models)))
    return _compared(results, outcomes_of(results[first]))


def _reader(models: Mapping[str, Any], metadata: Metadata) -> Learner:
    """Check that the models have one task, and give the learner that reads the table for all."""
    tasks = {}
    for name, model in models.items():
        with _blaming(name):
            if isinstance(model, Learner):
                metadata.check(model)
            tasks[model.task if isinstance(model, Learner) else task_of(model)] = name
    if len(tasks) > 1:
        raise HedgerowError(
            f"{quote(tasks['classes'])} predicts classes and {quote(tasks['numbers'])} predicts "
            "numbers, so they cannot be compared."
        )
    for model in models.values():
        if isinstance(model, Learner):
            return model
    if "classes" in tasks:
        return ClassReader()
    return NumberReader(loss=SQUARED if metadata.exposure is None else POISSON)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Put a model's name before the message of any error that it causes."""
    try:
        yield
    except HedgerowError as error:
        raise type(error)(f"The model {quote(name)} cannot be scored. {error}") from error


def _compared(results: dict[str, Evaluation], reference: Outcomes) -> Comparison:
    """Rank the results, and test each pair, by the measure and the weights of ``reference``."""
    measure = reference.main_measure
    if measure == "AUC" and not reference.present:
        raise DataError("The held-out rows all have one class, so there is nothing to compare by.")
    merits = {name: _merits(reference, outcomes_of(each)) for name, each in results.items()}
    means = {name: float(reference.shares @ each) for name, each in merits.items()}
    ranked = sorted(means, key=lambda name: -round(means[name], 14))
    scores = {
        name: means[name] if reference.classes else reference.loss_figure(0.0 - means[name])
        for name in ranked
    }
    differences = tuple(
        Difference(
            better,
            worse,
            abs(scores[better] - scores[worse]),
            leads(merits[better] - merits[worse], reference),
        )
        for better, worse in combinations(ranked, 2)
    )
    return Comparison(results, measure, scores, differences)


def _merits(reference: Outcomes, outcomes: Outcomes) -> Floats:
    """Give a figure for each row, whose weighted mean is the AUC, accuracy or minus the deviance.

    Two models' figures can then be compared row by row. For the AUC that is DeLong's test, and for
    accuracy McNemar's.
    """
    if not reference.classes:
        return -reference.deviances(outcomes.values[:, 0])
    if reference.main_measure == "accuracy":
        return (outcomes.predicted == outcomes.targets).astype(float)
    roc = Roc(replace(reference, values=outcomes.values).against_rest(reference.positive or 0))
    return roc.auc + roc.influences()
