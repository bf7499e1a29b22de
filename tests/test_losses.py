"""Each loss against scikit-learn's deviance, and its gradient against a finite difference."""

import numpy as np
import pytest
from sklearn.metrics import mean_tweedie_deviance

from hedgerow.core.losses import LOSSES, TWEEDIE, loss_for, loss_of_power
from hedgerow.errors import HedgerowError

EVERY = LOSSES | {str(power): loss_for(power) for power in (1.05, 1.9)}


@pytest.fixture
def rows(loss):
    random = np.random.default_rng(0)
    targets = random.poisson(1.5, 50) + (0.0 if loss.allows(0) else 0.01)
    return targets, random.uniform(0.2, 4, 50), random.random(50)


@pytest.mark.parametrize("loss", EVERY.values(), ids=EVERY)
def test_the_deviance_is_scikit_learns(loss, rows):
    targets, predicted, weights = rows
    given = {"sample_weight": weights, "power": loss.variance_power}
    found = np.average(loss.deviance(targets, predicted), weights=weights)
    assert found == pytest.approx(mean_tweedie_deviance(targets, predicted, **given))
    sums = weights.sum(), weights @ targets, weights @ loss.target_term(targets)
    expected = mean_tweedie_deviance(targets, np.full(50, 2.0), **given)
    assert loss.summed_deviance(*sums, 2.0) / weights.sum() == pytest.approx(expected)


@pytest.mark.parametrize("loss", EVERY.values(), ids=EVERY)
def test_the_gradient_is_the_slope_of_the_deviance_on_the_scale_of_the_link(loss, rows):
    targets, predicted, _ = rows
    above, below = (
        loss.deviance(targets, loss.link.inverse(loss.link.apply(predicted) + step))
        for step in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(loss.gradient(targets, predicted), (above - below) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("loss", EVERY.values(), ids=EVERY)
def test_a_loss_is_found_again_by_its_setting_and_by_its_power(loss):
    assert loss_for(loss.setting) == loss_of_power(loss.variance_power) == loss
    assert loss_for(np.float32(1.5)) == TWEEDIE


@pytest.mark.parametrize("setting", [1, 2, 0.5, np.nan, True, None, "Gamma", "1.5", [1.5]])
def test_any_other_setting_is_refused(setting):
    with pytest.raises(HedgerowError, match="or a Tweedie power above 1 and below 2"):
        loss_for(setting)
