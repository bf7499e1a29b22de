"""Every model on every real table of its sort: fitted, saved, printed, explained and exported."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score
from tables import CLASSIFIERS, ESTIMATORS
from test_printed_models import assert_text_gives_answers

import hedgerow as hr

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")

MOST_ROWS = 2_000


def cases():
    if "HEDGEROW_TABLES" not in os.environ:
        return [pytest.param(None, None, marks=pytest.mark.skip("HEDGEROW_TABLES is not set"))]
    root = Path(os.environ["HEDGEROW_TABLES"])
    return [
        pytest.param(kind, path, id=f"{kind.__name__}-{path.stem}")
        for kind in ESTIMATORS
        for path in sorted(root.glob(f"{'rare' if kind in CLASSIFIERS else 'numeric'}/*.parquet"))
    ]


@pytest.mark.parametrize(("kind", "path"), cases())
def test_a_model_of_a_real_table(kind, path, tmp_path):
    table = pd.read_parquet(path).sample(frac=1, random_state=0)[:MOST_ROWS]
    table = table.rename(columns=lambda name: re.sub(r"\W", "_", name))
    is_new = table.pop("fold") == 1
    old, new, target = table[~is_new], table[is_new], table.columns[-1]
    model = kind().fit(old, target)
    model.save(tmp_path / "model")
    loaded = hr.load(tmp_path / "model")
    assert str(loaded) == str(model)
    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))
    assert loaded.explain(new, 0).prediction == model.predict(new)[0]
    result = hr.evaluate(loaded, new, target, cv=None)
    if kind in CLASSIFIERS:
        is_second = new[target] == loaded.classes_[1]
        expected, found = roc_auc_score(is_second, loaded.predict_proba(new)[:, 1]), result.auc
    else:
        expected, found = r2_score(new[target], loaded.predict(new)), result.r2
        assert found > 0.1
    # A row that equals a training row is not scored.
    assert found == pytest.approx(expected, abs=0.05 if result.n_rows < len(new) else 1e-6)
    hr.write_report(loaded, tmp_path / "report.html", new)
    if hasattr(loaded, "rules_"):
        loaded.export(tmp_path / "model.py", verify=new)
    if hasattr(loaded, "rules_") and kind not in (hr.ID3Classifier, hr.C45Classifier):
        assert_text_gives_answers(loaded, new[:100])
