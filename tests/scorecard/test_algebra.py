"""The Newton step's solver agrees with NumPy's inverse."""

import numpy as np
import pytest

from hedgerow.scorecard.smooth.algebra import solved


@pytest.mark.parametrize("size", [1, 64, 65, 301])
@pytest.mark.parametrize("is_definite", [True, False])
def test_a_step_and_its_variances_are_those_of_the_inverse(size, is_definite):
    random = np.random.default_rng(size)
    rows, gradient = random.normal(size=(2 * size, size)), random.normal(size=size)
    information = rows.T @ rows
    information[0, 0] *= 1 if is_definite else -1
    step, variances = solved(information, gradient)
    assert step == pytest.approx(np.linalg.solve(information, gradient))
    assert variances == pytest.approx(np.linalg.inv(information).diagonal())
