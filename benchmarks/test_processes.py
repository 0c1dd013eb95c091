"""Whole processes, from start to exit."""

import json
import shutil
import sys

import pytest

import shapes
from measuring import process
from publishing import HEADLINE, markdown

PEER, CRITICAL_PATH = shapes.ROOT / "benchmarks/peer.py", shapes.ROOT / "benchmarks/critical_path.py"
MILLION, MB = 1_000_000, 1_000_000
NAMES = {
    "qvd": "QVD",
    "csv": "CSV",
    "parquet": "Parquet",
    "verdict": "verdict",
    "flagged": "flagged QVD",
    "split": "split QVDs",
}
MAIN_JOBS = [  # each with its target, and its most memory in MB
    ("qvd", "flagged", 65, 300),
    ("qvd", "verdict", 28, 300),
    ("csv", "flagged", 18, 800),
    ("csv", "verdict", 3, 550),
    ("parquet", "verdict", 2, 600),
]
RULES = [
    "MissingCustomerID", "QuantityNotNumeric", "InvalidAmount", "FutureOrderDate", "ShipBeforeOrder", "TotalMismatch",
    "InvalidEmail", "InvalidStatus", "DataStale", "IsDuplicate", "OrphanedCustomer", *shapes.OTHER_KINDS,
]  # fmt: skip
SHAPES = {
    "wide": "200 columns, 5 read", "text_keys": "All-distinct text keys", "composite_keys": "Composite keys",
    "timestamps": "Distinct timestamps", "long_text": "Long text", "half_failing": "Half the rows failing",
    "many_rules": "500 rules", "small_files": "1,000 small files", "lego": "LEGO, 580,251 rows",
}  # fmt: skip


def dqengine(*arguments, held_to=None):
    return process(sys.executable, "-m", "dqengine", *arguments, held_to=held_to)


def ours(folder, kind, job, only=None):
    (path := folder / f"{kind}-{only}.yaml").write_text(json.dumps(shapes.ruleset(folder, kind, only)))
    options = {"verdict": [], "flagged": ["--out", folder / "out"], "split": ["--out", folder / "out", "--split"]}[job]

    def attempt():
        shutil.rmtree(folder / "out", ignore_errors=True)
        run = dqengine("check", path, "--now", shapes.NOW, "--json", *options)
        (table,) = json.loads(run.output)["tables"].values()
        run.output = {f"DQ_{name}": rule["failed"] for name, rule in table["rules"].items()}
        run.output["DQ_HasAnyIssue"] = table["rows_with_issues"]
        return run

    return attempt


def peers(names, folder, *job):
    def attempt(name):
        for old in folder.glob("peer*"):
            old.unlink()
        run = process(sys.executable, PEER, name, folder, *filter(None, job))
        run.output = json.loads(run.output)
        return run

    return {name.replace("+", " + "): lambda name=name: attempt(name) for name in names}


def agree(us, them):
    return them.items() <= us.items()


def copy(folder, name):
    def attempt():
        (folder / "peer.qvd").unlink(missing_ok=True)
        return process("cp", folder / name, folder / "peer.qvd")

    return attempt


def engines(kind, job, names=("polars", "duckdb")):
    return [f"{name}+qvdrs" if kind == "qvd" or job != "verdict" else name for name in names]


@pytest.mark.headline
@pytest.mark.parametrize(("kind", "job", "target", "most"), MAIN_JOBS)
def test_main_jobs(race, large, kind, job, target, most):
    folder = shapes.folder_of("sales", large)
    truth = json.loads((folder / "truth.json").read_text())
    names = engines(kind, job) + (["pandera", "pointblank"] if (kind, job) == ("csv", "verdict") else [])
    names += ["polars+qvd-parser", "duckdb+qvd-parser"] if kind == "qvd" else []
    race(
        HEADLINE,
        f"{NAMES[kind]} to {NAMES[job]}",
        ours(folder, kind, job),
        peers(names, folder, kind, job),
        target=target,
        most_bytes=most * MB,
        copy=copy(folder, f"sales.{kind}") if job != "verdict" else None,
        agree=lambda us, them: agree(us, them) and agree(us, truth),
    )


