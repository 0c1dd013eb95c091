import pytest

from dqengine.checks import GATES, RULES
from dqengine.table import codes
from support import as_source


@pytest.fixture(params=["qvd", "csv", "arrow"])
def source(request, tmp_path):
    """Makes a source of each format from columns of Python values."""
    names = iter(range(100))
    return lambda **columns: as_source(request.param, columns, tmp_path / f"t{next(names)}")


@pytest.fixture
def small_blocks(monkeypatch):
    """Lets a few rows cross every kind of block and chunk boundary."""
    monkeypatch.setattr(codes, "BLOCK_ROWS", 16)
    monkeypatch.setattr("dqengine.io.csv.text.CHUNK", 37)
    monkeypatch.setattr("dqengine.io.qvd.walking.CHUNK", 23)
    monkeypatch.setattr("dqengine.io.qvd.walking.MARGIN", 7)
    monkeypatch.setattr("dqengine.table.dictionary._TRIALS", [(8, 0.8)])


@pytest.fixture
def cli(capsys):
    from dqengine.cli import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def only_built_in_checks():
    """A rule or gate that a test or an example defines must not stay registered for the next test."""
    yield
    for registry in (RULES, GATES):
        for kind, model in list(registry.items()):
            if not model.__module__.startswith(("dqengine.checks.rules.", "dqengine.checks.gates.")):
                del registry[kind]
