"""What takes a card's place in a fold whose training rows all have one class.

No finite points give a probability of 1, so such rows have no card. A tree would be one leaf.
"""

from dataclasses import dataclass

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Training
from hedgerow.core.learner import Learner
from hedgerow.core.model import Predictions
from hedgerow.scorecard.card.lines import Figures
from hedgerow.scorecard.card.model import Card


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OneClassCard(Card):
    """A card without lines, which gives every row the one class."""

    def predict(self, values: Floats, with_probabilities: bool, n_jobs: int | None) -> Predictions:
        n_rows = values.shape[1]
        return Predictions(np.zeros(n_rows, np.int64), np.ones((n_rows, 1)))


@dataclass(frozen=True, kw_only=True, eq=False)
class OneClassLearner(Learner):
    def _learn(self, training: Training, may_have_copies: bool) -> OneClassCard:
        weight = training.weights.sum()
        figures = Figures(*np.array([len(training.weights), weight, weight]))
        return OneClassCard(schema=training.schema, groups=(), base=0.0, figures=figures)
