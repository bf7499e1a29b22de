"""The rule-list estimator."""

from typing import Any

from hedgerow.estimators.abilities import WithExport, WithImportances, WithLeafNumbers, WithRules
from hedgerow.estimators.base import Classifier, Kinds, Missing
from hedgerow.explain import RulesExplanation
from hedgerow.rules.learn import RuleLearner


class RuleClassifier(
    WithRules[RulesExplanation],
    WithLeafNumbers[RulesExplanation],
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
    class_weight : "balanced" or dict, optional
        How much a row of each class counts. It moves the probabilities, and so the decisions.
    costs : dict or array, optional
        What errors cost: ``{(true, predicted): cost}``, where others cost 1, or a matrix in the
        order of ``classes_`` with a row for each true class. The model predicts the class of least
        expected cost, and its probabilities stay true to the data.
    positive : label, optional
        Of two classes, the one that rates, curves and cut-offs refer to. By default the rarer.
    cutoff : float, optional
        Predict the positive class from this probability up. ``with_cutoff`` sets it without a fit.
    weight_kind : {"auto", "importance", "counts"}, default="auto"
        What sample weights mean. Under ``"importance"`` only their ratios count. Under
        ``"counts"`` each is a number of rows. ``"auto"`` takes counts only for a frequency table.
    kinds : dict, optional
        Overrides the kind of a column, by name or position: ``"number"``, ``"date"``,
        ``"time"``, ``"duration"``, ``"category"``, ``"exact"`` (categories taken letter for letter)
        or ``"ignore"``, as in ``{"zip": "category", "notes": "ignore"}``.
    missing : list or dict, optional
        More values that mean a missing value, such as ``["unknown", -999]``, or for one column
        only, ``{"months": [-7, -9]}``.
    decimal : {".", ","}, optional
        The decimal mark, where text such as ``1,250`` reads both ways.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of dates, where ``01/02/2024`` reads two ways.
    strict : bool, default=False
        Refuse a category that training never saw, instead of giving a notice.
    n_jobs : int, optional
        The number of threads; by default, all usable cores. It never changes a result.

    Attributes
    ----------
    rules_ : sequence of Rule
        In order. The last has no conditions.
    feature_importances_ : ndarray
        Each rule's training rows, shared evenly among its columns.
    classes_ : ndarray
        The classes, sorted.
    weight_kind_ : {"importance", "counts"} or None
        How the sample weights were taken, if there were any.
    codebook_ : Codebook
        How each column was read: its kind, and its range or categories.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the table's columns have names.
    scorecard_ : ScoreSummary or None
        A score that the model file keeps. ``hedgerow train`` sets it.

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
