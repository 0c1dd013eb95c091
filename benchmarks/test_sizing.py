"""Predictions against runs, and a hundred million rows in 2 GB. These write docs/sizing.md."""

import json
import shutil
import statistics
from typing import NamedTuple

import pytest

import publishing
import shapes
from measuring import process
from test_processes import MILLION, NAMES, SHAPES, dqengine

pytestmark = pytest.mark.capacity

# The accuracy that docs/sizing.md states: this share of the jobs is within NEAR, and every job is within FAR.
SHARE, NEAR, FAR = 0.8, {"seconds": 0.35, "peak": 0.2, "output": 0.1}, 2
RUNS, LIMIT = 3, 2 << 30


def rules(**named):
    return {"rules": named}


QUERY = "SELECT _row FROM sales QUALIFY Amount > 9 * avg(Amount) OVER (PARTITION BY ProductID)"
# What a feature adds to the command line, and to the sales table's part of the ruleset.
FEATURES = {
    "a `key`": ([], {"key": "OrderID"}),
    "a `key` and `--issues`": (["--issues", "{out}/issues.xlsx"], {"key": "OrderID"}),
    "`--split`": (["--split"], {}),
    "`--format parquet`": (["--format", "parquet"], {}),
    "`--certified`": (["--certified", "{out}-certified"], {}),
    "`--per-file`": (["--per-file"], {}),
    "`watch`": ([], {"watch": "OrderDate"}),
    "`sql`": ([], rules(Q={"sql": QUERY})),
    "`matches`": ([], rules(Copied={"matches": "copy", "key": "OrderID"})),
    "`depends`": ([], rules(Mail={"depends": "Email", "on": "CustomerID"})),
    "`sequence` and `outlier`": ([], rules(Gap={"sequence": "OrderID"}, Odd={"outlier": "Amount"})),
    "a grouped gate": ([], {"gates": {"Sum": {"measure": "sum", "of": "Amount", "by": "OrderDate", "min": 0}}}),
    "a contract": ([], {}),
}  # fmt: skip
CONTRACT = {
    "apiVersion": "v3.1.0", "kind": "DataContract", "id": "shop", "version": "1.0.0", "status": "active",
    "schema": [{"name": "sales", "properties": [
        {"name": "OrderID", "logicalType": "integer", "required": True},
        {"name": "Amount", "logicalType": "number", "logicalTypeOptions": {"maximum": 10**12}},
        {"name": "Email", "logicalType": "string", "logicalTypeOptions": {"pattern": "^user"}},
    ]}],
}  # fmt: skip


