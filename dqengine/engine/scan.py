"""The one evaluator: walks the rows in blocks, on all cores, and leaves a bitmap of failures for each rule."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dqengine import parallel, progress
from dqengine.checks.rule import FAIL, SKIP, Judge, Rule, Verdicts
from dqengine.engine.context import Loaded, RuleContext, Tables
from dqengine.engine.plan import Plan
from dqengine.errors import RulesetError
from dqengine.expr import hazards
from dqengine.expr.operations import is_true
from dqengine.expr.program import Node
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqengine.table.codes import Block, Blocks
from dqengine.table.column import Column, count_rows


def empty_bitmap(rows: int) -> Array:
    return np.zeros((rows + 7) // 8, np.uint8)


@dataclass
class Check:
    """A rule made ready for one table, and what the scan found."""

    name: str
    rule: Rule
    judge: Judge
    when: Node | None
    columns: list[Column]  # what it reads of its own table
    failed: Array
    skipped: int = 0
    hazards: dict[str, Array] = field(default_factory=dict)

    def verdicts(self, block: Block) -> Verdicts:
        rows, marks = self.judge.verdicts(block)
        if self.when is not None:
            condition = self.when.evaluate(block)
            applies = is_true(condition)
            rows = np.where(applies, rows, SKIP)
            marks = condition.marked(None if marks is None else marks * applies).hazards
        return Verdicts(rows, marks)


def prepare(plan: Plan, loaded: Loaded, tables: Tables) -> list[Check]:
    """Do each rule's work on values. Errors that only the columns' types reveal are raised together."""
    rules = loaded.plan.spec.rules
    for table in dict.fromkeys(read.table for rule in rules.values() for read in rule.reads if read.table):
        tables(table)
    keyed = (read for rule in rules.values() if rule.kind in ("unique", "exists") for read in rule.reads)
    count_rows({RuleContext(loaded, tables).column(read.column) for read in keyed if not read.table})

    def prepare_one(name: str) -> Check | RulesetError:
        rule, context = rules[name], RuleContext(loaded, tables)
        try:
            with plan.at("tables", loaded.plan.name, "rules", name):
                when = None if rule.when is None else context.condition(rule.when)
                judge = rule.judge(context)
        except RulesetError as error:
            return error
        judge.notes += [note for compiled in context.compiled.values() for note in compiled.notes]
        names = [read.column for read in rule.reads if not read.table]
        names += [column for source in rule.expressions for column in loaded.plan.expressions[source].columns]
        columns = list(dict.fromkeys(map(context.column, names)))
        return Check(name, rule, judge, when, columns, empty_bitmap(loaded.table.rows))

    # Keys take longest, so they start first.
    order = sorted(rules, key=lambda name: rules[name].kind not in ("unique", "exists"))
    prepared = dict(zip(order, parallel.each(prepare_one, order), strict=True))
    if errors := [problem for name in rules if isinstance(e := prepared[name], RulesetError) for problem in e.problems]:
        raise RulesetError(*errors)
    return [check for name in rules if isinstance(check := prepared[name], Check)]


def scan(plan: Plan, table: str, rows: int, checks: Sequence[Check]) -> None:
    def scan_block(block: Block) -> list[int]:
        skipped = []
        for check in checks:
            try:
                verdicts, marks = check.verdicts(block)
            except RulesetError:
                with plan.at("tables", table, "rules", check.name):
                    raise
            failed = verdicts == FAIL
            block.of(check.failed)[:] = arrays.pack(failed)
            skipped.append(int(np.count_nonzero(verdicts) - np.count_nonzero(failed)))
            if marks is not None:
                for kind, bits in hazard_bitmaps(marks, check.rule.allow).items():
                    block.of(check.hazards.setdefault(kind, empty_bitmap(rows)))[:] = bits
        return skipped

    blocks = Blocks(rows)
    for skipped in progress.track(parallel.ordered(scan_block, blocks), f"Checking {table}", len(blocks)):
        for check, count in zip(checks, skipped, strict=True):
            check.skipped += count


def hazard_bitmaps(marks: Array, allowed: Sequence[str]) -> dict[str, Array]:
    kinds = hazards.names(int(np.bitwise_or.reduce(marks)))
    return {kind: arrays.pack((marks & hazards.BITS[kind]) != 0) for kind in kinds if kind not in allowed}
