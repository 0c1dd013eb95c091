"""Figures of a table, such as a sum or a median, for each group of its rows. With no `by` there is one group."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from dqengine.errors import RulesetError
from dqengine.table import keys, sorting
from dqengine.table.arrays import Array, Mask
from dqengine.table.codes import Block
from dqengine.table.column import Column

T = TypeVar("T")

MAX_GROUPS = 10_000


class Group(NamedTuple):
    identity: str  # the same in every partition, table and run, and it does not show the value
    label: str | None  # None for the rows that have no value


WHOLE = Group("", None)


class Cells(NamedTuple):
    """The values that one group's rows hold in a column, and how many rows hold each."""

    codes: Array
    counts: Array


def cells_by_group(column: Column, by: Column | None, among: Mask | None) -> dict[Group, Cells]:
    if by is None:
        counts = column.counts if among is None else column.count_afresh(among)
        return {WHOLE: Cells(held := np.flatnonzero(counts), counts[held])}
    group_of, bits = keys.identities(by.values) + 1, column.values.size.bit_length()

    def pairs_of(part: slice) -> Array:
        block = Block(part.start, part.stop)
        pairs = by.gather(group_of, block).astype(np.int64) << bits | column.read(block)
        return pairs if among is None else np.where(among[part], pairs, -1)

    def counted(ordered: Array) -> tuple[Array, Array, Array, Array]:
        pairs, counts = sorting.with_counts(ordered)
        return pairs & (1 << bits) - 1, counts, *sorting.with_counts(pairs >> bits)

    pieces = sorting.in_order(pairs_of, column.rows, len(group_of).bit_length() + bits, counted)
    codes, counts, groups, sizes = map(np.concatenate, zip(*pieces, strict=True))
    present, firsts = np.unique(groups, return_index=True)  # a group may go on in the next piece
    starts = (np.cumsum(sizes) - sizes)[firsts]
    if len(present) > MAX_GROUPS:
        raise RulesetError(f'by: "{by.name}" has {len(present):,} values, past the limit of {MAX_GROUPS:,}')
    parts = zip(np.split(codes, starts[1:]), np.split(counts, starts[1:]), strict=True)
    return dict(zip(_groups(by, present - 1), map(Cells._make, parts), strict=False))


def _groups(by: Column, codes: Array) -> list[Group]:
    """Values are one group if they are equal as keys. A code below 0 stands for the missing ones."""
    import hashlib  # it loads OpenSSL, which few runs need

    values = by.values.take(np.maximum(codes, 0))
    by_number = (values.has_number > values.keyed_by_text).tolist()
    spelled = zip(codes.tolist(), by_number, values.numbers.tolist(), values.spellings.to_pylist(), strict=True)
    names = [
        "" if code < 0 else repr(number + 0.0) if numeric else f"'{text}" for code, numeric, number, text in spelled
    ]
    return [
        Group(hashlib.blake2b(name.encode(), digest_size=8).hexdigest(), label if name else None)
        for name, label in zip(names, by.shown(np.maximum(codes, 0)), strict=True)
    ]


def merged(parts: Sequence[dict[Group, T]], merge: Callable[[list[T]], T]) -> dict[Group, T]:
    """Bring each group's summaries together. A group keeps the label that it had first."""
    groups, summaries = dict[str, Group](), defaultdict[str, list[T]](list)
    for group, summary in (item for part in parts for item in part.items()):
        groups.setdefault(group.identity, group)
        summaries[group.identity].append(summary)
    if len(groups) > MAX_GROUPS:
        raise RulesetError(f"by: the column has {len(groups):,} values, past the limit of {MAX_GROUPS:,}")
    return {groups[identity]: merge(some) for identity, some in summaries.items()}


def absent(others: Iterable[Iterable[Group]], present: Iterable[Group]) -> list[Group]:
    """The groups of other runs or tables that are not present here."""
    here = {group.identity for group in present}
    return list({group.identity: group for some in others for group in some if group.identity not in here}.values())


def quantile(numbers: Array, counts: Array, share: float) -> float:
    """Interpolated between the two nearest rows, as Qlik's Fractile and Excel's PERCENTILE do."""
    rows = int(counts.sum(dtype=np.int64))
    below, fraction = divmod(share * (rows - 1), 1)
    if rows <= 4 * len(numbers):  # where few numbers repeat, selecting among the rows is faster than sorting them
        by_row, at = np.repeat(numbers, counts), int(below)
        by_row.partition(at)
        low, high = by_row[at], by_row[at + 1 :].min() if fraction else by_row[at]
    else:
        order = np.argsort(numbers)
        ends = np.cumsum(counts[order], dtype=np.int64)
        low, high = numbers[order[np.searchsorted(ends, [below, below + (fraction > 0)], "right")]]
    return float(low + (high - low) * fraction)
