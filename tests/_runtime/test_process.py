"""hedgerow shares its process with other code, and outlives a damaged cache or a missing font."""

import compileall
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numba
import pytest
from rich.cells import cell_len

import hedgerow as hr
from hedgerow._runtime import jit
from hedgerow.draw import charts, tree


def python(code, **variables):
    done = subprocess.run(
        [sys.executable, "-B", "-c", code],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_other_code_compiles_untouched():
    scope = {}
    exec("def double(x): return 2 * x", scope)
    assert numba.njit(scope["double"])(2) == 4


def test_without_the_compiler():
    code = """if 1:
        import numpy as np, hedgerow as hr
        from hedgerow._runtime import jit
        jit.expect(float("inf"))
        for model in hr.TreeClassifier(), hr.RuleClassifier(), hr.KNNClassifier():
            model.fit({"x": range(40), "y": ["a"] * 20 + ["b"] * 20}, "y")
            print(model.predict({"x": [35]}))
        rows = np.random.default_rng(0).normal(size=(3_000, 64))
        try:
            hr.NeighborIndex(rows).query(rows, 1)
        except hr.HedgerowError as error:
            print(error)"""
    *outputs, message = python(code, NUMBA_DISABLE_JIT=1).splitlines()
    assert outputs == ["['b']"] * 3
    assert "Unset NUMBA_DISABLE_JIT" in message


@pytest.fixture
def package(tmp_path):
    """A small package with the real compiling code, whose kernel reaches two other folders."""
    root = tmp_path / "hedgerow"
    sources = {
        "__init__.py": "",
        "a/__init__.py": "",
        "a/top.py": "from hedgerow._runtime.jit import kernel\n"
        "from hedgerow.b import (\n    middle,\n)\n"
        "@kernel\ndef answer(x):\n    return middle.add(x)\n",
        "b/__init__.py": "",
        "b/middle.py": "from hedgerow._runtime.jit import helper\nfrom hedgerow.c import STEP\n"
        "@helper\ndef add(x):\n    return x + STEP\n",
        "c/__init__.py": "from .constants import STEP\n",
        "c/constants.py": "STEP = 1\n",
        "unrelated.py": "",
    }
    for name, source in sources.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(source)
    runtime = Path(jit.__file__).parent
    shutil.copytree(runtime, root / runtime.name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "errors.py", "_version.py":
        shutil.copy(runtime.with_name(name), root)
    return root


def answer(package, before="", argument="1"):
    """The kernel's answer in a new process, and whether it came from the cache."""
    code = f"""{before}\nfrom hedgerow.a.top import answer
print(answer({argument}), "cached" if answer.dispatcher.stats.cache_hits else "compiled")"""
    return python(code, PYTHONPATH=package.parent, NUMBA_CACHE_DIR=package.parent / "cache")


def test_the_cache_follows_every_file_that_a_kernel_reaches(package):
    assert answer(package) == "2 compiled"
    (package / "unrelated.py").write_text("x = 1")
    assert answer(package) == "2 cached"
    (package / "c/constants.py").write_text("STEP = 5\n")
    assert answer(package) == "6 compiled"
    assert len(list(package.parent.rglob("*.kernel"))) == 1


def test_a_source_that_is_edited_after_its_import_does_not_poison_the_cache(package):
    constants = package / "c/constants.py"
    edit = "import hedgerow.a.top, pathlib, time; time.sleep(0.05); "
    edit += f"pathlib.Path({str(constants)!r}).write_text('STEP = 5')"
    assert answer(package, edit) == "2 compiled"
    assert answer(package) == "6 compiled"


def test_the_cache_is_separate_for_stock_numba(package, monkeypatch):
    monkeypatch.delenv("HEDGEROW_STOCK_NUMBA", raising=False)
    assert answer(package) == "2 compiled"
    stock = "import os; os.environ['HEDGEROW_STOCK_NUMBA'] = '1'"
    tested_release = numba.version_info.short == (0, 68)
    assert answer(package, stock) == ("2 compiled" if tested_release else "2 cached")
    assert answer(package) == "2 cached"


def test_the_cache_follows_each_class_that_a_kernel_dispatches_on(package):
    """The kernel's module imports neither class."""
    (package / "a/top.py").write_text(
        "from hedgerow._runtime.jit import dispatched, kernel\n"
        "def step(self): ...\nstep = dispatched(step)\n"
        "@kernel\ndef answer(x):\n    return step(x)\n"
    )

    def define(name, step):
        (package / f"{name.lower()}.py").write_text(
            "from typing import NamedTuple\nfrom hedgerow._runtime.jit import inline\n"
            f"class {name}(NamedTuple):\n    @inline\n    def step(self):\n        return {step}\n"
        )

    def answer_for(name):
        return answer(package, f"from hedgerow.{name.lower()} import {name}", f"{name}()")

    define("Small", 1)
    define("Large", 10)
    assert (answer_for("Small"), answer_for("Large")) == ("1 compiled", "10 compiled")
    define("Large", 20)
    assert (answer_for("Large"), answer_for("Small")) == ("20 compiled", "1 cached")
    assert answer_for("Large") == "20 cached"


def test_a_damaged_cache_heals(package):
    def zeroed(content):
        start = content.index(b"\x7fELF" if b"\x7fELF" in content else b"answer")
        return content[:start] + bytes(200) + content[start + 200 :]

    answer(package)
    for damage in (lambda _: b"", lambda _: b"garbage", lambda content: content[:100], zeroed):
        (file,) = package.parent.rglob("*.kernel")
        file.write_bytes(damage(file.read_bytes()))
        assert answer(package) == "2 compiled"
        assert answer(package) == "2 cached"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no limit on the size of a file")
def test_a_cache_that_cannot_be_written(package):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, 2_000))"
    assert answer(package, full) == "2 compiled"
    assert not list(package.parent.rglob("*.kernel*"))


