"""Merging equal rows before growing changes nothing that a user can see."""

from collections import Counter

import numpy as np
import pytest

import hedgerow as hr
from hedgerow.codebook import Hints, learn
from hedgerow.repeats import counting
from hedgerow.repeats.counting import count_rows, sample_hashes


def survey(seed, n_rows=1_500):
    random = np.random.default_rng(seed)
    a, b, c = random.integers([[2], [3], [6]], size=(3, n_rows)).astype(float)
    y = (a + b + c % 3 + random.normal(size=n_rows)).round().clip(1, 3)
    c[random.random(n_rows) < 0.1 * (seed % 2)] = np.nan
    return {"a": a, "b": np.array([*"xyz"])[b.astype(int)], "c": c}, y.astype(int)


@pytest.mark.parametrize("kind", [hr.C45Classifier, hr.ID3Classifier])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("seed", range(6))
def test_the_model_is_that_of_the_rows_one_by_one(kind, class_weight, seed, monkeypatch):
    X, y = survey(seed)
    if seed >= 4:  # copies, which the sketch allows for
        X, y = {name: cells[:60].repeat(20) for name, cells in X.items()}, y[:60].repeat(20)
    training = learn(X, y, "classes", Hints())
    assert len(count_rows(training.values, training.labels).targets) < 150
    merged = kind(class_weight=class_weight).fit(X, y)
    monkeypatch.setattr(counting, "_WORTH_MERGING", 0)
    whole = kind(class_weight=class_weight).fit(X, y)
    assert str(merged) == str(whole)
    np.testing.assert_allclose(merged.predict_proba(X), whole.predict_proba(X), atol=1e-12)
    assert merged.tree_.schema.row_filters == whole.tree_.schema.row_filters
    assert merged.tree_.schema.summary == whole.tree_.schema.summary


def test_rows_that_only_share_a_hash_stay_apart():
    x = np.tile([1.5, np.nextafter(1.5, 2)], 50)
    assert count_rows(x[None], np.zeros(100)).every.distinct_share == 0.01
    assert count_rows(x[None], np.zeros(100)).counts is None


@pytest.mark.parametrize("n_values", [5, 60_000])
def test_a_sample_has_the_lowest_hashes_with_their_counts(n_values):
    hashes = np.random.default_rng(0).integers(n_values, size=50_000, dtype=np.uint64)
    expected = sorted(Counter(hashes.tolist()).items())[: counting.MOST_HASHES]
    for counts, unit in (None, 1), (np.full(50_000, 0.5), 0.5):
        sample = sample_hashes(hashes, counts)
        assert list(zip(sample.hashes, sample.counts / unit, strict=True)) == expected


@pytest.mark.parametrize(
    ("repeated", "times", "matters"),
    [(range(200, 220), 1, False), (range(20), 1, True), ([200], 100, True), ([], 0, False)],
)
def test_a_few_repeats_matter_only_in_a_rare_class_or_of_one_row(repeated, times, matters):
    rows = np.append(np.arange(30_000), np.repeat(list(repeated), times)).astype(float)
    assert count_rows(rows[None], (rows < 100).astype(float), None, 2).has_repeats == matters
