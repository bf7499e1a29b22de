"""Scoring scorecards in folds that lack something, and their cut-offs, drift and notices."""

import numpy as np
import pytest
from tables import risks

import hedgerow as hr


@pytest.mark.parametrize("held_out_by", ["groups", "time"])
def test_a_fold_with_one_class_predicts_it(held_out_by):
    table = risks().assign(period=np.arange(1_500) // 500)
    table.loc[table["period"] < 2, "y"] = "good"
    model = hr.ScorecardClassifier(positive="bad", class_weight={"bad": 2}, cutoff=0.2)
    result = hr.evaluate(model, table, "y", cv=3, **{held_out_by: "period"})
    assert result.recall["bad"] == 0
    assert set(result.out_of_fold["p_good"].to_pylist()[-500:]) == {1}


def test_a_fold_may_lack_a_category_a_column_or_the_rows_for_min_leaf():
    table = risks().assign(once=[1.0] + [None] * 1_499)
    table.loc[0, "region"] = "abroad"
    model = hr.ScorecardClassifier(
        special={"region": "abroad", "once": 1}, monotone={"once": 1}, min_leaf=600
    )
    assert model.fit(table, "y").n_lines_ > 0
    assert hr.evaluate(model, table, "y", cv=3).n_rows == 1_500


@pytest.mark.parametrize("points_to_double", [20, -20])
def test_a_share_flags_as_many_training_rows_as_it_can(points_to_double):
    table = risks()
    weights = np.random.default_rng(0).uniform(1, 3, len(table))
    model = hr.ScorecardClassifier(points_to_double=points_to_double).fit(table, "y", weights)
    is_flagged = model.with_cutoff(share=0.1).predict(table) == "bad"
    risk = model.predict_proba(table)[:, 0]
    one_more = risk >= risk[~is_flagged].max()
    assert np.average(is_flagged, weights=weights) <= 0.1 < np.average(one_more, weights=weights)


def test_a_shift_is_found_and_points_give_a_notice():
    table = risks()
    model = hr.ScorecardClassifier().fit(table, "y")
    richer = table.assign(income=table["income"] + 40)
    assert hr.drift(model, richer).drifted_in_use == ["income"]
    with pytest.warns(hr.Notice, match="far from the training rows in 'income'"):
        model.points(richer)
