"""Finds the column or columns that tell a table's rows apart."""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from dqengine.profiling import names
from dqengine.profiling.proposal import Proposal, warning
from dqengine.profiling.sample import Field, Sample
from dqengine.runtime.parallel import once
from dqengine.table import equality, keys
from dqengine.table.arrays import Array, Mask
from dqengine.table.keys import MISSING
from dqengine.table.values import LONG_FROM

TELLING = 20  # this many distinct texts are not unique, or all found in another table, by chance


@dataclass
class Key:
    table: str
    field: Field

    @once
    def belongs(self) -> float:
        """How surely its name makes it this table's own."""
        subject, table = names.subject(self.field.name), names.words(self.table)
        if not subject:
            return 1
        return names.likeness(subject, table) or 0.4 * all(any(names.alike(a, b) for b in table) for a in subject)

    @once
    def _hashes(self) -> Array | None:
        """Those of all its texts, sorted. None if it has long numbers, which may equal a text that they do not show."""
        values = self.field.column.values
        if values.has_number.any() and max(-values.extent[0], values.extent[1]) >= LONG_FROM:
            return None
        return np.sort(equality.as_numbers(values.texts))

    def may_hold(self, field: Field) -> Mask:
        """Rules out some of a field's words at little cost, since each key is held against every table's fields."""
        if not field.values.has_words or self._hashes is None:
            return np.ones(field.distinct, np.bool_)
        order, hashes = field.sorted_hashes
        found = ~field.values.text_only
        found[order] |= self._hashes.take(np.searchsorted(self._hashes, hashes), mode="clip") == hashes
        return found


def holds_keys(field: Field) -> bool:
    return field.kind == "text" or (field.kind == "number" and field.is_whole)


def _is_dense(field: Field, share: float) -> bool:
    """Whether its numbers mostly follow on from each other."""
    steps = np.diff(np.sort(field.numbers[np.abs(field.numbers) < 2**53]))
    return len(steps) >= TELLING and (steps == 1).mean() >= share


def is_counter(field: Field) -> bool:
    return field.kind == "number" and field.distinct == field.given and _is_dense(field, 0.9)


def _named_in_table(sample: Sample) -> list[Field]:
    """Two of these make it a table of pairs, as EmployeeID and TerritoryID do EmployeeTerritories."""
    if not 2 <= len(sample.fields) <= 3 or sample.rows < 2:
        return []
    return [f for f in sample.fields if names.is_key(f.name) and holds_keys(f) and 0 < Key(sample.name, f).belongs < 1]


def own_key(sample: Sample) -> Key | None:
    """A column that is nearly unique, and is named or placed like a key."""
    if len(_named_in_table(sample)) == 2:
        return None
    candidates = []
    for position, field in enumerate(sample.fields):
        key, is_key = Key(sample.name, field), names.is_key(field.name)
        if sample.rows < 2 or not (is_key or position == 0) or not holds_keys(field) or field.missing_share > 0.2:
            continue
        if names.says(field.name, names.MEASURE) or field.column.values.size < 0.7 * sample.table.rows:
            continue
        if sample.is_brief and not (key.belongs or names.says(field.name, names.EVENT) or is_counter(field)):
            continue  # each customer may buy once today, and again tomorrow
        unique = field.distinct / field.given
        if is_key and (key.belongs or position == 0):
            fits = unique >= (0.8 if key.belongs == 1 else 0.95)
        elif field.kind == "number":
            fits = unique == 1 and (_is_dense(field, 0.9) or (is_key and field.given >= 200))
        else:
            fits = unique == 1 and field.given >= TELLING and (is_key or not sample.is_brief)
        if fits:
            candidates.append((is_key and unique == 1, is_key, key.belongs, -position, key))
    best = max(candidates, key=lambda candidate: (*candidate[1:3], candidate[0], candidate[3]), default=None)
    return best[-1] if best else None


def _repeats(fields: Collection[Field]) -> int:
    """How many rows repeat an earlier row's key."""
    key = keys.as_one([field.codes for field in fields])
    return int(np.count_nonzero(np.diff(np.sort(key)) == 0))


def _chance_of_a_match(field: Field) -> float:
    """That two rows hold the same value."""
    counts = np.bincount(field.codes - MISSING).astype(np.float64)
    return float((counts * (counts - 1)).sum() / max(1, len(field.codes) * (len(field.codes) - 1)))


def composite_key(sample: Sample, references: Collection[Field]) -> list[Field]:
    """The fewest key-like columns that are unique together, where chance would have made them repeat."""
    if len(linked := _named_in_table(sample)) == 2 and not _repeats(linked):
        return linked
    lines = [f for f in sample.fields if holds_keys(f) and names.LINE.issuperset(names.subject(f.name)[-1:] or "-")]
    parts = [f for f in sample.fields if f in references or f in lines or (names.is_key(f.name) and holds_keys(f))]
    parts += [f for f in sample.fields[:3] if f.kind == "text" and f not in parts and f.distinct > 2]
    parts = [f for f in parts if f.missing_share < 0.05 and 1 < f.distinct < f.given][:8]
    if sample.day and sample.day.distinct > 1:
        parts.append(sample.day)
    chances, rows = {field: _chance_of_a_match(field) for field in parts}, sample.rows
    for size in (2, 3):
        found: list[tuple[bool, int, float, int, tuple[Field, ...]]] = []
        for fields in itertools.combinations(parts, size):
            numbered = any(field in lines for field in fields[1:]) and names.is_key(fields[0].name)
            if sample.is_brief and not numbered and sample.day not in fields:
                continue  # it may be unique only within a day
            if sample.day in fields and not numbered and math.prod(field.distinct for field in fields) > 5 * rows:
                continue  # where most combinations are absent, two events of one moment are rare but may come
            expected = min(rows / 2, rows * (rows - 1) / 2 * math.prod(chances[field] for field in fields))
            # A table that holds little but two references is there to link them.
            is_link = len(sample.fields) <= 5 and set(fields) == set(references)
            if expected < (1 if numbered or is_link else 12):
                continue
            repeats = _repeats(fields)
            if repeats <= (min(0.05 * rows, expected / 4) if numbered else min(0.01 * rows, expected / 20)):
                found.append((not numbered, repeats, -expected, len(found), fields))
        if found:
            return [field for field in sample.fields if field in min(found)[-1]]
    return []


def unique(fields: list[Field]) -> Proposal:
    columns = [field.name for field in fields]
    if len(fields) > 1:
        # Where a part is not named like a key, the whole is more of a guess.
        is_firm = all(names.is_key(name) or names.says(name, names.LINE) for name in columns)
        rule = {"unique": columns} if is_firm else warning(unique=columns)
        return Proposal("DuplicateKey", rule, columns, "{} are distinct, but only together", 0.1, is_firm)
    evidence = "{} are distinct"
    return Proposal("Duplicate{}", {"unique": columns[0]}, columns, evidence, 0.4, is_firm=True)


def sequences(sample: Sample) -> Iterator[Proposal]:
    """Only documents must be numbered without gaps. Other keys are so until a row is deleted."""
    for field in sample.fields:
        subject = names.subject(field.name)
        if subject and names.DOCUMENT.issuperset(subject) and field.kind == "number" and _is_dense(field, 0.93):
            yield Proposal("GapIn{}", warning(sequence=field.name), [field.name], "the numbers follow on", 0.1)
