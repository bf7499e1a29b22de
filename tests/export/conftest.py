"""Running an export in any target, those included that hedgerow cannot run itself."""

import subprocess
from dataclasses import replace

import engines
import onnx
import pytest
from export_cases import TEXTBOOK

import hedgerow as hr
from hedgerow.export import targets
from hedgerow.export.targets.sql.databases import DIALECTS


@pytest.fixture
def verify(tmp_path, monkeypatch):
    def check(model, target, table, **options):
        if target in engines.ENGINES:
            monkeypatch.setitem(
                targets.TARGETS, "sql", replace(targets.TARGETS["sql"], run=engines.run)
            )
        to = "sql" if target in DIALECTS else target
        if to == "pmml" and getattr(model, "n_leaves_", 1) > 1 and type(model) in TEXTBOOK:
            with pytest.raises(hr.HedgerowError, match="PMML cannot give"):
                model.export(tmp_path / "model.pmml")
            return
        model.export(
            path := tmp_path / f"model.{to}",
            to,
            dialect=target if to == "sql" else "sqlite",
            verify=table,
            **options,
        )
        if to == "c":
            strict = [
                "-std=c99",
                "-Wall",
                "-Wextra",
                "-Wpedantic",
                "-Wshadow",
                "-Wconversion",
                "-Werror",
                "-O2",
            ]
            subprocess.run(["gcc", *strict, "-c", path, "-o", tmp_path / "model.o"], check=True)
        if to == "onnx":
            onnx.checker.check_model(path, full_check=True)

    return check
