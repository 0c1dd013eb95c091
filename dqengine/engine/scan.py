"""The one evaluator: walks the rows in blocks, on all cores, and leaves a bitmap of failures for each rule."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dqengine import parallel, progress
from dqengine.checks.keys import KeyRule
from dqengine.checks.rule import SKIP, Judge, Rule, Verdicts
from dqengine.engine.context import Loaded, RuleContext, Tables
from dqengine.engine.plan import Plan
from dqengine.errors import RulesetError
from dqengine.expr import hazards
from dqengine.expr.operations import is_true
from dqengine.expr.program import Node
from dqengine.formats.qvd.reader import QvdSource
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqengine.table.codes import Block, Blocks
from dqengine.table.column import Column, Tally, count_rows
from dqkernels import records

COMMONEST_AMONG = 200_000  # how many of a rule's failures are searched for its commonest values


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
    failing_codes: list[Array] = field(default_factory=list)  # of a one-column rule's first failures
    hazards: dict[str, Array] = field(default_factory=dict)

    @property
    def is_of_one_column(self) -> bool:
        return len(self.columns) == 1 or sum(read.table is None for read in self.rule.reads) == 1

    def verdicts(self, block: Block) -> Verdicts:
        rows, marks = self.judge.verdicts(block)
        if self.when is not None:
            condition = self.when.test(block)
            applies = is_true(condition)
            rows = np.where(applies, rows, SKIP)
            marks = condition.marked(None if marks is None else marks * applies).hazards
        return Verdicts(rows, marks)


def prepare(plan: Plan, loaded: Loaded, tables: Tables) -> list[Check]:
    """Do each rule's work on values. Errors that only the columns' types reveal are raised together."""
    rules = loaded.plan.spec.rules

    def prepare_one(name: str) -> Check | RulesetError:
        rule, context = rules[name], RuleContext(loaded, tables, name)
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

    if isinstance(loaded.plan.source, QvdSource):  # each key needs its counts, and each pass reads all the records
        keyed = (rule.names[0] for rule in rules.values() if isinstance(rule, KeyRule) and len(rule.names) == 1)
        count_rows(set(map(RuleContext(loaded, tables).column, keyed)))
    # Keys take longest, so they start first.
    order = sorted(rules, key=lambda name: rules[name].kind not in ("unique", "exists"))
    prepared = dict(zip(order, parallel.each(prepare_one, order), strict=True))
    if errors := [problem for name in rules if isinstance(e := prepared[name], RulesetError) for problem in e.problems]:
        raise RulesetError(*errors)
    return [check for name in rules if isinstance(check := prepared[name], Check)]


def scan(plan: Plan, table: str, rows: int, checks: Sequence[Check], written: Iterable[Column]) -> None:
    """The writer needs the counts of the `written` columns, so they are taken while the codes are at hand."""
    tallies = [Tally(column) for column in written if column.known_counts is None and not column.is_plain]
    collecting = {check.name: COMMONEST_AMONG for check in checks if check.is_of_one_column}

    def scan_one(check: Check, block: Block) -> tuple[int, Array | None]:
        try:
            verdicts, marks = check.verdicts(block)
        except RulesetError:
            with plan.at("tables", table, "rules", check.name):
                raise
        failing = np.empty(min(block.size, collecting.get(check.name, 0)), np.int64)
        failed, skipped = records.settle(verdicts, block.of(check.failed), failing)
        if marks is not None:
            for kind, bits in hazard_bitmaps(marks, check.rule.allow).items():
                block.of(check.hazards.setdefault(kind, empty_bitmap(rows)))[:] = bits
        return skipped, check.columns[0].read(block)[failing[:failed]] if failed and len(failing) else None

    def scan_block(block: Block) -> list[tuple[int, Array | None]]:
        found = [scan_one(check, block) for check in checks]
        for tally in tallies:
            tally.add(block)
        return found

    read = {column for check in checks for column in check.columns}
    blocks = Blocks(rows, 8 * len(read) + len(plan.tables[table].names) + 1)
    scanned = parallel.ordered(scan_block, blocks)
    for found in progress.track(scanned, f"Checking {table}", len(blocks)):
        for check, (skipped, codes) in zip(checks, found, strict=True):
            check.skipped += skipped
            if codes is not None:
                check.failing_codes.append(codes[: collecting[check.name]].astype(np.int32))
                collecting[check.name] -= len(check.failing_codes[-1])
    for tally in tallies:
        tally.column.known_counts = tally.counts


def hazard_bitmaps(marks: Array, allowed: Sequence[str]) -> dict[str, Array]:
    kinds = hazards.names(int(np.bitwise_or.reduce(marks)))
    return {kind: arrays.pack((marks & hazards.BITS[kind]) != 0) for kind in kinds if kind not in allowed}
