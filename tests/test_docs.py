"""The examples in the README and the manual: `pycon` blocks are run, and `python` blocks only compiled."""

import doctest
import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from conftest import CASES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    """Each block, after the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [(text.count("\n", 0, block.start(1)), block[1]) for block in found]


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


@pages_with("pycon")
def test_sessions_print_what_the_page_shows(page, tmp_path, monkeypatch):
    shutil.copytree(CASES / "textbook", tmp_path / "tests/cases/textbook")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runner, names = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE), {}
    for line, source in blocks(page, "pycon"):
        session = doctest.DocTestParser().get_doctest(source, names, page.name, str(page), line)
        runner.run(session, clear_globs=False)
        names = session.globs
    plt.close("all")
    assert runner.tries > 0
    assert runner.failures == 0


@pages_with("python")
def test_illustrations_are_valid_python(page):
    for line, source in blocks(page, "python"):
        compile("\n" * line + source, str(page), "exec")
