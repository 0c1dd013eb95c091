"""The one evaluator: walks the rows in blocks, on all cores, and leaves a bitmap of failures for each rule."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dqengine.checks.check import Scope
from dqengine.checks.rule import SKIP, Judge, Verdicts
from dqengine.engine.by_value import Decided, Settler
from dqengine.engine.loaded import CheckContext, Finder, Loaded
from dqengine.engine.outcome import Outcome, Settled, empty_bitmap, hazard_bitmaps, union
from dqengine.errors import RulesetError
from dqengine.expr import hazards
from dqengine.expr.program import Node
from dqengine.expr.vector import is_true
from dqengine.runtime import parallel, progress
from dqengine.table.arrays import Array
from dqengine.table.codes import Block, Blocks
from dqengine.table.column import Column, count_rows
from dqengine.table.sweep import Sweep
from dqkernels import verdicts as kernels

COMMONEST_AMONG = 200_000  # how many of a rule's failures are searched for its commonest values


def prepare(loaded: Loaded, finders: Mapping[str, Finder]) -> dict[str, Judge]:
    """Do each rule's work on values. Errors that only the columns' types reveal are raised together."""
    rules = loaded.plan.spec.rules

    def prepare_one(name: str) -> Judge | RulesetError:
        rule, context = rules[name], CheckContext(loaded, finders.get(name))
        try:
            with loaded.run.at("tables", loaded.plan.name, "rules", name):
                when = None if rule.when is None else context.condition(rule.when)
                judge = rule.judge(context)
        except RulesetError as error:
            return error
        if when is None:
            return judge
        return replace(judge, verdicts=functools.partial(_only_when, when, judge), by_value=None)

    if loaded.plan.source.is_row_wise:
        _count_keys(loaded)
    order = sorted(rules, key=lambda name: rules[name].scope is not Scope.KEY)  # keys take longest, so they start first
    prepared = dict(zip(order, parallel.each(prepare_one, order), strict=True))
    if errors := [problem for name in rules if isinstance(e := prepared[name], RulesetError) for problem in e.problems]:
        raise RulesetError(*errors)
    return {name: judge for name in rules if isinstance(judge := prepared[name], Judge)}


def _only_when(when: Node, judge: Judge, block: Block) -> Verdicts:
    (rows, marks), condition = judge.verdicts(block), when.test(block)
    applies = is_true(condition)
    return Verdicts(np.where(applies, rows, SKIP), condition.marked(None if marks is None else marks * applies).hazards)


def _count_keys(loaded: Loaded) -> None:
    """Each pass reads all the records, so all the keys are counted in one. Meanwhile a thread walks their values."""
    grouped, looked_up = list[Column](), list[Column]()
    for rule in loaded.plan.spec.rules.values():
        if rule.scope is Scope.KEY and len(names := [r.column for r in rule.reads if not r.table]) == 1:
            (looked_up if rule.others else grouped).append(loaded.column(names[0]))
    with parallel.Crew() as crew:
        crew.start(functools.partial(getattr, column.values, "repeats") for column in grouped)
        count_rows(grouped, looked_up)
        crew.finish()


def _begun(loaded: Loaded, name: str, judge: Judge) -> Outcome:
    """A rule's outcome before any row has failed."""
    rule, flag = loaded.plan.spec.rules[name], empty_bitmap(loaded.table.rows)
    columns = list(dict.fromkeys(map(loaded.column, loaded.plan.columns_of(rule))))
    is_of_one_column = len(columns) == 1 or sum(read.table is None for read in rule.reads) == 1
    return Outcome(
        name=name,
        description=rule.described(),
        dimension=rule.dimension or rule.usual_dimension,
        flag=flag,
        columns=columns,
        gated=flag,
        issues=flag if rule.severity == "error" else None,
        severity=rule.severity,
        notes=judge.notes,
        failing_keys=judge.failing_keys,
        lacking=judge.lacking,
        codes_wanted=COMMONEST_AMONG * is_of_one_column,
        added=judge.added,
    )


def scan(loaded: Loaded, judges: Mapping[str, Judge]) -> list[Outcome]:
    """Most rows pass all the rules that one column's values decide, so one sweep finds the few that may not.

    A writer must know which values each column holds, so that is noted on the way.
    """
    plan, rows = loaded.plan, loaded.table.rows
    outcomes = [_begun(loaded, name, judge) for name, judge in judges.items()]
    by_row, by_value = list[Outcome](), list[tuple[Outcome, Column, Array]]()
    for outcome, judge in zip(outcomes, judges.values(), strict=True):
        if judge.by_value and not judge.by_value[0].is_plain:
            by_value.append((outcome, *judge.by_value))
        else:
            by_row.append(outcome)
    decided = dict[Column, list[Decided]]()
    for rule in filter(None, itertools.starmap(Decided.of, by_value)):
        decided.setdefault(rule.column, []).append(rule)
    bitmaps = {c: functools.reduce(np.bitwise_or, (rule.notable for rule in own)) for c, own in decided.items()}
    written = list(loaded.table.columns.values()) if loaded.everything else []
    shared = {column for outcome in by_row for column in outcome.columns}
    sweep = Sweep(written, (), bitmaps, shared) if loaded.run.splits else Sweep((), written, bitmaps, shared)
    settlers = {columns: Settler(decided, columns, rows) for columns in sweep.marked}

    def scan_block(block: Block) -> list[Settled]:
        notables = [notable for notable in sweep.add(block) if len(notable.rows)]
        found = [settled for notable in notables for settled in settlers[notable.columns].settle(notable, block)]
        return found + [_settle(loaded, outcome, judges[outcome.name], block) for outcome in by_row]

    blocks = Blocks(rows, 8 * len(shared) + len(plan.names) + 1)
    with plan.source.verifying(loaded.run.portion.limit, {column.name for column in written}):
        for found in progress.track(parallel.ordered(scan_block, blocks), f"Checking {plan.name}", len(blocks)):
            for outcome, skipped, codes in found:
                outcome.skipped += skipped
                if len(codes := codes[: outcome.codes_wanted]):
                    outcome.failing_codes.append(codes.astype(np.int32, copy=False))
                    outcome.codes_wanted -= len(codes)
    sweep.finish()
    for outcome in (outcome for outcome in by_row if outcome.hazards):
        outcome.hazards = {kind: outcome.hazards[kind] for kind in hazards.BITS if kind in outcome.hazards}
        outcome.gated = union([outcome.flag, *outcome.hazards.values()], rows)
    return outcomes


def _settle(loaded: Loaded, outcome: Outcome, judge: Judge, block: Block) -> Settled:
    try:
        verdicts, marks = judge.verdicts(block)
    except RulesetError:
        with loaded.run.at("tables", loaded.plan.name, "rules", outcome.name):
            raise
    failing = np.empty(min(block.size, outcome.codes_wanted), np.int64)
    failed, skipped = kernels.settle(verdicts, block.of(outcome.flag), failing)
    if marks is not None:
        for kind, bits in hazard_bitmaps(marks, loaded.plan.spec.rules[outcome.name].allow).items():
            block.of(outcome.hazards.setdefault(kind, empty_bitmap(loaded.table.rows)))[:] = bits
    found = failing[:failed]
    return outcome, skipped, outcome.columns[0].read(block)[found] if len(found) else found
