"""The training summary and the notice of drift, on a cluster of threads."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone

import hedgerow as hr


@pytest.fixture(scope="module")
def client():
    local = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with dask.config.set({"hedgerow.rows-per-task": 4_000}), Client(**local) as connected:
        yield connected


def sorted_rows(n_rows):
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=n_rows))
    colour = rng.choice(["red", "blue"], n_rows)
    return pd.DataFrame({"x": x, "colour": colour, "y": np.where(x > 0.5, "yes", "no")})


@pytest.mark.parametrize("n_rows", [500, 11_000])
@pytest.mark.parametrize("model", [hr.C45Classifier(prune=False), hr.KNNClassifier(k=3)], ids=repr)
def test_the_summary_is_that_of_a_local_fit(client, model, n_rows, tmp_path):
    rows = sorted_rows(n_rows)
    rows["shop"] = [f"shop {row * row % 101}" for row in range(n_rows)]
    rows.loc[: n_rows // 20, "y"] = None
    clone(model).fit(dd.from_pandas(rows, 3), "y").save(tmp_path / "model")
    found, expected = hr.load(tmp_path / "model"), clone(model).fit(rows, "y")
    assert found.codebook_.schema.summary == expected.codebook_.schema.summary
    assert hr.drift(found, rows.assign(x=rows.x + 1)).drifted == ["x"]


@pytest.mark.parametrize("output", ["scored", "scored.csv"])
@pytest.mark.parametrize(("factor", "n_notices"), [(1, 0), (60, 1)])
def test_predict_judges_the_partitions_together(client, cli, output, factor, n_notices):
    rows = sorted_rows(900)
    hr.C45Classifier().fit(rows, "y").save("model")
    dd.from_pandas(rows.assign(x=rows.x * factor), 3).to_parquet("new", write_index=False)
    done = cli("predict", "model", "new", "-o", output, "--scheduler", client.scheduler.address)
    assert done.err.count("far from the training rows") == n_notices
