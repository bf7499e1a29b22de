"""What a fresh notebook shows."""

import base64

import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")

_SETUP = """import pyarrow as pa
import hedgerow as hr
table = hr.load_example("penguins")
table = table.rename_columns({"flipper_length_mm": "<i>flipper</i>"})
tree = hr.TreeClassifier().fit(table, "species")
knn = hr.KNNClassifier().fit(table, "species")
mass = hr.TreeRegressor(max_leaves=4).fit(table, "body_mass_g")
assert type(tree.rule_table()) is type(tree.size_table()) is pa.Table"""
_PLOTS = [
    "tree.plot_sizes()",
    "knn.plot_scores()",
    "knn.plot_neighbors(table)",
    "hr.evaluate(tree, table, 'species', cv=2).plot()",
]
_TABLES = [
    "tree.rule_table()",
    "mass.rule_table()[:2]",
    "tree.explain(table, 0)",
    "knn.explain(table, 0)",
    "mass.explain(table, 0)",
    "tree.size_table()",
    "hr.KNNRegressor(1).fit({'rate': [3.5, 9], 'y': [1, 2]}, 'y').similar({'rate': 3}, 1)",
    "hr.evaluate(hr.TreeClassifier(), table, 'sex', cv=2).gains()",
]
_OTHERS = ["table", "tree.rule_table().append_column('lift', tree.rule_table()['conditions'])"]


def test_a_fresh_notebook_shows_plots_and_tables(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    sources = [_SETUP, *_PLOTS, *_TABLES, *_OTHERS, "tree.draw()"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.NotebookClient(notebook, timeout=300, kernel_name="python3").execute()
    shown = {
        cell.source: [output.data for output in cell.outputs if "data" in output]
        for cell in notebook.cells
    }
    for source in _PLOTS:
        (output,) = shown[source]
        assert base64.b64decode(output["image/png"]).startswith(b"\x89PNG")
    for source in _TABLES:
        html = shown[source][0]["text/html"]
        assert "<td" in html
        assert "<i>" not in html
    assert ">3.5</td>" in shown[_TABLES[-2]][0]["text/html"]
    assert "&lt;i&gt;flipper" in shown["tree.rule_table()"][0]["text/html"]
    assert shown["mass.rule_table()[:2]"][0]["text/html"].count("<tr>") == 3
    assert [list(shown[source][0]) for source in _OTHERS] == [["text/plain"]] * 2
    assert "<svg" in shown["tree.draw()"][0]["image/svg+xml"]
