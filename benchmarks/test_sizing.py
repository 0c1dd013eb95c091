"""Predictions against runs, and a hundred million rows in 2 GB. These write docs/sizing.md."""

import json
import shutil
import statistics
import time

import pytest
from distributed import LocalCluster

import publishing
import shapes
from dqengine import plan
from measuring import Run, fastest, process
from test_processes import MILLION, NAMES, SHAPES, dqengine

pytestmark = pytest.mark.capacity

# The shape, its rows in millions, the format, the job, and the scale at which `plan` is asked of a smaller input.
JOBS = [
    ("sales", 30, "qvd", "flagged", 1),
    ("sales", 30, "qvd", "verdict", 1),
    ("sales", 10, "csv", "flagged", 1),
    ("sales", 10, "csv", "verdict", 1),
    ("sales", 10, "parquet", "verdict", 1),
    ("text_keys", 10, "qvd", "verdict", 10),
    ("sales", 10, "csv", "flagged", 10),
    ("text_keys", 10, "qvd", "flagged", 1),
    ("composite_keys", 10, "qvd", "flagged", 1),
    ("timestamps", 10, "qvd", "flagged", 1),
    ("half_failing", 50, "qvd", "flagged", 1),
    ("many_rules", 5, "qvd", "flagged", 1),
    ("long_text", 3, "qvd", "flagged", 1),
    ("small_files", 10, "qvd", "flagged", 1),
    ("wide", 3, "qvd", "flagged", 1),
    ("sales", 10, "parquet", "flagged", 1),
    ("sales", 30, "csv", "verdict", 1),
    ("sales", 100, "qvd", "verdict", 1),
    ("composite_keys", 20, "qvd", "verdict", 1),
    ("timestamps", 30, "qvd", "verdict", 1),
]
PAUSE = 5  # seconds, in which a virtual machine hands its idle memory back
ROUNDS, LIMIT, CALIBRATION = 5, 2 << 30, shapes.ROOT / "build/bench/calibration.json"
SECONDS, BYTES = (
    (0.25, lambda seconds: f"{seconds:.1f}"),
    (0.2, lambda size: f"{size / 1e6:,.0f}"),
)  # bound and spelling


def ruleset(shape, rows, kind):
    folder = shapes.folder_of(shape, rows)
    (path := folder / f"{kind}.yaml").write_text(json.dumps(shapes.ruleset(folder, kind)))
    return path


def cached(path):
    """Together the inputs outgrow the file cache."""
    return process("sh", "-c", 'cat "$@" >/dev/null', "-", *path.parent.glob(f"*.{path.stem}"))


def check(path, job, *more, held_to=None):
    out = path.parent / "out"
    options = ["--out", out] * (job == "flagged")
    try:
        return dqengine("check", path, "--now", shapes.NOW, "--json", *options, *more, held_to=held_to)
    finally:
        shutil.rmtree(out, ignore_errors=True)


