"""What each field holds. It all comes from the values and their counts."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow.compute as pc

from dqengine.engine.result import Count, Model
from dqengine.errors import counted
from dqengine.io.source import Source
from dqengine.profiling import histogram
from dqengine.profiling.histogram import Histogram
from dqengine.runtime import parallel, terminal
from dqengine.runtime.models import Field
from dqengine.table import arrays, clock, keys
from dqengine.table.arrays import Array, Mask
from dqengine.table.column import Column, Table, count_rows
from dqengine.table.reading import Reading
from dqengine.table.values import DATE

_COMMONEST = 5


class FieldProfile(Model):
    kinds: dict[str, int]  # rows that hold an integer, decimal, date, timestamp or text
    nulls: int
    blanks: int
    density: float | None  # as in Qlik: the share of rows that are not NULL
    distinct: int
    min: str | None
    max: str | None
    commonest: list[Count]
    tags: list[str]
    wrong_tags: list[str]
    histogram: Histogram | None = Field(default=None, exclude=True)  # only for the page


class Step(Model):
    discriminator: str
    statement: str


class TableProfile(Model):
    files: list[dict[str, object]]
    rows: int
    lineage: list[Step]
    fields: dict[str, FieldProfile]
    notes: list[str]


class Profile(Model):
    version: int = 1
    tables: dict[str, TableProfile]

    def __str__(self) -> str:
        return terminal.lines([line for name, table in self.tables.items() for line in _lines(name, table)])


def _read_counted(source: Source, reading: Reading) -> Table:
    table = source.read(source.names, reading)
    count_rows(table.columns.values())
    if odd := table.malformed:
        table.notes.append(odd.note())
    return table


def profile(sources: Mapping[str, Source], reading: Reading, histograms: bool = False) -> Profile:
    tables = {}
    for name, source in sources.items():
        table = _read_counted(source, reading)
        found = parallel.each(lambda column: _field(column, histograms), table.columns.values())
        tables[name] = TableProfile(
            files=source.describe(),
            rows=table.rows,
            lineage=[Step(discriminator=origin, statement=statement) for origin, statement in table.lineage],
            fields=dict(zip(table.columns, found, strict=True)),
            notes=table.notes,
        )
    return Profile(tables=tables)


def kinds(column: Column) -> dict[str, int]:
    values = column.values
    whole = values.numbers == np.floor(values.numbers)
    dates = clock.is_day(values.numbers) if column.is_date() else values.shows(DATE)
    numbers = values.has_number & ~dates
    masks = {
        "integer": numbers & whole,
        "decimal": numbers & ~whole,
        "date": dates & whole,
        "timestamp": dates & ~whole,
        "text": values.text_only & ~values.missing,
    }
    return {kind: rows for kind, mask in masks.items() if (rows := column.rows_with(mask))}


def key_counts(column: Column) -> Array:
    """Rows for each distinct value, at its first code, and 0 elsewhere. Missing values are left out."""
    counts = keys.group_sizes(column) * ~column.values.missing
    counts[column.values.repeats.at] = 0
    return counts


def _field(column: Column, with_histogram: bool) -> FieldProfile:
    values, counts, found = column.values, key_counts(column), kinds(column)
    nulls = column.rows_with(values.null)
    repeated = np.flatnonzero(counts > 1)
    top = repeated[np.argsort(-counts[repeated], kind="stable")[:_COMMONEST]]
    top = np.append(top, arrays.first_bits(arrays.pack(counts == 1), _COMMONEST - len(top)))
    least, greatest = _range(column, counts > 0)
    distinct = int(np.count_nonzero(counts))
    return FieldProfile(
        kinds=found,
        nulls=nulls,
        blanks=column.rows - nulls - sum(found.values()),
        density=1 - nulls / column.rows if column.rows else None,
        distinct=distinct,
        min=least,
        max=greatest,
        commonest=[Count(value=v, rows=rows) for v, rows in zip(column.shown(top), counts[top].tolist(), strict=True)],
        tags=list(column.tags or ()),
        wrong_tags=[tag for tag in column.tags or () if _contradicts(column, tag, found)],
        histogram=histogram.of(column, found, distinct) if with_histogram else None,
    )


def _range(column: Column, held: Mask) -> list[str | None]:
    """Of its numbers, or if it has none, of its texts."""
    values = column.values
    if (numeric := held & values.has_number).any():
        ends = values.numbers.min(where=numeric, initial=np.inf), values.numbers.max(where=numeric, initial=-np.inf)
        return column.shown(np.array([(numeric & (values.numbers == end)).argmax() for end in ends]))
    return [text and text[:200] for text in pc.min_max(arrays.only(values.texts, held)).as_py().values()]


def _contradicts(column: Column, tag: str, found: dict[str, int]) -> bool:
    values = column.values
    words, fractions = column.holds(values.text_only), "decimal" in found or "timestamp" in found
    match tag:
        case "$numeric" | "$integer":
            return words or (tag == "$integer" and fractions)
        case "$date" | "$timestamp":
            impossible = column.holds(values.has_number & ~clock.is_day(values.numbers))
            return words or impossible or (tag == "$date" and fractions)
        case "$text":
            return column.holds(values.has_number)
        case "$ascii":
            return column.holds(arrays.to_mask(pc.invert(pc.string_is_ascii(values.texts))))
    return False


def _lines(name: str, table: TableProfile) -> Iterator[str]:
    yield f"{name}: {counted(table.rows, 'row')}, {counted(len(table.fields), 'field')}"
    for field_name, field in table.fields.items():
        shares = {**field.kinds, "NULL": field.nulls, "blank": field.blanks}
        yield f"  {field_name}: " + ", ".join(f"{rows:,} {kind}" for kind, rows in shares.items() if rows)
        span = f", from {terminal.cell(field.min)} to {terminal.cell(field.max)}" if field.distinct else ""
        yield f"      density {terminal.percent(field.density)}, {field.distinct:,} distinct{span}"
        if repeated := [count for count in field.commonest if count.rows > 1]:
            yield "      commonest: " + ", ".join(f"{terminal.cell(c.value, 26)} ({c.rows:,})" for c in repeated)
        if field.wrong_tags:
            yield f"      tags that the data contradicts: {' '.join(field.wrong_tags)}"
    for step in table.lineage[:10]:
        yield f"  lineage: {' '.join(f'{step.discriminator} {step.statement}'.split())[:110]}"
    if len(table.lineage) > 10:
        yield f"  lineage: {counted(len(table.lineage) - 10, 'more step')}; --json has them all"
    yield from (f"  note: {note}" for note in table.notes)
    yield ""
