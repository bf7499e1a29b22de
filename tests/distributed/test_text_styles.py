"""Partitions must agree on how to read text that reads two ways."""

import weakref
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from test_cluster import client  # noqa: F401

import hedgerow as hr

DATES = pd.date_range("2024-01-01", periods=90)
DAY_FIRST, MONTH_FIRST = ["01/02/2024", "13/02/2024"], ["01/02/2024", "02/13/2024"]


def trained(cells):
    return hr.TreeClassifier().fit({"x": cells}, [row > 20 for row in range(len(cells))])


def in_pairs(cells):
    return dd.from_pandas(pd.DataFrame({"x": cells}), chunksize=2)


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (DATES, [*DAY_FIRST, "2024-01-05", None, *MONTH_FIRST]),
        (range(900, 3_000, 10), ["1.250", "1.5", "7", "8", "1.250", "1.250.000"]),
    ],
)
def test_partitions_that_disagree_are_refused(old, new):
    with pytest.raises(hr.DataError, match=r"In partition 2: Column 'x'.*Spell it one way"):
        trained(old).predict(in_pairs(new)).compute()


@pytest.mark.usefixtures("client")
def test_partitions_that_agree_answer_as_one_table():
    model, table = trained(DATES), in_pairs([*DAY_FIRST, "2024-01-05", None, *DAY_FIRST])
    expected = model.predict(table.compute()).tolist()
    assert table.assign(answer=model.predict(table)).compute()["answer"].tolist() == expected
    assert model.predict(table).head(2).tolist() == expected[:2]
    assert model.predict_proba(table).compute().shape == (6, 2)


def test_typed_partitions_do_not_wait_for_each_other():
    def load(number):
        assert number
        return pd.DataFrame({"x": DATES})

    table = dd.from_map(load, range(2), meta=pd.DataFrame({"x": DATES[:0]}))
    assert len(trained(DATES).predict(table).partitions[1].compute(scheduler="sync")) == 90


def test_comparing_styles_holds_few_partitions():
    loaded, held = [], []

    def load(start):
        held.append(sum(part() is not None for part in loaded))
        loaded.append(weakref.ref(part := pd.DataFrame({"x": DAY_FIRST}, [start, start + 1])))
        return part

    with dask.config.set({"dataframe.convert-string": False, "scheduler": "sync"}):
        parts = [dask.delayed(load)(start) for start in range(0, 60, 2)]
        table = dd.from_delayed(parts, {"x": object}, range(0, 61, 2), verify_meta=False)
        table.assign(answer=trained(DATES).predict(table)).count().compute()
    assert max(held) < 5


@pytest.mark.parametrize("output", ["scored", "scored.csv"])
def test_files_that_disagree_are_refused(client, cli, output):  # noqa: F811
    trained(DATES).save("m")
    Path("data").mkdir()
    for name, cells in (("a", DAY_FIRST), ("b", MONTH_FIRST)):
        pd.DataFrame({"x": cells, "n": 1}).to_csv(f"data/{name}.csv", index=False)
    cluster = ["--scheduler", client.scheduler.address]
    refusal = cli("predict", "m", "data", *cluster, "-o", output, fails=True).err
    assert "b.csv" in refusal
    assert "Spell it one way" in refusal
    assert not Path(output).exists()


@pytest.mark.usefixtures("client")
def test_a_targets_unit_and_a_columns_markers_hold_in_every_partition():
    table = pd.DataFrame({"x": [-9, 1, 2] * 20, "y": [f"{mass} kg" for mass in range(60)]})
    model = hr.TreeRegressor(missing={"x": -9})
    book = model.fit(dd.from_pandas(table, 3), "y").codebook_
    assert (book["x"].gaps, book.target.unit) == (20, "kg")
    table.loc[40:, "y"] = "5 lb"
    with pytest.raises(hr.DataError, match="'5 lb' cannot be read"):
        model.fit(dd.from_pandas(table, 3), "y")