def test_predictions(show):
    paths = [ruleset(shape, rows * MILLION, kind) for shape, rows, kind, _, _ in JOBS]
    smaller = [ruleset(shape, rows * MILLION // scale, kind) for shape, rows, kind, _, scale in JOBS]
    rounds = []
    for _ in range(ROUNDS):  # both sides are medians over the same minutes, since the machine's speed drifts
        dqengine("bench", "--calibration", CALIBRATION)
        rounds.append([])
        for (_, _, _, job, scale), path, asked in zip(JOBS, paths, smaller, strict=True):
            said = plan(asked, scale=scale, verdict_only=job == "verdict", calibration=CALIBRATION)
            cached(path)
            time.sleep(PAUSE)
            first, run = check(path, job), check(path, job)
            rounds[-1].append(
                (said.seconds, run.seconds, said.peak_bytes, run.peak, said.seconds_after_idle, first.seconds)
            )
    lines, verdicts = [], []
    for (shape, rows, kind, job, scale), figures in zip(JOBS, zip(*rounds, strict=True), strict=True):
        medians = list(map(statistics.median, zip(*figures, strict=True)))
        name = f"{SHAPES.get(shape, 'Sales')}, {rows} million rows, {NAMES[kind]} to {NAMES[job]}"
        lines.append([name + f", from `--scale {scale}`" * (scale > 1)])
        within = []
        for said, found, (most, spell) in zip(medians[::2], medians[1::2], (SECONDS, BYTES, SECONDS), strict=True):
            within.append(abs(error := said / found - 1) <= most)
            lines[-1] += [f"{spell(said)} / {spell(found)}", f"{error:+.0%}" if within[-1] else f"**{error:+.0%}**"]
        if medians[1] > 1:
            verdicts.append((within[0] and within[1], within[2] and within[1]))
    heads = [
        "Job",
        "Seconds, predicted / taken",
        "Error",
        "MB, predicted / held",
        "Error",
        "Seconds after a pause",
        "Error",
    ]
    warm, idle = map(sum, zip(*verdicts, strict=True))
    singly = [abs(said / found - 1) <= 0.25 for figures in rounds for said, found, *_ in figures]
    summary = [
        f"Of the {len(verdicts)} jobs of over a second, {warm} are within both 25% for time and 20% for memory.",
        f"After a pause, {idle} are. Singly, {sum(singly)} of {len(singly)} runs with no pause are within 25%.",
    ]
    show("predictions", "\n".join([publishing.markdown(heads, lines), *summary, ""]))


def test_a_hundred_million_rows_in_2_gb(show, large):
    """The run is killed if it passes the limit."""
    lines = []
    for kind in ("qvd", "csv"):
        runs = []
        for rows in (large, 10 * large) * 3:
            path = ruleset("sales", rows, kind)
            cached(path)
            runs.append(run := check(path, "flagged", "--memory-limit", "2GB", held_to=LIMIT))
            (table,) = json.loads(run.output)["tables"].values()
            counts = {f"DQ_{name}": rule["failed"] for name, rule in table["rules"].items()}
            truth = json.loads(path.with_name("truth.json").read_text()) | {"DQ_ExpressionHazard": 0}
            assert counts | {"DQ_HasAnyIssue": table["rows_with_issues"]} == truth
            assert run.peak <= LIMIT
        small, big = (
            Run(statistics.median(run.seconds for run in some), max(run.peak for run in some))
            for some in (runs[::2], runs[1::2])
        )
        ratio = big.seconds / small.seconds
        spent = (f"{run.seconds:.1f} s, {run.peak / 1e6:,.0f} MB" for run in (small, big))
        lines.append([f"{NAMES[kind]} to flagged QVD", *spent, f"{ratio:.1f}×", "met" if ratio <= 15 else "**missed**"])
    show(
        "limited",
        publishing.markdown(["Job", f"{large:,} rows", f"{10 * large:,} rows", "Ratio", "Target, 15×"], lines),
    )


def test_a_file_at_a_time_and_ten_billion_rows(show, tmp_path):
    """Ten copies of one file, so every order number is a duplicate, which is the most that keys can cost."""
    path = ruleset("sales", MILLION, "qvd")
    for n in range(10):
        shutil.copy(path.with_name("sales.qvd"), tmp_path / f"{n}.qvd")
    glob = ["--source", f"sales={tmp_path}/*.qvd"]
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        ways = {"Whole": [], "`--per-file`": ["--per-file"], "Two workers": ["--scheduler", cluster.scheduler_address]}
        runs = {name: fastest([check(path, "flagged", *glob, *more) for _ in range(2)]) for name, more in ways.items()}
    assert len({json.loads(run.output)["tables"]["sales"]["rows_with_issues"] for run in runs.values()}) == 1
    show("by file", publishing.markdown(list(runs), [[f"{run.seconds:.1f} s" for run in runs.values()]]))

    lines, scale = [], 1000
    if not CALIBRATION.exists():
        dqengine("bench", "--calibration", CALIBRATION)
    for kind in ("qvd", "csv"):
        options = ["--scale", scale, "--calibration", CALIBRATION, "--json"]
        said = json.loads(dqengine("plan", ruleset("sales", 10 * MILLION, kind), *options).output)
        sizes = (f"{said[name] / 1e9:,.0f} GB" for name in ("peak_bytes", "output_bytes"))
        lines.append([f"{NAMES[kind]}, as one table on these two cores", f"{said['seconds'] / 3600:.1f} h", *sizes])
    hours = runs["Two workers"].seconds * scale * 2 / 32 / 3600
    lines.append(
        ["QVD, as 10,000 files on 32 workers of one core", f"{hours:.1f} h", "its limit, on each", lines[0][-1]]
    )
    show("ten billion", publishing.markdown(["Calculated", "Time", "Memory", "Output"], lines))
