"""The examples in the README and the docs run, and print what they show."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

from hedgerow.datasets import example_path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if re.search("```(pycon|console)", page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples(page, cli):
    for name in "penguins", "loans", "policies":
        shutil.copy(example_path(name), ".")
    names, checker = {}, doctest.OutputChecker()
    for kind, block in re.findall(
        r"```(pycon|console)\n(.*?)```", page.read_text("utf-8"), re.DOTALL
    ):
        if kind == "pycon":
            # A blank line within some output is printed, and does not end it.
            block = re.sub(r"^\n(?=[^>\n])", "<BLANKLINE>\n", block, flags=re.MULTILINE)
            examples = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
            assert not doctest.DocTestRunner().run(examples, clear_globs=False).failed
            names = examples.globs
            continue
        for command, shown in re.findall(
            r"^\$ hedgerow (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE
        ):
            printed = cli(*shlex.split(command)).out
            assert checker.check_output(shown, printed, doctest.ELLIPSIS), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub("```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
