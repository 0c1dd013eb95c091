"""What a table's rows add up to. The counts of one file can be added to the next one's."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, get_args

import numpy as np

from dqengine.checks.rule import Dimension
from dqengine.engine import fingerprints
from dqengine.engine.loaded import Loaded
from dqengine.engine.locating import Locator
from dqengine.engine.outcome import Outcome, union
from dqengine.engine.result import Hazard, RuleResult, Sample
from dqengine.engine.scan import COMMONEST_AMONG
from dqengine.errors import RulesetError
from dqengine.expr import hazards
from dqengine.runtime import parallel
from dqengine.table import arrays, keys
from dqengine.table.arrays import Array
from dqengine.table.codes import Block, Plain
from dqengine.table.column import HIDDEN, Column
from dqengine.table.values import Joined

if TYPE_CHECKING:
    from dqengine.engine.listing import Listing

SAMPLES = 10
MAX_SEGMENTS = 10_000


def _add_rule(ours: RuleResult, theirs: RuleResult, rows_before: int) -> None:
    def samples(these: list[Sample], those: list[Sample]) -> list[Sample]:
        return [*these, *(s.model_copy(update={"row": s.row + rows_before}) for s in those)][:SAMPLES]

    if ours.failed < COMMONEST_AMONG:
        ours._failing_values.update(theirs._failing_values)
    for count in ("failed", "passed", "skipped", "_against"):
        setattr(ours, count, getattr(ours, count) + getattr(theirs, count))
    ours.samples, ours.notes = samples(ours.samples, theirs.samples), list(dict.fromkeys(ours.notes + theirs.notes))
    for kind, hazard in theirs.hazards.items():
        known = ours.hazards.setdefault(kind, Hazard(rows=0, cure=hazard.cure, samples=[]))
        known.rows, known.samples = known.rows + hazard.rows, samples(known.samples, hazard.samples)


class Groups(NamedTuple):
    """The values that a table is segmented by, each with its rows, and those of them that have issues."""

    column: Column
    with_issues: Array

    @classmethod
    def of(cls, column: Column, with_issues: Array) -> "Groups":
        groups = keys.identities(column.values) + 1
        rows, bad = (np.bincount(groups, counts, 1).astype(np.int64) for counts in (column.counts, with_issues))
        if len(held := np.flatnonzero(rows)) > MAX_SEGMENTS:
            raise RulesetError(
                f'segment_by: "{column.name}" has {len(held):,} values, past the limit of {MAX_SEGMENTS:,}'
            )
        values = column.values.take(np.where(held, held - 1, groups.argmin() if len(held) else 0))
        return cls(
            Column(column.name, values, Plain(len(held)), known_counts=rows[held], sensitive=column.sensitive),
            bad[held],
        )

    def followed_by(self, later: "Groups") -> "Groups":
        first, second = self.column, later.column
        values, counts = Joined([first.values, second.values]), np.append(first.counts, second.counts)
        both = Column(first.name, values, Plain(values.size), known_counts=counts, sensitive=first.sensitive)
        return Groups.of(both, np.append(self.with_issues, later.with_issues))


@dataclass
class Counts:
    rows: int
    with_issues: int
    by_dimension: dict[str, int]  # rows with issues
    rules: dict[str, RuleResult]  # but for their statuses and commonest values, which `score` gives
    superseded: int | None = None
    groups: Groups | None = None
    notes: list[str] = field(default_factory=list)
    fingerprints: dict[str, list[Array]] | None = None  # of each rule's failing rows, an array for each partition
    listing: "Listing | None" = None

    @property
    def failed(self) -> dict[str, int]:
        return {name: rule.failed for name, rule in self.rules.items()}

    def add(self, later: "Counts") -> None:
        before = self.failed
        for name, rule in self.rules.items():
            _add_rule(rule, later.rules[name], self.rows)
        if self.fingerprints and later.fingerprints is not None:
            self.fingerprints = {
                name: parts + later.fingerprints[name]
                for name, parts in self.fingerprints.items()
                if self.rules[name].failed <= fingerprints.MOST_FOR_A_RULE
            }
        if self.listing and later.listing:
            self.listing = self.listing.followed_by(later.listing, [*before.values()], [*self.failed.values()])
        self.rows, self.with_issues = self.rows + later.rows, self.with_issues + later.with_issues
        self.by_dimension = {name: rows + later.by_dimension[name] for name, rows in self.by_dimension.items()}
        if self.superseded is not None:
            self.superseded += later.superseded or 0
        self.groups = self.groups and later.groups and self.groups.followed_by(later.groups)
        self.notes = list(dict.fromkeys(self.notes + later.notes))


def issues(outcomes: Sequence[Outcome], rows: int) -> Array:
    return union((outcome.issues for outcome in outcomes if outcome.issues is not None), rows)


def count(loaded: Loaded, outcomes: Sequence[Outcome], commonest: int, locator: Locator) -> Counts:
    """`commonest` is how many of each rule's failing values to keep."""
    rows, examples = loaded.table.rows, _Examples(loaded, outcomes, commonest, locator)

    def count_rule(outcome: Outcome) -> RuleResult:
        failed = arrays.count_bits(outcome.flag)
        result = RuleResult(
            status="PASS",
            failed=failed,
            passed=rows - failed - outcome.skipped,
            skipped=outcome.skipped,
            dimension=outcome.dimension,
            severity=outcome.severity,
            description=outcome.description,
            failing_keys=outcome.failing_keys,
            lacking=outcome.lacking,
            samples=examples.samples(outcome, outcome.flag),
            hazards={
                kind: Hazard(
                    rows=arrays.count_bits(bitmap),
                    cure=hazards.CURES[kind.rpartition(" ")[2]],
                    samples=examples.samples(outcome, bitmap),
                )
                for kind, bitmap in outcome.hazards.items()
            },
            notes=outcome.notes,
        )
        result._against = failed if outcome.gated is outcome.flag else arrays.count_bits(outcome.gated)
        if loaded.index == 0:  # every partition is told the whole table's figure
            result._against += outcome.lacking
        result._failing_values = examples.failing_values(outcome)
        return result

    with parallel.suited_to(rows // 30):  # on shorter bitmaps the work is mostly Python's
        by_rule = parallel.each(count_rule, outcomes)
    by_dimension = {name: [o for o in outcomes if o.dimension == name] for name in get_args(Dimension)}
    return Counts(
        rows,
        arrays.count_bits(issues(outcomes, rows)),
        {name: arrays.count_bits(issues(these, rows)) for name, these in by_dimension.items() if these},
        {outcome.name: counted for outcome, counted in zip(outcomes, by_rule, strict=True)},
    )


def _commonest(outcome: Outcome, most: int) -> tuple[Array, Array]:
    """The codes of the values that failed most often, and their counts."""
    codes, counts = np.unique(np.concatenate(outcome.failing_codes), return_counts=True)
    if len(codes) > 1:
        codes, counts = keys.merge_equal(outcome.columns[0].values, codes, counts)
    top = np.sort(np.argsort(-counts, kind="stable")[:most])
    return codes[top], counts[top]


class _Fetched(NamedTuple):
    """Some of a column's values, as a report shows them."""

    by_row: dict[int, str | None]
    by_code: dict[int, str | None]


class _Examples:
    """The first failing rows and the commonest failing values. A column is fetched once, however many rules show it."""

    def __init__(self, loaded: Loaded, outcomes: Sequence[Outcome], commonest: int, locator: Locator) -> None:
        self.loaded, self.locator, self.key = loaded, locator, loaded.key
        self._first_rows: dict[int, Array] = {}  # by the id of their bitmap
        rows_of: dict[Column, set[int]] = defaultdict(set)
        for outcome in outcomes:
            for bitmap in (outcome.flag, *outcome.hazards.values()):
                self._first_rows[id(bitmap)] = rows = arrays.first_bits(bitmap, SAMPLES)
                for column in (*outcome.columns, *self.key) if len(rows) else ():
                    rows_of[column].update(rows.tolist())

        may_have_shifted = loaded.table.malformed and loaded.has_secrets
        counted = [o for o in outcomes if o.failing_codes and not (o.columns[0].sensitive or may_have_shifted)]
        found = parallel.each(lambda outcome: _commonest(outcome, commonest), counted)
        self._commonest = {outcome.name: top for outcome, top in zip(counted, found, strict=True)}
        codes_of: dict[Column, set[int]] = defaultdict(set)
        for outcome, (codes, _) in zip(counted, found, strict=True):
            codes_of[outcome.columns[0]].update(codes.tolist())

        columns = list(rows_of | codes_of)
        fetched = parallel.each(lambda c: self._fetch(c, sorted(rows_of.get(c, ())), codes_of.get(c, set())), columns)
        self._fetched = dict(zip(columns, fetched, strict=True))

    def _fetch(self, column: Column, rows: list[int], more_codes: set[int]) -> _Fetched:
        codes = column.codes.at(np.array(rows), Block(0, 0)).tolist() if rows else []
        wanted = sorted(more_codes.union(codes))
        by_code = dict(zip(wanted, column.shown(np.array(wanted, np.int64)), strict=True))
        by_row = {row: by_code[code] for row, code in zip(rows, codes, strict=True)}
        if len(shifted := self.loaded.rows_to_hide) and column.name in self.loaded.columns:
            by_row |= dict.fromkeys(np.intersect1d(rows, shifted).tolist(), HIDDEN)
        return _Fetched(by_row, by_code)

    def _cells(self, columns: Sequence[Column], row: int) -> dict[str, str | None]:
        return {column.name: self._fetched[column].by_row[row] for column in columns}

    def failing_values(self, outcome: Outcome) -> Counter[str | None]:
        values = Counter[str | None]()
        if outcome.name in self._commonest:
            codes, counts = self._commonest[outcome.name]
            for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
                values[self._fetched[outcome.columns[0]].by_code[code]] += count
        return values

    def samples(self, outcome: Outcome, bitmap: Array) -> list[Sample]:
        if not len(rows := self._first_rows[id(bitmap)]):
            return []
        samples = [
            Sample(row=number, values=self._cells(outcome.columns, row), key=self._cells(self.key, row))
            for row, number in zip(rows.tolist(), self.locator.numbers(rows).tolist(), strict=True)
        ]
        if self.locator.files:
            for sample, file, number in zip(samples, *self.locator.locate(rows), strict=True):
                sample.file, sample.file_row = self.locator.files[file], int(number)
        return samples
