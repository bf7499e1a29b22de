"""An honest score: on rows that the model has not seen, beside the simplest baseline."""

from hedgerow.evaluation.class_results import ClassEvaluation
from hedgerow.evaluation.number_results import NumberEvaluation
from hedgerow.evaluation.results import Evaluation
from hedgerow.evaluation.run import cross_validate, score_fitted

__all__ = ["ClassEvaluation", "Evaluation", "NumberEvaluation", "cross_validate", "score_fitted"]
