import compileall

import pytest

import measuring
import publishing
from shapes import ROOT

CELLS = []


def pytest_addoption(parser):
    parser.addoption("--publish", action="store_true", help="rewrite the figures in the manual")
    parser.addoption("--rows", type=int, default=10_000_000, help="the size of the largest inputs")


def pytest_sessionstart():
    """An ordinary install has its bytecode compiled, as the peers have."""
    for package in ("dqengine", "native"):
        compileall.compile_dir(ROOT / package, quiet=1)


@pytest.fixture
def large(request):
    return request.config.getoption("--rows")


@pytest.fixture
def show(request, capsys):
    """Prints a table of the manual, and with --publish writes it there."""

    def write(name, text, page="sizing"):
        with capsys.disabled():
            print(f"\n{text}")
        if request.config.getoption("--publish"):
            publishing.stamp(page := ROOT / f"docs/{page}.md")
            publishing.replace(page, name, text)

    return write


@pytest.fixture
def race(benchmark):
    """Runs us, then each peer, checks that the answers agree, and records the cell. Nothing asserts a speed."""

    def run(group, name, ours, peers, *, target=None, most_bytes=None, copy=None, agree=None):
        runs, theirs = [], {peer: [] for peer in peers}

        def peers_turn():
            """The sides take turns, so that a slow minute of the machine's falls on both."""
            for peer, done in theirs.items():
                if not done or done[0].seconds < measuring.SLOW:
                    done.append(peers[peer]())

        benchmark.pedantic(lambda: runs.append(ours()), setup=peers_turn, rounds=measuring.ROUNDS)
        us, theirs = measuring.fastest(runs), {peer: measuring.fastest(done) for peer, done in theirs.items()}
        for peer, them in theirs.items():
            assert (agree or (lambda a, b: a == b))(us.output, them.output), peer
        copying = copy and min(copy().seconds, copy().seconds)
        cell = publishing.Cell(group, name, us, theirs, target, most_bytes, copying)
        for kept in (us, *theirs.values()):
            kept.output = None
        benchmark.extra_info.update({peer: run.seconds for peer, run in theirs.items()})
        CELLS.append(cell)

    return run


def pytest_terminal_summary(terminalreporter, config, exitstatus):
    terminalreporter.write_line(publishing.tables(CELLS))
    if config.getoption("--publish") and CELLS and not exitstatus:
        publishing.publish(CELLS)
