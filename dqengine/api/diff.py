"""Compares two tables."""

import contextlib
import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from dqengine import redaction
from dqengine.errors import RulesetError, unknown
from dqengine.io import locations
from dqengine.io.counterparts import Names, Reader
from dqengine.io.csv.options import CsvOptions
from dqengine.io.opening import open_source
from dqengine.io.source import Source
from dqengine.report import differences
from dqengine.report.differences import Diff, Side
from dqengine.runtime import memory, parallel
from dqengine.table import parsing
from dqengine.table.clock import Clock
from dqengine.table.column import Content, Table
from dqengine.table.comparing import rows
from dqengine.table.comparing.cells import Margin, Pair
from dqengine.table.comparing.pairing import Pairing
from dqengine.table.comparing.rows import Comparison
from dqengine.table.reading import Reading


@redaction.scoped
def diff(
    left: Any,
    right: Any,
    key: str | Sequence[str] | None = None,
    *,
    ignore: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    within: float | str | None = None,
    sensitive: str | Sequence[str] = (),
    csv: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    dates: Literal["DMY", "MDY"] | None = None,
    timezone: str | None = None,
    out: str | os.PathLike[str] | None = None,
    format: Literal["qvd", "parquet", "csv"] = "qvd",
    html: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    temp: str | os.PathLike[str] | None = None,
) -> Diff:
    """Compare any two sources by value, whatever their order of rows and columns.

    Rows pair by `key`. Without one, they compare as multisets. `rename` maps the left's names to the right's.
    `csv` has the settings for text files, as in a ruleset.
    """
    key, options = _listed(key), _text_options(csv)
    reading = replace(_reading(dates, timezone), decimal=options.decimal)
    margin = Margin.of(None if within is None else _option("within", "margin", within))
    if within is not None and not key:
        raise RulesetError("within needs a key, since without one only rows that are the same can be paired")
    limit = _option("memory limit", "size", memory_limit) if isinstance(memory_limit, str) else memory_limit
    with parallel.limited(threads), memory.limited(limit, None if temp is None else Path(temp)), memory.explained():
        options = options._replace(sheet=sheet, expected={*key, *(rename or {}), *(rename or {}).values()})
        sources = [open_source(given, reading.zone, options) for given in (left, right)]
        names = Names(sources, rename or {})
        key, hidden = names.of_both(key), names.of_each("sensitive", _listed(sensitive))
        ignored = names.of_each("ignore", _listed(ignore))
        if both := ignored[0].intersection(key):
            raise RulesetError(f'"{min(both)}" is the key, so it cannot be ignored')
        if not (shared := [*key, *(name for name in names.shared if name not in key and name not in ignored[0])]):
            raise RulesetError("the tables have no column in common to compare; pair their names with rename")
        outputs = _outputs(out, format, html, (left, right), sources)

        reader = Reader(sources, names.shared, reading, hidden, margin)
        wanted = shared, [names.shared[name] for name in shared]
        with contextlib.ExitStack() as verifying:
            for source, decoded in zip(sources, wanted, strict=True):
                verifying.enter_context(source.verifying(None, decoded))
            found, pairs = _compare(reader, key, shared[len(key) :], keeps_rows=out is not None)
        keys, others = pairs[: len(key)], pairs[len(key) :]
        sides = (
            _side(given, sources[i], reader.tables[i], {*wanted[i], *ignored[i]})
            for i, given in enumerate((left, right))
        )
        result = differences.describe(found, keys, others, *sides)
        for source in sources:  # a column's texts may not have been needed
            source.verify()
        result.notes += dict.fromkeys(reader.notes)
        result.notes += [note for pair in pairs if (note := _advice(pair, result))]
        if outputs:
            from dqengine.publish.differences import differing_rows

            outputs.write(result, None if out is None else differing_rows(found, keys, others))
    return result


def _listed(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _option(what: str, kind: Literal["margin", "size"], given: object) -> Any:
    """It is spelled as in a ruleset. A ruleset's models take long to import, so only such an option waits for them."""
    from dqengine.checks import options

    try:
        return options.margin(given) if kind == "margin" else options.size(given)
    except ValueError as error:
        raise RulesetError(f"{what}: {error}") from None


def _text_options(csv: Mapping[str, Any] | None) -> CsvOptions:
    """Spaces around cells are kept unless the user says otherwise, since they may be the difference."""
    if not csv:
        return CsvOptions(verbatim=True)
    from dqengine.api.text_settings import csv_settings

    return CsvOptions(**dict(csv_settings({"verbatim": True, **csv})))


def _reading(dates: str | None, timezone: str | None) -> Reading:
    if dates not in (None, *parsing.ORDERED):
        raise RulesetError(unknown("order of dates", str(dates), parsing.ORDERED))
    try:
        return Reading(Clock.at(None, timezone).zone, dates=dates)
    except (ValueError, KeyError, OSError):
        raise RulesetError(f'unknown time zone "{timezone}"; write it as Europe/Berlin') from None


def _outputs(out: Any, table_format: str, html: Any, given: Sequence[Any], sources: Sequence[Source]) -> Any:
    if out is None and html is None:
        return None
    from dqengine.publish.differences import Outputs

    named = [locations.locate(place) for place in given if isinstance(place, str | os.PathLike)]
    inputs = locations.on_disk([*named, *(file.path for source in sources for file in source.files)])
    return Outputs(None if out is None else Path(out), table_format, None if html is None else Path(html), inputs)


def _compare(reader: Reader, key: list[str], others: list[str], keeps_rows: bool) -> tuple[Comparison, list[Pair]]:
    """The comparison, and the columns with the key's first."""
    source_rows = reader.leave_out_same_rows(key, others)
    singly = key and reader.reads_columns_alone and not keeps_rows
    pairs = reader.pairs(key if singly else [*key, *others])
    with parallel.suited_to(max(table.grain for table in reader.tables)):
        if not singly:
            return replace(rows.compare(pairs[: len(key)], pairs[len(key) :]), source_rows=source_rows), pairs
        found, more = rows.compare_singly(pairs, others, reader.pair, functools.partial(_sameness, reader))
    return found, [*pairs, *more]


def _sameness(reader: Reader, paired: Pairing) -> Callable[[str], bool]:
    from dqengine.io.parquet.sameness import Sameness
    from dqengine.io.parquet.source import ParquetSource

    sameness = Sameness([source for source in reader.sources if isinstance(source, ParquetSource)], paired)
    return lambda name: sameness.holds(name, reader.right_names[name])


def _side(given: Any, source: Source, table: Table, known: Collection[str]) -> Side:
    """`known` are the columns that were compared or ignored."""
    label = type(given).__name__
    if isinstance(given, str | os.PathLike):  # as the source spells it, since what was typed may hold a password
        label = redaction.redacted(str(source.location if source.is_glob else source.describe()[0]["path"]))
    alone = [name for name in dict.fromkeys([*source.names, *table.columns]) if name not in known]
    return Side(label, table.rows, alone, len(table.malformed.rows) if table.malformed else 0)


def _advice(pair: Pair, result: Diff) -> str | None:
    """A text file whose dates do not show which comes first, the day or the month, has them as text."""
    name = pair.left.column.name
    if "date" not in result.kinds.get(name, {}).values():
        return None
    for side in (side for side in pair.sides if side.column.content is Content.CELLS and not side.has_numbers):
        if parsing.parse_dates(side.values.texts[:1000], parsing.in_order("DMY")).found.any():
            return f'the dates in "{name}" could have the day or the month first; give --dates DMY or --dates MDY'
    return None
