"""A result as tables for Qlik. They share one field, and a dot keeps their names apart from every flag's."""

from typing import Any, get_args

import pyarrow as pa

from dqengine.checks.rule import Dimension
from dqengine.engine.result import Result


def as_table(rows: list[dict[str, Any]], fields: list[str]) -> pa.Table:
    return pa.table({f"DQ.{name}": [row.get(name) for row in rows] for name in fields})


def summary(result: Result) -> pa.Table:
    """A row for each table."""
    assert result.now is not None
    rows = [
        {
            "Table": name,
            "RunTime": result.now.replace(tzinfo=None, microsecond=0),
            "RunStatus": result.status,
            "Status": table.status,
            "Rows": table.rows,
            "RowsWithIssues": table.rows_with_issues,
            "Score": table.score,
            **{dimension.title(): table.dimensions.get(dimension) for dimension in get_args(Dimension)},
        }
        for name, table in result.tables.items()
    ]
    return as_table(rows, list(rows[0]))


def rules(result: Result) -> pa.Table:
    """A row for each rule of each table."""
    fields = ["Table", "Rule", "Dimension", "Severity", "RuleStatus", "Failed", "Passed", "Skipped", "Description"]
    rows = [
        (table_name, name, r.dimension, r.severity, r.status, r.failed, r.passed, r.skipped, r.description)
        for table_name, table in result.tables.items()
        for name, r in table.rules.items()
    ]
    return as_table([dict(zip(fields, row, strict=True)) for row in rows], fields)
