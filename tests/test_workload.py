import json

import pytest

import dqengine
import workload
from support import ROOT, cells


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sales")
    workload.main(folder, 150_000, seed=11)
    return folder


@pytest.mark.parametrize("kind", ["qvd", "csv"])
def test_the_true_counts(sales, kind, tmp_path):
    sources = {name: sales / f"{name}.{kind}" for name in ("sales", "customers", "products")}
    result = dqengine.validate(ROOT / "rulesets/sales.yaml", sources, tmp_path, "2027-01-01T06:00").tables["sales"]
    truth = json.loads((sales / "truth.json").read_text()) | {"DQ_ExpressionHazard": 0}
    assert {f"DQ_{n}": rule.failed for n, rule in result.rules.items()} | {
        "DQ_HasAnyIssue": result.rows_with_issues
    } == truth
    written = cells(tmp_path / "sales.qvd")
    assert {name: sum(number for number, _ in written.pop(name)) for name in truth} == truth
    assert written == cells(sales / "sales.qvd")
