"""The losses by which a model of a numeric target is fitted and scored. Each is one module."""

from hedgerow.core.losses.base import IDENTITY, LOG, LOGIT, Link, Loss
from hedgerow.core.losses.poisson import POISSON
from hedgerow.core.losses.squared import SQUARED

LOSSES: dict[str, Loss] = {loss.name: loss for loss in (SQUARED, POISSON)}

__all__ = ["IDENTITY", "LOG", "LOGIT", "LOSSES", "POISSON", "SQUARED", "Link", "Loss"]
