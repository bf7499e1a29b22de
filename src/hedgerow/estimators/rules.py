"""The rule-list estimator."""

from typing import Any

from hedgerow.estimators.abilities import (
    WithExport,
    WithImportances,
    WithLeafNumbers,
    WithReasons,
    WithRules,
)
from hedgerow.estimators.base import Classifier, Kinds, Missing
from hedgerow.explain import RulesExplanation
from hedgerow.rules.learn import RuleLearner


class RuleClassifier(
    WithRules[RulesExplanation],
    WithLeafNumbers[RulesExplanation],
    WithReasons[RulesExplanation],
    WithImportances[RulesExplanation],
    WithExport[RulesExplanation],
    Classifier[RulesExplanation],
):
    """A short list of simplified rules, ending in a default class.

    The first rule that a row meets decides. The list chooses its own length, and keeps a rule that
    sets apart a group of higher or lower risk even if no label changes. A missing value meets only
    "is missing" and "or missing". An unseen category meets only "!=", "not in" and "is not
    missing".

    Parameters
    ----------
    max_rules : int, optional
        A budget for the number of rules, not counting the default. The rules then pick out groups
        that are rich in the positive class (or, of more classes, in any but the commonest), and
        the default is the rest.
    min_leaf : float, optional
        The least rows that a rule decides, or a share of the rows if below 1. By default 3.
    class_weight, costs, positive, cutoff
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    rules_ : sequence of Rule
        In order. The last has no conditions.
    feature_importances_ : ndarray
        Each rule's training rows, shared evenly among its columns.
    classes_ : ndarray
        The classes, sorted.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> model = hr.RuleClassifier().fit(hr.load_example("penguins"), "species")
    >>> model.rules_[-1].conditions
    ()
    """

    _learner_type = RuleLearner

    def __init__(
        self,
        max_rules: int | None = None,
        *,
        min_leaf: float | None = None,
        class_weight: Any = None,
        costs: Any = None,
        positive: Any = None,
        cutoff: float | None = None,
        weight_kind: str = "auto",
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())
