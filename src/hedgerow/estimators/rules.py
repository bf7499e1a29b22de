"""The rule-list estimator."""

from typing import Any, Self

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training, learn
from hedgerow.codebook.frame import is_distributed
from hedgerow.errors import HedgerowError
from hedgerow.estimators.base import Kinds, Missing
from hedgerow.estimators.parameters import check_whole, with_shared_docs
from hedgerow.estimators.readable import WithRules
from hedgerow.explain import Explanation, explain_rules
from hedgerow.explain.base import Row
from hedgerow.rules import RuleList, Rules
from hedgerow.rules.learn import learn_rules
from hedgerow.tasks.recognition import with_sketch
from hedgerow.tree.evidence import Evidence, evidence_in
from hedgerow.tree.fit import samples_of


@with_shared_docs
class RuleClassifier(WithRules):
    """A short list of simplified rules, ending in a default class.

    The first rule that a row meets decides. A gap meets only a condition that says "or missing",
    and a category that training never saw counts as a gap.

    Parameters
    ----------
    max_rules
        A budget for the number of rules, not counting the default.
    {stakes}
    {shared}

    Attributes
    ----------
    rules_ : sequence of Rule
        In order. The last has no conditions.

    Examples
    --------
    >>> import hedgerow as hr
    >>> model = hr.RuleClassifier().fit(hr.load_example("penguins"), "species")
    >>> model.rules_[-1].conditions
    ()
    """

    _model_type = RuleList

    max_rules: int | None

    def __init__(
        self,
        max_rules: int | None = None,
        *,
        class_weight: Any = None,
        costs: Any = None,
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_whole("max_rules", self.max_rules, 0)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the rules. The arguments are those of a tree's ``fit``."""
        self._check_parameters()
        if is_distributed(X):
            raise HedgerowError(
                "RuleClassifier (--model rules) is not supported on a cluster. "
                "Fit it on a sample, or read a tree's rules."
            )
        training = learn(X, y, "classes", self._hints(), sample_weight, self.n_jobs)
        rules = self._fit_encoded(training)
        return self._adopt(with_sketch(rules, training.values, training.labels))

    def _fit_encoded(self, training: Training, may_have_copies: bool = True) -> RuleList:
        samples, weighting = samples_of(training), self._stakes(training.schema, training.totals)
        evidence = evidence_in(samples) if may_have_copies else Evidence(samples)
        with ThreadPool(self.n_jobs, training.values.size) as pool:
            return learn_rules(training.schema, evidence, weighting, self.max_rules, pool)

    @property
    def rules_(self) -> Rules:
        return self._fitted.rules

    def _rules_taken(self, values: Floats) -> tuple[Ints, Ints, Floats]:
        deciding = self._model.deciding_rules(values, self.n_jobs)
        return np.arange(len(deciding)), deciding, np.ones(len(deciding))

    def _explain(self, row: Row) -> Explanation:
        return explain_rules(self._model, row)

    def _size(self) -> tuple[int, str]:
        return len(self._model.premises), "rules"

    def _answer(self, values: Floats, with_probabilities: bool) -> tuple[Ints, Floats]:
        deciding = self._model.deciding_rules(values, self.n_jobs)
        return self._model.outputs[deciding], self._model.probabilities[deciding]
