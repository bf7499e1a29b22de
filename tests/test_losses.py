"""Each loss against scikit-learn's deviance, and its gradient against a finite difference."""

import numpy as np
import pytest
from sklearn.metrics import mean_tweedie_deviance

from hedgerow.core.losses import LOSSES


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    return random.poisson(1.5, 50).astype(float), random.uniform(0.2, 4, 50), random.random(50)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_the_deviance_is_scikit_learns(loss, rows):
    targets, predicted, weights = rows
    given = {"sample_weight": weights, "power": loss.variance_power}
    found = np.average(loss.deviance(targets, predicted), weights=weights)
    assert found == pytest.approx(mean_tweedie_deviance(targets, predicted, **given))
    sums = weights.sum(), weights @ targets, weights @ loss.target_term(targets)
    expected = mean_tweedie_deviance(targets, np.full(50, 2.0), **given)
    assert loss.summed_deviance(*sums, 2.0) / weights.sum() == pytest.approx(expected)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_the_gradient_is_the_slope_of_the_deviance_on_the_scale_of_the_link(loss, rows):
    targets, predicted, _ = rows
    above, below = (
        loss.deviance(targets, loss.link.inverse(loss.link.apply(predicted) + step))
        for step in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(loss.gradient(targets, predicted), (above - below) / 2e-6, atol=1e-6)
