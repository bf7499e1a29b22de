"""Small, wild and oddly written tables, and the cards that they are to give."""

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr


def conditions(card):
    return card.points_table()["condition"].to_pylist()


@pytest.mark.parametrize("n_rows", [14, 20])
def test_a_straight_line_through_a_few_rows_is_no_noise(n_rows):
    x = np.arange(n_rows) / 2
    assert hr.ScorecardRegressor().fit({"x": x}, x).score({"x": x}, x) > 0.7
