"""An honest score: on rows that the model has not seen, beside the simplest rival."""

from hedgerow.evaluation.results import ClassEvaluation, Evaluation, NumberEvaluation
from hedgerow.evaluation.run import evaluate

__all__ = ["ClassEvaluation", "Evaluation", "NumberEvaluation", "evaluate"]
