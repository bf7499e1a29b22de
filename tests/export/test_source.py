"""The Python, C and native exports, used as a programmer would use them."""

import runpy
import subprocess
import sys

import pytest
from export_cases import NEEDS_GCC

import hedgerow as hr


def test_the_python_module_stands_alone(tennis, tmp_path):
    hr.ID3Classifier().fit(tennis, "PlayTennis").export(tmp_path / "tennis.py")
    script = (
        "import tennis; row = {'Outlook': None, 'Humidity': 'high', 'Wind': 'Weak'}; "
        "print(tennis.predict(row), round(tennis.predict_proba(row)['No'], 3))"
    )
    assert (
        subprocess.check_output([sys.executable, "-S", "-c", script], cwd=tmp_path, text=True)
        == "Yes 0.357\n"
    )
    with pytest.raises(ValueError, match="no column 'Outlook'"):
        runpy.run_path(str(tmp_path / "tennis.py"))["predict"]({})


@NEEDS_GCC
def test_a_program_links_to_the_library(tennis, tmp_path):
    hr.ID3Classifier().fit(tennis, "PlayTennis").export(tmp_path / "libtennis.so", name="tennis")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "libtennis.h"\nint main(void) {\n'
        'tennis_value row[TENNIS_N_COLUMNS] = {{0, "Sunny"}, {0, "High"}, {0, NULL}};\n'
        "puts(tennis_classes[tennis_predict(row, NULL)]); }"
    )
    subprocess.run(["gcc", "main.c", "./libtennis.so", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["./main"], cwd=tmp_path, text=True) == "No\n"


@NEEDS_GCC
def test_c_refuses_fast_math_and_takes_a_compiler_with_backslashes(tennis, tmp_path, monkeypatch):
    (compiler := tmp_path / "tools\\gcc").write_text('#!/bin/sh\nexec gcc "$@"\n')
    compiler.chmod(0o755)
    model = hr.ID3Classifier().fit(tennis, "PlayTennis")
    monkeypatch.setenv("CC", str(compiler))
    model.export(tmp_path / "m.so", verify=tennis)
    monkeypatch.setenv("CC", "gcc -ffast-math")
    with pytest.raises(hr.HedgerowError, match="without -Ofast"):
        model.export(tmp_path / "m.so")
