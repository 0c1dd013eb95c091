"""A glob checked a file at a time: against the whole, on Dask workers, and a billion rows in 4 GB."""

import json
import shutil

import pytest
from distributed import LocalCluster

import globs
import publishing
import shapes
from test_processes import MILLION, dqengine

GROUP, LIMIT = "Partitions", 4 << 30
KEYS = {
    "rising": "Rising whole numbers",
    "random": "Random numbers",
    "text": "Text keys",
    "composite": "Composite keys",
}


def sales_copies(files):
    """Copies of one file, so every order number is a duplicate, which is the most that keys can cost."""
    one, folder = shapes.folder_of("sales", MILLION), shapes.ROOT / f"build/bench/glob-sales-{files}x{MILLION}"
    if not (path := folder / "qvd.yaml").exists():
        folder.mkdir(exist_ok=True)
        for n in range(files):
            (folder / f"sales_{n:02}.qvd").hardlink_to(one / "sales.qvd")
        ruleset = shapes.ruleset(one, "qvd")
        ruleset["tables"]["sales"]["source"] = "sales_*.qvd"
        path.write_text(json.dumps(ruleset))
    return path


def check(path, *options, writes=True, held_to=None):
    """A run whose output is its table's result. A file at a time, the commonest values come from each file's top."""
    out = path.parent / "out"
    try:
        run = dqengine(
            "check", path, "--now", shapes.NOW, "--json", *["--out", out] * writes, *options, held_to=held_to
        )
    finally:
        shutil.rmtree(out, ignore_errors=True)
    (run.output,) = json.loads(run.output)["tables"].values()
    for rule in run.output["rules"].values():
        del rule["commonest"]
    return run


def counts(table):
    return {name: [rule["failed"], rule["failing_keys"]] for name, rule in table["rules"].items()}


def against_whole(race, name, path, truth=None):
    def agree(apart, whole):
        return apart == whole and truth in (None, counts(apart))

    race(GROUP, name, lambda: check(path, "--per-file"), {"whole": lambda: check(path)}, target=1 / 1.5, agree=agree)


def test_sales_against_whole(race):
    against_whole(race, "`--per-file`, sales, 10 files", sales_copies(10))


@pytest.mark.parametrize("kind", KEYS)
def test_keys_against_whole(race, kind):
    against_whole(race, f"`--per-file`, {KEYS[kind].lower()}, 10 files", *globs.glob_of(kind, 10, MILLION))


def test_two_workers_against_one(race):
    def on(cluster):
        def attempt():
            run = check(path, "--scheduler", cluster.scheduler_address)
            run.peak = None  # that of the client alone would mislead
            return run

        return attempt

    path, settings = (
        sales_copies(30),
        {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    )
    with LocalCluster(n_workers=1, **settings) as one, LocalCluster(n_workers=2, **settings) as two:
        race(GROUP, "Two Dask workers of one thread, sales, 30 files", on(two), {"one worker": on(one)}, target=1.6)


@pytest.mark.capacity
def test_a_billion_rows_in_4_gb(request, capsys, large):
    """The run is killed if it passes the limit. The data takes 10 GB of disk, and the temporary files as much again."""
    lines, rows = [], 4 * MILLION
    for files in (10 * large // rows, 100 * large // rows):
        path, truth = globs.glob_of("bare", files, rows)
        run = check(path, "--per-file", "--memory-limit", "4GB", "--temp", path.parent, writes=False, held_to=LIMIT)
        assert (run.output["rows"], counts(run.output)) == (files * rows, truth)
        found = (f"{truth[rule][0]:,}" for rule in ("Twice", "Orphan"))
        lines.append([f"{files * rows:,}", str(files), f"{run.seconds:.1f} s", f"{run.peak / 1e6:,.0f} MB", *found])
    text = publishing.markdown(["Rows", "Files", "Time", "Peak memory", "Duplicates", "Orphans"], lines)
    with capsys.disabled():
        print(f"\n{text}")
    if request.config.getoption("--publish"):
        publishing.replace(shapes.ROOT / "docs/large.md", "billion", text)
