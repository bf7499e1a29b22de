"""An honest score: on rows that the model has not seen, beside the simplest baseline."""

from hedgerow.evaluation.results import ClassEvaluation, Evaluation, NumberEvaluation
from hedgerow.evaluation.run import cross_validate, score_fitted

__all__ = ["ClassEvaluation", "Evaluation", "NumberEvaluation", "cross_validate", "score_fitted"]
