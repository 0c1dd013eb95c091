"""Judges the proposals by what they find in the whole table, and gives each its tolerance."""

import math
from decimal import Decimal

import numpy as np

from dqengine.checks.options import About
from dqengine.engine import marking, score, settling
from dqengine.engine.partitions import OnePartition
from dqengine.engine.result import RuleResult
from dqengine.engine.tables import Tables
from dqengine.errors import counted
from dqengine.profiling.proposal import Proposal
from dqengine.profiling.sample import Sample
from dqengine.runtime import parallel
from dqengine.table import arrays
from dqengine.table.arrays import Array
from dqengine.table.codes import Bits, Block
from dqengine.table.column import HIDDEN

_FEWEST_ROUTINE, _MOST_ROUTINE = 4, 8  # how many rules that fit any column, and find nothing, a table may keep
_MOST_OF_A_KIND, _MOST_DEPENDENCIES = 6, 15  # the same for each other kind of rule
_ROWS_A_DAY = 15  # fewer do not come in a file of their own
_BY_DAY_UP_TO = 2_000_000  # rows; a longer table is taken to grow, and never to come a day at a time


def run(sample: Sample, proposals: list[Proposal], tables: Tables) -> list[Proposal]:
    """The proposals that are worth keeping, with those that find something first. The plan must have them as rules."""
    table = tables.whole(sample.name)
    assert isinstance(table, OnePartition)
    with parallel.suited_to(table.grain):
        marked = marking.mark(table.loaded, settling.settle(table, tables), score.COMMONEST)
    results = score.score(table.plan.spec, marked.counts).rules
    rows, kept = sample.table.rows, []
    flagged: dict[str, Array] = {}  # by column
    for proposal in sorted(proposals, key=lambda proposal: proposal.is_spare):
        result, bits = results[proposal.name], marked.added[table.plan.spec.prefix + proposal.name].codes
        assert isinstance(bits, Bits)
        flag = bits.bitmap
        proposal.failed = result.failed
        known = flagged.get(proposal.columns[0], np.zeros_like(flag))
        if result.failed > proposal.most * rows:
            continue
        if proposal.is_spare and arrays.count_bits(flag & ~known) <= 0.1 * result.failed:
            continue
        if tolerance := _tolerance(sample, proposal, result, flag):
            proposal.rule["tolerate"] = tolerance
        flagged[proposal.columns[0]], proposal.comment = known | flag, _in_words(proposal, result)
        kept.append(proposal)
    routine = [p for p in kept if p.kind in ("type", "outlier", "required") and not p.failed and not p.is_firm]
    room = min(max(len(kept) - len(routine), _FEWEST_ROUTINE), _MOST_ROUTINE)
    dropped = set(sorted(routine, key=lambda p: (p.kind == "required", "missing" not in p.rule))[room:])
    for kind in {proposal.kind for proposal in kept} - {"exists"}:
        most = _MOST_DEPENDENCIES if kind == "depends" and sample.day is None else _MOST_OF_A_KIND
        dropped.update([p for p in kept if p.kind == kind and not p.failed][most:])
    wanted = set(kept) - dropped
    return sorted((proposal for proposal in proposals if proposal in wanted), key=lambda proposal: not proposal.failed)


def _tolerance(sample: Sample, proposal: Proposal, result: RuleResult, flag: Array) -> str | None:
    """Today's rate, raised by as much as today's count may be off, and to what the table's own days have needed."""
    rows, failed = sample.table.rows, result.failed + sum(hazard.rows for hazard in result.hazards.values())
    if not failed and proposal.is_firm:
        return None
    # Rows that fail together, such as those of one missing customer, are one piece of evidence.
    events = max(1, min(failed, result.failing_keys or failed)) if sample.day else max(1, failed)
    if sample.is_brief:
        rate = max(1.5 * failed * (1 + 2 / math.sqrt(events)), failed + 4) / rows
    else:
        rate = max(failed * max(1.2, 1 + 1.5 / math.sqrt(events)) / rows, 1 / rows, min(0.001, 100 / rows))
        rate = _covering_days(sample, flag, rate) if failed else rate
    if (
        proposal.kind == "outlier"
        and sample.days is not None
        and sample.rows >= _ROWS_A_DAY * len(np.unique(sample.days))
    ):
        rate *= 2  # each day's file would set its own limits
    if rate >= 0.95:
        return "100%"
    step = Decimal(10) ** (math.floor(math.log10(100 * rate)) - bool(failed or rate >= 0.01))
    return f"about {(math.ceil(Decimal(f'{100 * rate:.9f}') / step) * step).normalize():f}%"


def _covering_days(sample: Sample, flag: Array, rate: float) -> float:
    """The next file may hold a single day, and failures often come in bursts."""
    if sample.day is None or (rows := sample.table.rows) > _BY_DAY_UP_TO:
        return rate
    column = sample.day.column
    days, by_value = sample.every_day
    failing = column.codes.at(np.flatnonzero(arrays.unpack(flag, rows)), Block(0, 0))
    sizes, failed = np.bincount(by_value, column.counts, len(days)), np.bincount(by_value[failing], None, len(days))
    # Days far from the rest, or with a row or two, are themselves mistakes.
    ordinary = ~np.isnan(days) & (sizes >= 0.2 * np.average(sizes, weights=sizes + 1e-9))
    sizes, failed = sizes[ordinary], failed[ordinary]

    def covers(rate: float) -> bool:
        """One bad day among many is what a rule is there to report."""
        return bool(np.count_nonzero(failed > About.limit(rate, sizes)) <= (len(sizes) + 90) // 180)

    if sizes.sum() <= _ROWS_A_DAY * len(sizes) or covers(rate):
        return rate
    while rate < 1 and not covers(rate):
        rate *= 1.2
    return 2 * rate  # worse days than those seen are still to come


def _in_words(proposal: Proposal, result: RuleResult) -> str:
    if not result.failed:
        return f"{proposal.evidence.format(f'all {result.passed:,}')}; finds none today"
    evidence = proposal.evidence.format(f"{100 * result.passed // (result.passed + result.failed)}%")
    first = result.samples[0]
    values = [count.value for count in result.commonest] or [first.values.get(proposal.columns[0])]
    shown = [f'"{v[:27]}..."' if len(v) > 30 else f'"{v}"' for v in values[:2] if v and v.strip() and v != HIDDEN]
    examples = f" ({', '.join(shown)})" if shown else ""
    return f"{evidence}; finds {counted(result.failed, 'row')} today{examples}, first at row {first.row}"