class Job(NamedTuple):
    shape: str
    millions: int
    kind: str
    output: str
    feature: str | None = None
    scale: int = 1  # `plan` is asked at this scale, of an input that is as many times smaller

    def __str__(self):
        name = f"{SHAPES.get(self.shape, 'Sales')}, {self.millions} million rows"
        name += f", {NAMES[self.kind]} to {NAMES[self.output]}" + f", with {self.feature}" * bool(self.feature)
        return name + f", from `--scale {self.scale}`" * (self.scale > 1)

    def arguments(self, out, scale=1):
        """Those that `check` and `plan` share."""
        folder = shapes.folder_of(self.shape, self.millions * MILLION // scale)
        ruleset, (options, added) = shapes.ruleset(folder, self.kind), FEATURES.get(self.feature, ([], {}))
        main = next(iter(ruleset["tables"].values()))
        main |= added | {"rules": main["rules"] | added.get("rules", {})}
        if self.feature == "`matches`":
            ruleset["tables"]["copy"] = {"source": main["source"]}
        if self.feature == "a contract":
            ruleset, options = CONTRACT, ["--source", f"sales={main['source']}"]
        (path := out.with_name(f"rules-{scale}.yaml")).write_text(json.dumps(ruleset))
        return [path, "--now", shapes.NOW, "--json", *(option.format(out=out) for option in options)]


TUNED = [  # the method and its constants were chosen with these in view
    Job("sales", 30, "qvd", "flagged"),
    Job("sales", 30, "qvd", "verdict"),
    Job("sales", 10, "csv", "flagged"),
    Job("sales", 10, "parquet", "verdict"),
    Job("sales", 10, "csv", "verdict", scale=100),
    Job("text_keys", 10, "qvd", "flagged"),
    Job("composite_keys", 40, "qvd", "verdict"),
    Job("half_failing", 100, "qvd", "flagged"),
    Job("small_files", 10, "qvd", "flagged"),
    Job("sales", 10, "qvd", "flagged", "a `key`"),
    Job("sales", 10, "qvd", "flagged", "`--split`"),
    Job("sales", 10, "qvd", "verdict", "`sql`"),
    Job("sales", 10, "qvd", "verdict", "`matches`"),
    Job("sales", 30, "qvd", "flagged", "`watch`"),
    Job("wide", 3, "qvd", "flagged"),
]
HELD_OUT = [  # look at these only to judge the method, and never to tune it
    Job("sales", 30, "csv", "verdict"),
    Job("text_keys", 10, "qvd", "verdict", scale=10),
    Job("timestamps", 20, "qvd", "flagged"),
    Job("many_rules", 10, "qvd", "flagged"),
    Job("long_text", 3, "qvd", "flagged"),
    Job("small_files", 10, "qvd", "flagged", "`--per-file`"),
    Job("sales", 10, "qvd", "flagged", "a `key` and `--issues`"),
    Job("sales", 10, "qvd", "flagged", "`--format parquet`"),
    Job("sales", 10, "qvd", "flagged", "`--certified`"),
    Job("sales", 30, "qvd", "verdict", "`depends`"),
    Job("sales", 30, "qvd", "verdict", "`sequence` and `outlier`"),
    Job("sales", 30, "qvd", "verdict", "a grouped gate"),
    Job("sales", 30, "qvd", "flagged", "a contract"),
]


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    dqengine("bench", "--calibration", path := tmp_path_factory.mktemp("bench") / "calibration.json")
    return path


def cached(shape, rows, kind):
    """Together the inputs outgrow the file cache."""
    process("sh", "-c", 'cat "$@" >/dev/null', "-", *shapes.folder_of(shape, rows).glob(f"*.{kind}"))


def compared(job, calibration, folder):
    """What `plan` said, and each figure as predicted and as found. Every run but the first replaces the last one."""
    folder.mkdir()
    out, writes = folder / "out", job.output == "flagged"
    cached(job.shape, job.millions * MILLION, job.kind)
    question = ["--scale", job.scale, "--calibration", calibration, *["--verdict-only"] * (not writes)]
    planning = dqengine("plan", *job.arguments(out, job.scale), *question)
    said = json.loads(planning.output) | {"took": planning.seconds}
    runs = [dqengine("check", *job.arguments(out), *["--out", out] * writes) for _ in range(RUNS)]
    written = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    shutil.rmtree(folder)
    return said, {
        "seconds": (said["seconds"], statistics.median(run.seconds for run in runs)),
        "peak": (said["peak_bytes"], statistics.median(run.peak for run in runs)),
    } | ({"output": (said["output_bytes"], written)} if writes else {})


def error(figures, name):
    predicted, found = figures.get(name, (1, 1))
    return predicted / found - 1


def row(job, said, figures):
    def marked(name):
        text = f"{error(figures, name):+.0%}" * (name in figures)
        return text if abs(error(figures, name)) <= NEAR[name] else f"**{text}**"

    seconds = " / ".join(f"{figure:.1f}" for figure in figures["seconds"])
    peaks = " / ".join(f"{figure / 1e6:,.0f}" for figure in figures["peak"])
    share = f"{said['rows_rehearsed'] / said['rows']:.0%}, {said['took']:.0f} s"
    return [str(job), share, seconds, marked("seconds"), peaks, marked("peak"), marked("output")]


@pytest.mark.parametrize(("group", "jobs"), [("tuned", TUNED), ("held out", HELD_OUT)], ids=["tuned", "held_out"])
def test_predictions(show, calibration, tmp_path, group, jobs):
    found = {job: compared(job, calibration, tmp_path / "job") for job in jobs}
    errors = {name: [error(figures, name) for _, figures in found.values() if name in figures] for name in NEAR}
    near = {name: sum(abs(each) <= NEAR[name] for each in errors[name]) for name in NEAR}
    heads = [
        "Job",
        "Rehearsed",
        "Seconds, predicted / taken",
        "Error",
        "MB, predicted / held",
        "Error",
        "Output",
    ]
    table = publishing.markdown(heads, [row(job, *both) for job, both in found.items()])
    counts = (f"{near[name]} of {len(errors[name])}" for name in NEAR)
    show(group, table + "\nWithin the stated accuracy: {} times, {} peaks and {} outputs.\n".format(*counts))
    assert [name for name in NEAR if near[name] < SHARE * len(errors[name])] == []
    assert [name for name in NEAR if not all(1 / FAR <= 1 + each <= FAR for each in errors[name])] == []


def test_ten_billion_rows(show, calibration, tmp_path):
    lines = []
    for kind in ("qvd", "csv"):
        arguments = Job("sales", 10, kind, "flagged").arguments(tmp_path / "out")
        said = json.loads(dqengine("plan", *arguments, "--scale", 1000, "--calibration", calibration).output)
        assert any("needs --per-file" in note for note in said["notes"])
        sizes = (f"{said[name] / 1e9:,.0f} GB" for name in ("peak_bytes", "output_bytes"))
        lines.append([f"{NAMES[kind]}, as one table", f"{said['seconds'] / 3600:.1f} h", *sizes])
    show("ten billion", publishing.markdown(["Calculated", "Time", "Memory", "Output"], lines))


def test_a_hundred_million_rows_in_2_gb(show, large, tmp_path):
    """The run is killed if it passes the limit."""

    def limited(kind, rows):
        folder, out = shapes.folder_of("sales", rows), tmp_path / "out"
        (path := tmp_path / "rules.yaml").write_text(json.dumps(shapes.ruleset(folder, kind)))
        cached("sales", rows, kind)
        options = ["--now", shapes.NOW, "--json", "--out", out, "--memory-limit", "2GB"]
        run = dqengine("check", path, *options, held_to=LIMIT)
        shutil.rmtree(out)
        (table,) = json.loads(run.output)["tables"].values()
        counts = {f"DQ_{name}": rule["failed"] for name, rule in table["rules"].items()}
        truth = json.loads((folder / "truth.json").read_text()) | {"DQ_ExpressionHazard": 0}
        assert counts | {"DQ_HasAnyIssue": table["rows_with_issues"]} == truth
        assert run.peak <= LIMIT
        return run

    lines = []
    for kind in ("qvd", "csv"):
        small, big = limited(kind, large), limited(kind, 10 * large)
        ratio = big.seconds / small.seconds
        spent = (f"{run.seconds:.1f} s, {run.peak / 1e6:,.0f} MB" for run in (small, big))
        lines.append([f"{NAMES[kind]} to flagged QVD", *spent, f"{ratio:.1f}×", "met" if ratio <= 15 else "**missed**"])
    heads = ["Job", f"{large:,} rows", f"{10 * large:,} rows", "Ratio", "Target, 15×"]
    show("limited", publishing.markdown(heads, lines))
