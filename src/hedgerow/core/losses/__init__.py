"""The losses by which a model of a numeric target is fitted and scored. Each is one module."""

from numbers import Real
from typing import Any

from hedgerow.core.losses.base import IDENTITY, LOG, LOGIT, Link, Loss
from hedgerow.core.losses.gamma import GAMMA
from hedgerow.core.losses.log_loss import LOG_LOSS
from hedgerow.core.losses.poisson import POISSON
from hedgerow.core.losses.squared import SQUARED
from hedgerow.core.losses.tweedie import TWEEDIE, TweedieLoss
from hedgerow.errors import HedgerowError, quote

LOSSES: dict[str, Loss] = {loss.name: loss for loss in (SQUARED, POISSON, GAMMA, TWEEDIE)}

__all__ = ["GAMMA", "IDENTITY", "LOG", "LOGIT", "LOSSES", "POISSON", "SQUARED", "TWEEDIE"]
__all__ += ["LOG_LOSS", "Link", "Loss", "loss_for", "loss_of_power"]


def loss_of_power(power: float) -> Loss:
    """Give the loss under which a target's variance is this power of its mean."""
    named = {loss.variance_power: loss for loss in LOSSES.values()}
    return named.get(power) or TweedieLoss(power)


def loss_for(setting: Any) -> Loss:
    """Give the loss that a user's ``loss=`` stands for: a name, or a Tweedie power."""
    if isinstance(setting, str) and setting in LOSSES:
        return LOSSES[setting]
    if isinstance(setting, Real) and 1 < float(setting) < 2:
        return TweedieLoss(float(setting))
    raise HedgerowError(
        f"loss must be one of {', '.join(map(repr, LOSSES))}, or a Tweedie power above 1 and "
        f"below 2, not {quote(setting)}."
    )
