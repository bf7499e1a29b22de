"""What every loss has: a name, the target's domain, a deviance, its gradient and a link."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.errors import DataError, quote

SMALLEST_RATE = 1e-12
"""A prediction of 0 counts as this, so that one event has a finite deviance. Callers first scale
the targets to about 1."""


class Link(NamedTuple):
    """The function that maps a prediction to the scale on which a model's parts add up."""

    name: str
    apply: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    """The derivative of the inverse, as a function of the prediction."""


def _log_odds(probabilities: Floats) -> Floats:
    return np.log(probabilities) - np.log1p(-probabilities)


def _logistic(log_odds: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds))


def _logistic_slope(probabilities: Floats) -> Floats:
    return probabilities * (1 - probabilities)


IDENTITY = Link("identity", np.positive, np.positive, np.ones_like)
LOG = Link("log", np.log, np.exp, np.positive)
LOGIT = Link("logit", _log_odds, _logistic, _logistic_slope)


@dataclass(frozen=True)
class Loss(ABC):
    """A deviance. That of a numeric target assumes that its variance is a power of its mean."""

    name: ClassVar[str]
    """As users give it, in ``loss=``."""
    measure: ClassVar[str]
    """What a verdict calls the loss."""
    link: ClassVar[Link]
    variance_power: ClassVar[float]
    lowest_target: ClassVar[float]
    """The lower end of the target's domain."""

    @property
    def setting(self) -> str | float:
        """The value of ``loss=`` that gives this loss, as model files hold it."""
        return self.name

    @property
    def takes_exposure(self) -> bool:
        """Whether a prediction is a rate per unit of exposure, so that weights keep their unit."""
        return self.link.name == LOG.name

    @abstractmethod
    def target_term(self, targets: Floats) -> Floats:
        """The part of a row's deviance that does not depend on the prediction."""

    @abstractmethod
    def summed_deviance(
        self, weights: Floats, targets: Floats, target_terms: Floats, predicted: Floats
    ) -> Floats:
        """The deviance of a group of rows that share one prediction.

        The first three arguments are sums over the group: of the weights, of the weighted targets
        and of the weighted ``target_term``.
        """

    def deviance(self, targets: Floats, predicted: Floats) -> Floats:
        """Each row's deviance, for a weight of 1."""
        weights = np.ones(len(targets))
        return self.summed_deviance(weights, targets, self.target_term(targets), predicted)

    def gradient(self, targets: Floats, predicted: Floats) -> Floats:
        """The derivative of each row's deviance by its prediction, on the scale of the link."""
        return 2 * (predicted - targets) * self.link.slope(predicted) / self.variance(predicted)

    def variance(self, predicted: Floats) -> Floats:
        """The variance of a target with this mean, up to a factor that all rows share."""
        return predicted**self.variance_power

    def allows(self, lowest: float) -> bool:
        """Whether targets that go down to ``lowest`` are within the domain."""
        return lowest >= self.lowest_target

    def check_domain(self, name: str, lowest: float) -> None:
        """Refuse the target called ``name`` if its lowest value is outside the domain."""
        if not self.allows(lowest):
            raise DataError(
                f"{self.name.capitalize()} loss needs values from {self.lowest_target:g}, "
                f"and the target {quote(name)} goes down to {lowest:g}."
            )
