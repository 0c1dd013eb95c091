"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest

import dqengine
from dqengine import demo
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(yaml|python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo.write(tmp_path)
    shutil.copytree(ROOT / "rulesets", "rulesets")
    for language, code in blocks(page):
        if language == "yaml":
            (path := tmp_path / code.split()[1]).write_text(code)
            assert dqengine.validate(path).errors == []
        elif language == "python":
            exec(code, {})
        for command in re.findall(r"(?m)^dqengine (.*)", code) if language == "sh" else ():
            status, _, error = cli(*shlex.split(command))
            assert (status, error) == (0, ""), command


def test_the_expressions_in_tables():
    text = (ROOT / "docs/expressions.md").read_text(encoding="utf-8").partition("## Coming from")[0]
    rows = re.findall(r"(?m)^(?:\| `(\w+)` )?\| `([^`]*[ (][^`]*)` \| `([^`]+)` \|", text)
    assert len(rows) == 9
    for hazard, expression, value in rows:
        found = dqengine.evaluate(expression)
        assert repr(found.to_pylist()[0]).replace("None", "NULL") == value
        assert list(found.hazards) == [hazard] * bool(hazard)


def test_the_loan_example():
    table = dqengine.validate(ROOT / "rulesets/loans.yaml").tables["loans"]
    assert table.flagged()["LVR"].to_pylist() == [0.02469, 0.9, None, None]
    assert [rule.failed for rule in table.rules.values()] == [1, 1, 2]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
            assert anchor in [heading.lower().replace(" ", "-").replace(".", "") for heading in headings]