@pytest.mark.parametrize(
    ("rows", "kind", "job", "more"),
    [
        (10_000, "qvd", "flagged", ["polars+openqvd", "polars+pyqvd"]),
        (10_000, "csv", "verdict", []),
        (100_000, "qvd", "flagged", ["polars+openqvd"]),
        (MILLION, "qvd", "flagged", ["polars+openqvd"]),
        (MILLION, "qvd", "verdict", ["polars+openqvd"]),
        (MILLION, "qvd", "split", []),
        (MILLION, "csv", "flagged", []),
        (MILLION, "csv", "verdict", []),
        (MILLION, "parquet", "flagged", []),
        (MILLION, "parquet", "verdict", []),
    ],
)
def test_sizes_and_formats(race, rows, kind, job, more):
    folder = shapes.folder_of("sales", rows)
    names = engines(kind, job, ["polars"] if job != "verdict" else ["polars", "duckdb"]) + more
    names += ["polars+qvd-parser"] if kind == "qvd" else []
    race(
        "Sizes and formats",
        f"{rows:,} rows, {NAMES[kind]} to {NAMES[job]}",
        ours(folder, kind, job),
        peers(names, folder, kind, job),
        target=2 if rows == 100_000 else 1,
        most_bytes=150 * MB if rows == 100_000 else None,
        copy=copy(folder, f"sales.{kind}") if job != "verdict" and rows >= MILLION else None,
        agree=agree,
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(race, shape):
    if shape == "lego" and not shapes.LEGO.is_dir():
        pytest.skip("../shared/corpus, with the LEGO files, is absent")
    folder = shapes.folder_of(shape, MILLION)
    race(
        "Other shapes",
        SHAPES[shape],
        ours(folder, "qvd", "flagged"),
        peers(["polars+qvdrs"], folder, "qvd", "flagged"),
        target=1 if shape == "lego" else 8,
        copy=None if shape == "small_files" else copy(folder, "t.qvd"),
        agree=agree,
    )


@pytest.mark.parametrize("shape", ["text_keys", "composite_keys", "half_failing", "small_files"])
def test_light_shapes_with_more_rows(race, large, shape):
    """With a million rows, these are mostly start-up."""
    folder = shapes.folder_of(shape, large)
    rival = peers(["polars+qvdrs"], folder, "qvd", "flagged")
    race(
        "Other shapes", f"{SHAPES[shape]}, {large:,} rows", ours(folder, "qvd", "flagged"), rival, target=8, agree=agree
    )


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_alone(race, rule):
    folder = shapes.folder_of("sales", MILLION)
    kind = next(iter(shapes.ruleset(folder, "qvd", rule)["tables"]["sales"]["rules"][rule]))
    rivals = peers(["polars+qvdrs", "polars+openqvd", "polars+qvd-parser"], folder, "qvd", "verdict", rule)
    race("Each rule alone", f"`{kind}`", ours(folder, "qvd", "verdict", rule), rivals, target=1, agree=agree)


@pytest.mark.parametrize("feature", ["split", "profile", "init"])
def test_costs_beside_a_check(race, large, feature):
    folder = shapes.folder_of("sales", large)
    tables = [folder / f"{name}.qvd" for name in ("sales", "customers", "products")]
    if feature == "split":
        attempt, check, target = ours(folder, "qvd", "split"), {"`check --out`": ours(folder, "qvd", "flagged")}, 1 / 2
    else:
        attempt, check, target = lambda: dqengine(feature, *tables), {"`check`": ours(folder, "qvd", "verdict")}, 1 / 3
    race(
        "Against itself", f"`{feature}`", attempt, check, target=target, agree=lambda a, b: feature != "split" or a == b
    )


def test_serial_shares(large, show):
    folder, rows = shapes.folder_of("sales", large), []
    for kind, job, *_ in MAIN_JOBS:
        (path := folder / f"{kind}-None.yaml").write_text(json.dumps(shapes.ruleset(folder, kind)))
        options = ["--out", folder / "out"] if job == "flagged" else []
        run = process(sys.executable, CRITICAL_PATH, "check", path, "--now", shapes.NOW, *options)
        found = json.loads(run.output)
        rows.append(
            [
                f"{NAMES[kind]} to {NAMES[job]}",
                *(f"{found[figure]:.3f} s" for figure in ("work", "path")),
                f"{found['share']:.1%}",
                "10% met" if found["share"] < 0.1 else "**10% missed**",
            ]
        )
    show("Serial shares", markdown(["Job", "All work", "Critical path", "Serial share", "Target"], rows), "performance")
