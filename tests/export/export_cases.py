"""The targets that the tests run, and rows that are hard for them."""

import shutil
from itertools import cycle

import engines
import numpy as np
import pandas as pd
import pytest

import hedgerow as hr

TEXTBOOK = (hr.ID3Classifier, hr.C45Classifier)
NEEDS_GCC = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
NATIVE = pytest.param("native", marks=NEEDS_GCC)
DEPLOYED = ["sqlite", "duckdb", engines.IN_POSTGRES, engines.IN_MYSQL, engines.IN_PMML]
TARGETS = [
    "python",
    "onnx",
    pytest.param("c", marks=NEEDS_GCC),
    NATIVE,
    engines.needing("csharp", shutil.which("mcs"), "Mono's mcs is not installed"),
    *DEPLOYED,
]
WITH_SPARK = [*TARGETS, engines.IN_SPARK]
"""Spark takes seconds over each query, so it joins only some tests."""


def hard_rows(model, table, most=400):
    """Rows as they are, with gaps, with unseen categories, and on each side of each threshold."""
    random, book = np.random.default_rng(0), model.codebook_
    every = book.decode(book.encode(table)).to_pandas().astype(object)
    every = every.where(every.notna(), None)
    plain = every.iloc[random.permutation(len(every))[:most]].reset_index(drop=True)
    by_category = np.array([bool(book[name].categories) for name in plain])
    parts = [
        plain,
        plain.mask(random.random(plain.shape) < 0.2, None),
        plain.mask((random.random(plain.shape) < 0.2) & by_category, "never seen"),
    ]
    codes, edges = book.encode(table).T, []
    for rule in model.rules_:
        meeting = np.all(
            [part.holds(codes[book.schema.feature_index[part.column]]) for part in rule.conditions]
            or [[True]],
            axis=0,
        )
        row = every.iloc[meeting.argmax()].to_dict()
        for part in rule.conditions:
            for bound in (bound for bound in (part.above, part.up_to) if np.isfinite(bound)):
                if part.feature.is_temporal:
                    sides = [part.feature.value(bound + step) for step in (-1e-6, 0, 1e-6)]
                else:
                    sides = [np.nextafter(bound, -np.inf), bound, np.nextafter(bound, np.inf)]
                edges.append(((part.column, bound), [row | {part.column: side} for side in sides]))
    return pd.concat(
        [
            *parts,
            pd.DataFrame(
                [row for rows in dict(edges).values() for row in rows],
                columns=plain.columns,
                dtype=object,
            ),
        ]
    )


def disguised(table):
    """Awkward names for all columns but the last, and the most varied number as a timestamp."""
    frame = table.to_pandas()
    numbers = frame.iloc[:, :-1].select_dtypes("number")
    if numbers.shape[1]:
        ranks = numbers[name := numbers.nunique().idxmax()].rank(method="dense")
        frame[name] = pd.Timestamp("1969-06-01") + pd.to_timedelta(ranks * 90_061_000_007, "us")
    marks = cycle(['"{}" x', "it's {}", "{}.é", "select {}", "`{}`", "{} \\ %s"])
    return frame.rename(columns={name: next(marks).format(name) for name in frame.columns[:-1]})
