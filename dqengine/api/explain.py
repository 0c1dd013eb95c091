"""Explains why one row passes or fails."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dqengine import redaction
from dqengine.api.arguments import AnyRuleset, Now
from dqengine.api.evaluate import described
from dqengine.checks.rule import FAIL, PASS, SKIP, Judge
from dqengine.engine import outcome, scan, settling
from dqengine.engine.loaded import Loaded
from dqengine.engine.locating import Locator, file_names
from dqengine.engine.partitions import OnePartition
from dqengine.engine.plan import Plan
from dqengine.engine.planner import make_plan
from dqengine.engine.tables import Tables
from dqengine.errors import RulesetError, counted, unknown
from dqengine.expr import hazards
from dqengine.expr.vector import is_true
from dqengine.runtime import terminal
from dqengine.table.codes import Block
from dqengine.table.column import HIDDEN, Column


@redaction.scoped
def explain(
    ruleset: AnyRuleset,
    row: int,
    *,
    table: str | None = None,
    rule: str | None = None,
    file: str | None = None,
    sources: Mapping[str, Any] | None = None,
    now: Now = None,
    variables: Mapping[str, str] | None = None,
) -> str:
    """One row's values, each rule's verdict and why, and the value of each part of each expression.

    Given one `file` of a glob, named as a sample names it, the row is counted within that file.
    """
    plan = make_plan(ruleset, sources, now, variables)
    name = _choose_table(plan, table, rule)
    for needed in plan.broken.keys() & {name, *plan.checked[name].others()}:
        raise plan.broken[needed]
    tables = Tables(plan, [name])
    whole = tables.whole(name)
    assert isinstance(whole, OnePartition)
    loaded = whole.loaded
    block, place = _find_row(loaded, row, file)
    judges = scan.prepare(loaded, settling.settle(whole, tables))
    if block.start in loaded.rows_to_hide:  # a sensitive cell may have shifted into any of its columns
        for column in loaded.columns.values():
            column.sensitive = True
    lines = [f"{name}, {place}", *(f"  {_cell(loaded, column, block)}" for column in loaded.columns.values())]
    if loaded.plan.degraded:
        lines.insert(1, "  it was read from the fallback: " + loaded.plan.degraded)
    for derived, derivation in loaded.plan.spec.derive.items():
        lines += ["", f"derive {derived}", *_trace(loaded, derivation.expression, block)]
    for judged, judge in judges.items():
        if rule in (None, judged):
            lines += ["", *_verdict(loaded, judged, judge, block)]
    for (section, *entry), reason in loaded.plan.not_run.items():
        if section == "rules" and rule in (None, *entry):
            lines += ["", f"SKIP {entry[0]}: not run: {reason}"]
    return terminal.lines(lines)


def _choose_table(plan: Plan, table: str | None, rule: str | None) -> str:
    specs = plan.checked
    if table is not None and table not in specs:
        raise RulesetError(unknown("table", table, specs))
    named = [table] if table else list(specs)
    fitting = [name for name in named if rule is None or rule in specs[name].rules]
    if not fitting:
        raise RulesetError(unknown("rule", str(rule), [known for name in named for known in specs[name].rules]))
    if len(fitting) > 1:
        raise RulesetError(f"say which table with --table: {', '.join(fitting)}")
    return fitting[0]


def _find_row(loaded: Loaded, row: int, file: str | None) -> tuple[Block, str]:
    """The row, and its place in words."""
    locator = Locator.of(loaded, file_names(loaded.plan.source))
    start, stop = 0, loaded.table.rows
    if file is not None:
        if not locator.files:
            raise RulesetError(f'"{loaded.plan.name}" is not a glob, so give the row without a file')
        if file not in locator.files:
            raise RulesetError(unknown("file", file, locator.files))
        start, stop = [*locator.starts.tolist(), stop][locator.files.index(file) :][:2]
    if not 1 <= row <= stop - start:
        holds = f'"{file or loaded.plan.name}" has {counted(stop - start, "row")}'
        raise RulesetError(f"there is no row {row:,}: {holds}, counted from 1")
    block = Block(start + row - 1, start + row)
    (position,), (number,) = locator.locate(np.array([block.start]))
    return block, f"row {block.stop}" + (f" ({locator.files[position]} row {number})" if locator.files else "")


def _cell(loaded: Loaded, column: Column, block: Block) -> str:
    code = column.read(block)
    value = column.values.take(code)
    if column.sensitive or value.null[0]:
        return f"{column.name} = {HIDDEN if column.sensitive else 'NULL'}"
    kind = "text" if not value.has_number[0] else f"{'dual' if value.has_text[0] else 'number'} {value.numbers[0]:.15g}"
    bound = described(loaded.namespace.bind(column.name).vector.take(code))
    return f"{column.name} = {terminal.cell(column.shown(code)[0], 200)}: {kind}; in expressions {bound}"


def _verdict(loaded: Loaded, name: str, judge: Judge, block: Block) -> Iterator[str]:
    rule, (verdicts, marks) = loaded.plan.spec.rules[name], judge.verdicts(block)
    columns = dict.fromkeys(map(loaded.column, loaded.plan.columns_of(rule)))
    values = ", ".join(f"{column.name} = {terminal.cell(column.shown(column.read(block))[0])}" for column in columns)
    if verdicts[0] != SKIP:
        word = "FAIL" if verdicts[0] == FAIL else "PASS"
        yield f"{word} {name}: expected {rule.expected()}; found {values}"
    elif rule.when and not is_true(loaded.compile(rule.when).condition().test(block))[0]:
        yield f"SKIP {name}: its when is not true"
    else:
        is_missing = any(column.gather(column.values.missing, block)[0] for column in columns)
        why = (
            "the expression is NULL"
            if not rule.reads
            else "a value is missing"
            if is_missing
            else "it cannot be judged"
        )
        yield f"SKIP {name}: {why}; found {values}"
    if verdicts[0] != PASS:
        yield from (f"  note on the whole table: {note}" for note in judge.notes)
    for kind in outcome.hazard_bitmaps(marks, rule.allow) if marks is not None else ():
        yield f"  hazard {kind}: {hazards.CURES[kind]}"
    for source in rule.expressions:
        yield from _trace(loaded, source, block)


def _trace(loaded: Loaded, source: str, block: Block) -> Iterator[str]:
    compiled = loaded.compile(source)
    steps = {compiled.expression.text_of(part): node for part, node in compiled.nodes.items() if part.kind != "literal"}
    for text, node in steps.items():
        hidden = any(column.sensitive for column in node.columns) or redaction.holds_secret(text)
        part = " ".join(redaction.redacted(text).split())
        yield f"  {part}  ->  {HIDDEN if hidden else described(node.evaluate(block))}"