def test_a_read_only_cache_is_read_and_another_cpu_gets_its_own(package, monkeypatch):
    """As in a container image. The superuser may write anywhere, so the refusal is staged."""
    assert answer(package) == "2 compiled"
    image, home = package.parent / "cache", package.parent / "home"
    read_only = f"""if 1:
        import os, sys
        os.environ.update(XDG_CACHE_HOME={str(home)!r}, HOME={str(home)!r})
        attempts = []
        def refuse_writing(event, details):
            if event == "open" and str(details[0]).startswith({str(image)!r}):
                if details[2] & (os.O_WRONLY | os.O_RDWR):
                    attempts.append(details[0])
                    assert len(attempts) == 1, "one refusal should be enough"
                    raise PermissionError
        sys.addaudithook(refuse_writing)"""
    assert answer(package, read_only) == "2 cached"
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert [answer(package, read_only) for _ in range(2)] == ["2 compiled", "2 cached"]
    assert len(list(image.rglob("*.kernel"))) == 1


def test_an_install_without_source_files_is_cached(package):
    def strip_sources():
        # Without force, a source that is rewritten within the same second keeps its old .pyc.
        compileall.compile_dir(package, quiet=1, legacy=True, force=True)
        for source in package.rglob("*.py"):
            source.unlink()

    strip_sources()
    assert [answer(package), answer(package)] == ["2 compiled", "2 cached"]
    (package / "c/constants.py").write_text("STEP = 5\n")
    strip_sources()
    assert [answer(package), answer(package)] == ["6 compiled", "6 cached"]


def test_a_worker_compiles_what_a_rehearsal_shows_is_coming(package):
    """The largest kernel, which this process compiles first, calls the one that was wanted."""
    (package / "a/later.py").write_text(
        "from hedgerow._runtime.jit import kernel\nfrom hedgerow.a.top import answer\n"
        "@kernel\ndef same(x):\n    return x\n@kernel\ndef twice(x):\n    return 2 * answer(x)\n"
    )
    code = """if 1:
        import time
        from hedgerow._runtime import ahead, cache, jit
        from hedgerow.a.later import same, twice
        from hedgerow.a.top import answer
        jit.expect(1e9)
        with ahead.compiling_ahead(lambda: jit.run(same, jit.run(twice, 0) / 2), n_jobs=2):
            print(jit.run(answer, 1))
            deadline = time.monotonic() + 200
            while not any(cache.folders()[1].glob("*same*.kernel")) and time.monotonic() < deadline:
                time.sleep(0.1)
            print(jit.run(same, 2.5), len(same.dispatcher.stats.cache_hits))"""
    printed = python(code, PYTHONPATH=package.parent, NUMBA_CACHE_DIR=package.parent / "cache")
    assert printed.split() == ["2", "2.5", "1"]


def test_wide_names_line_up_in_the_column_report():
    book = hr.Codebook.from_table({"年收入金额": [1.5, 2.5], "age": [3.5, 4.5]})
    starts = [line.partition("number")[0] for line in str(book).splitlines() if "number" in line]
    assert list(map(cell_len, starts)) == [12, 12]


UNDRAWABLE = "\U00018b00"  # Khitan, which only a specialist's font has


def test_a_tree_with_characters_that_no_font_has(tmp_path, monkeypatch):
    fonts = Path(pytest.importorskip("matplotlib").get_data_path(), "fonts", "ttf")
    monkeypatch.setattr(tree, "system_fonts", lambda: list(map(str, fonts.glob("*.ttf"))))
    model = hr.ID3Classifier().fit({"收入": [1, 2], "y": ["é", "Ж"]}, "y")
    with pytest.warns(hr.Notice, match="No installed font has characters such as '收入'"):
        model.draw(tmp_path / "t.png")
    with warnings.catch_warnings(action="error"):
        model.draw(tmp_path / "t.svg")


def test_a_chart_uses_any_installed_font_and_names_what_none_has(tmp_path):
    def draw(title):
        figure = charts.new_figure()
        figure.suptitle(title)
        return charts.finished(figure, tmp_path / "c.png")

    with warnings.catch_warnings(action="error"):
        # Of matplotlib's own fonts, STIX has this letter and the default does not.
        draw("\u24b6").savefig(tmp_path / "again.png")
    with pytest.warns(hr.Notice, match="No installed font") as given:
        draw(UNDRAWABLE)
    assert len(given) == 1
