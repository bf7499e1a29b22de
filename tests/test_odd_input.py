"""Odd tables and mutated files end in a result or a clear error. Kernels check bounds here."""

import contextlib
import datetime as dt
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_parts import SAMPLES, parts_of, repacked
from tables import ESTIMATORS, calls, mixed

import hedgerow as hr

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROWS = mixed(40, 5).join(calls(40))

NUMBERS = st.one_of(
    st.floats(),
    st.integers(-3, 3),
    st.sampled_from([1e308, -1e308, 5e-324, 1e-300, 2**63, 10**400]),
)
WORDS = st.one_of(
    st.sampled_from(
        ["a", "A", "b", "", "?", "NA", "1", "1,5", "007", "5%", "1/2/2024", "2024-01-31", "1e999"]
    ),
    st.text(max_size=3),
)
OTHERS = st.one_of(
    st.none(),
    st.booleans(),
    st.dates(),
    st.datetimes(),
    st.timedeltas(dt.timedelta(0), dt.timedelta(9)),
    st.binary(max_size=2),
    st.decimals(places=2),
    st.just([1]),
)
COLUMNS = [
    st.none(),
    NUMBERS,
    st.floats(allow_infinity=False),
    st.integers(0, 2),
    WORDS,
    st.sampled_from("pq"),
    st.dates(),
    st.one_of(NUMBERS, WORDS, OTHERS),
]


@st.composite
def odd_tables(draw):
    n_rows = draw(st.sampled_from([0, 1, 2, 3, 6, 14]))
    cells = [
        draw(st.lists(draw(st.sampled_from(COLUMNS)), min_size=n_rows, max_size=n_rows))
        for _ in range(draw(st.integers(1, 3)))
    ]
    labels = draw(
        st.sampled_from(
            [
                st.just("one"),
                st.integers(0, 2),
                st.integers(0, 2),
                st.sampled_from(["p", "q", None]),
                *COLUMNS[1:],
            ]
        )
    )
    table = {f"c{place}": column for place, column in enumerate(cells)}
    return pd.DataFrame(table, dtype=object) if draw(st.booleans()) else table, draw(
        st.lists(labels, min_size=n_rows, max_size=n_rows)
    )


def use(model, table):
    assert str(model) and str(model.codebook_)  # noqa: PT018
    outputs = model.predict(table)
    if hasattr(model, "classes_"):
        assert set(outputs) <= set(model.classes_)
        np.testing.assert_allclose(model.predict_proba(table).sum(axis=1), 1)
    else:
        assert not np.isnan(outputs).any()
    explanation = model.explain(table, 0)
    assert str(explanation) and json.dumps(explanation.to_dict())  # noqa: PT018
    return outputs


@pytest.mark.parametrize("kind", ESTIMATORS)
@given(training=odd_tables(), new=odd_tables())
def test_odd_tables(kind, training, new, tmp_path_factory):
    try:
        model = kind().fit(*training)
    except hr.HedgerowError:
        return
    path = tmp_path_factory.getbasetemp() / "odd.hedgerow"
    model.save(path)
    np.testing.assert_array_equal(use(hr.load(path), training[0]), use(model, training[0]))
    with contextlib.suppress(hr.DataError):
        model.predict(new[0])
    with contextlib.suppress(hr.DataError):
        assert str(hr.evaluate(kind(), *training, cv=2))


def mutate_json(data, node):
    """Replace or remove one value, somewhere below ``node``."""
    key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    if isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 7)):
        mutate_json(data, node[key])
    elif data.draw(st.integers(0, 5)):
        node[key] = data.draw(
            st.sampled_from(
                [
                    None,
                    True,
                    -1,
                    0,
                    1,
                    2,
                    10**30,
                    0.5,
                    1e308,
                    float("nan"),
                    "",
                    "size",
                    "date",
                    "\ud800",
                    [],
                    {},
                    [[]],
                ]
            )
        )
    else:
        del node[key]


def mutate_array(data, content):
    array = np.load(io.BytesIO(content))
    if array.size and data.draw(st.integers(0, 4)):
        values = [-2, -1, 0, 1, 2, 3, 99, 2**31 - 1] + [np.nan, np.inf, 1e300, 1e-320, 0.5] * (
            array.dtype.kind == "f"
        )
        value = np.array(data.draw(st.sampled_from(values))).astype(array.dtype)
        array.flat[data.draw(st.integers(0, array.size - 1))] = value
    else:
        array = data.draw(
            st.sampled_from(
                [
                    array[1:],
                    array[None],
                    array * 0,
                    array.clip(-1e30, 1e30).astype("f4")
                    if array.dtype.kind == "f"
                    else array.astype("f4"),
                    array.astype(object),
                    array.T,
                ]
            )
        )
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


@pytest.mark.parametrize("name", [kind.__name__ for kind in ESTIMATORS])
@pytest.mark.parametrize("header", [True, False])
@given(data=st.data())
def test_mutated_model_files(name, header, data, tmp_path_factory):
    versions = sorted(path.parent.name for path in SAMPLES.glob(f"v*/{name}.hedgerow"))
    parts = dict(parts_of(name, data.draw(st.sampled_from(versions))))
    if header:
        mutate_json(data, content := json.loads(parts["model.json"]))
        parts["model.json"] = json.dumps(content)
    else:
        part = data.draw(st.sampled_from(sorted(set(parts) - {"model.json"})))
        parts[part] = mutate_array(data, parts[part])
    with contextlib.suppress(hr.HedgerowError), np.errstate(all="ignore"):
        use(hr.load(repacked(tmp_path_factory.getbasetemp() / "mutant", parts)), ROWS)


@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 8))
def test_a_flipped_bit_or_a_cut_never_changes_an_answer(place, bit, tmp_path_factory):
    original = SAMPLES / "v1" / "C45Classifier.hedgerow"
    content, path = bytearray(original.read_bytes()), tmp_path_factory.getbasetemp() / "flipped"
    place = int(place * len(content))
    content[place] ^= 1 << bit & 255
    path.write_bytes(content[:place] if bit == 8 else content)
    with contextlib.suppress(hr.ModelFileError):
        np.testing.assert_array_equal(
            hr.load(path).predict_proba(mixed(40)), hr.load(original).predict_proba(mixed(40))
        )


ARFF = (
    "@relation r\n@attribute 'a b' {x,'y z'}\n@attribute n real\n@attribute d date \"yyyy-MM-dd\"\n"
    "@attribute s string\n@data\nx,1,2024-01-31,w\n{0 'y z', 1 2}\n"
)
CSV = 'Title,,\n\na,"b c",y\n1,"x,""y",p\n2,z,q\n'
PIECES = [
    "",
    "{",
    "}",
    "'",
    '"',
    ",",
    ";",
    "%",
    "\n",
    "\r",
    " ",
    "\\",
    "?",
    "@attribute",
    "@data",
    "relational",
    "date",
    "9" * 30,
    "\0",
    "é",
    "yyyy",
    "sep=\n",
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.arff", ARFF),
        ("a.csv", CSV),
        ("a.jsonl", '{"a": 1, "b": "x"}\n{"a": 2.5, "c": [null]}\n'),
    ],
)
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 3, 30]), st.sampled_from(PIECES)),
        min_size=1,
        max_size=4,
    )
)
def test_mutated_tables(name, content, edits, tmp_path_factory):
    for place, length, piece in edits:
        start = int(place * len(content))
        content = content[:start] + piece + content[start + length :]
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(content.encode())
    with contextlib.suppress(hr.DataError):
        table = hr.read_table(path)
        table.validate(full=True)
        assert len(hr.Codebook.from_table(table)) == table.num_columns
