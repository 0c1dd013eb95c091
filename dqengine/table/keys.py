"""Keys, equal as in Qlik: by number where there is one, else by exact text."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine import parallel
from dqengine.table import arrays, display
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.codes import Block, Blocks
from dqengine.table.column import Column
from dqengine.table.values import LONG, LONG_FROM, Held, Joined, Values
from dqkernels import records

MISSING = -1
AS_TEXT, LOOSELY = "would match as text", "differs by case or spaces"


def identities(values: Values, blanks: bool = False) -> Array:
    """For each value, a number that equal values share. A blank is MISSING, unless `blanks` makes it a key."""
    first = np.arange(values.size, dtype=np.int32) if values.first_equal is None else values.first_equal
    return np.where(values.null if blanks else values.missing, np.int32(MISSING), first)


def shared_identities(*columns: Values, blanks: bool = False) -> list[Array]:
    """The same across several columns."""
    together = identities(Joined([_with_exact_digits(values) for values in columns]), blanks)
    return np.split(together, np.cumsum([values.size for values in columns])[:-1])


def _with_exact_digits(values: Values) -> Values:
    """Give huge whole doubles their digits, so that they meet the same key from a source that keeps it as text."""
    if not values.has_number.any() or max(-values.extent[0], values.extent[1]) < LONG_FROM:
        return values
    size = np.abs(values.numbers)
    huge = (size >= LONG_FROM) & (size < 2.0**63)
    if not huge.any() or not (huge := huge & (size == np.floor(size)) & ~values.long).any():
        return values
    texts = arrays.put(values.texts, huge, display.plain(values.numbers[huge]))
    return Held(values.numbers, texts, np.where(huge | values.long, LONG, 0).astype(np.uint8))


def group_sizes(column: Column, among: Mask | None = None) -> Array:
    """For each value, how many rows hold it or an equal one."""
    first, sizes = column.values.first_equal, column.counts
    if among is not None:
        sizes = np.zeros(len(sizes), np.int32)
        for block in Blocks(column.rows):
            records.tally(column.read(block)[among[block.start : block.stop]], sizes)
    if first is None:
        return sizes
    repeats, sizes = column.values.repeats, sizes.copy()
    np.add.at(sizes, first[repeats], sizes[repeats])
    sizes[repeats] = sizes[first[repeats]]
    return sizes


def count_distinct(column: Column, values: Mask) -> int:
    """How many different keys the rows hold among these values."""
    if not values.any():
        return 0
    held, first = values & (column.counts > 0), column.values.first_equal
    return int(held.sum()) if first is None else len(np.unique(first[held]))


def merge_equal(values: Values, codes: Array, counts: Array) -> tuple[Array, Array]:
    """Codes with their counts, where those of equal values have become one."""
    if values.are_distinct:
        return codes, counts
    taken = values.take(codes)
    first = np.arange(len(codes)) if taken.first_equal is None else taken.first_equal
    first = np.where(taken.null, taken.null.argmax(), first)
    totals = np.bincount(first, counts).astype(np.int64)
    return codes[np.flatnonzero(totals)], totals[totals > 0]


def _key_table(parts: Sequence[Array]) -> pa.Table:
    """A composite key, as rows of identities that DuckDB can group and join."""
    return pa.table(
        {"row": np.arange(len(parts[0]), dtype=np.int32), **{f"k{i}": part for i, part in enumerate(parts)}}
    )


def _key_names(parts: Sized) -> str:
    return ", ".join(f"k{i}" for i in range(len(parts)))


def _identities_by_row(columns: Sequence[Column]) -> list[Array]:
    return parallel.each(lambda column: column.by_row(identities(column.values)), columns)


def query(sql: str, **tables: pa.Table) -> dict[str, Any]:
    import duckdb

    with duckdb.connect(config={"threads": parallel.threads(), "temp_directory": ""}) as connection:
        connection.execute("SET enable_progress_bar = false")
        for name, table in tables.items():
            connection.register(name, table)
        return connection.execute(sql).fetchnumpy()


def missing_rows(columns: Sequence[Column], block: Block) -> Mask:
    return np.logical_and.reduce([column.gather(column.values.missing, block) for column in columns])


def repeated_rows(columns: Sequence[Column], among: Mask | None = None) -> tuple[Array, int]:
    """For each row, how often its composite key occurs; and how many keys occur more than once."""
    table, key = _key_table(_identities_by_row(columns)), _key_names(columns)
    found = query(
        f"SELECT row, size, row = earliest AS leads FROM t JOIN (SELECT {key}, count(*) AS size, min(row) AS earliest "
        f"FROM t WHERE greatest({key}) > {MISSING} GROUP BY ALL HAVING size > 1) USING ({key})",
        t=table if among is None else table.filter(among),
    )
    sizes = np.ones(len(table), np.int32)
    sizes[found["row"]] = found["size"]
    return sizes, int(found["leads"].sum())


def superseded_rows(columns: Sequence[Column], by: Column | None, descending: bool) -> Mask:
    """Every row of a repeated key but one: the first by `by`, where the later row wins a tie, or else by position."""
    if len(columns) > 1:
        repeated = repeated_rows(columns)[0] > 1
    else:
        repeated = columns[0].by_row((group_sizes(columns[0]) > 1) & ~columns[0].values.missing)
    rows, superseded = np.flatnonzero(repeated), np.zeros(len(repeated), np.bool_)
    if not len(rows):
        return superseded
    table, key = _key_table(_identities_by_row([column.select(rows) for column in columns])), _key_names(columns)
    direction = "DESC" if descending else "ASC"
    order = f"row {direction}"
    if by is not None:
        values = by.measured
        codes = by.codes.at(rows, Block(0, 0))
        numbers = values.numbers[codes]
        if values.utc is not None and np.array_equal(np.isnan(values.utc[codes]), np.isnan(numbers)):
            numbers = values.utc[codes]  # the wall clock runs backwards once a year
        # Text orders what a double cannot: change sequences of 35 digits, and columns that hold no numbers.
        spelled = (values.long if values.has_number.any() else ~values.missing)[codes]
        texts = (
            values.texts.take(pa.array(codes, mask=~spelled)) if spelled.any() else pa.nulls(len(codes), arrays.TEXT)
        )
        table = table.append_column("number", pa.array(numbers, mask=np.isnan(numbers))).append_column("text", texts)
        order = f"number {direction} NULLS LAST, text {direction} NULLS LAST, row DESC"
    found = query(f"SELECT row FROM t QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {order}) > 1", t=table)
    superseded[rows[found["row"]]] = True
    return superseded


def orphan_values(child: Column, parent: Column) -> Mask:
    """The child's values that no row of the parent holds."""
    parents, children = shared_identities(parent.values, child.values)
    held = np.zeros(len(parents) + len(children), np.bool_)
    held[parents[(parent.counts > 0) & (parents != MISSING)]] = True
    return ~held[children]


def orphan_rows(children: Sequence[Column], parents: Sequence[Column]) -> Mask:
    shared = [shared_identities(p.values, c.values) for p, c in zip(parents, children, strict=True)]
    mine = parallel.each(lambda i: children[i].by_row(shared[i][1]), range(len(shared)))
    return ~rows_among(mine, parallel.each(lambda i: parents[i].by_row(shared[i][0]), range(len(shared))))


def rows_among(mine: Sequence[Array], theirs: Sequence[Array]) -> Mask:
    """Which of my rows of identities are also theirs."""
    absent = query(
        f"SELECT row FROM a ANTI JOIN b USING ({_key_names(mine)})", a=_key_table(mine), b=_key_table(theirs)
    )
    found = np.ones(len(mine[0]), np.bool_)
    found[absent["row"]] = False
    return found


def near_misses(child: Column, parent: Column, orphans: Mask) -> dict[str, Mask]:
    """The orphan values that would match under a looser idea of equality, by what stands in the way."""
    if not orphans.any() or not len(places := np.flatnonzero(orphans & (child.counts > 0))):
        return {}
    lost = child.values.take(places)
    if not (lost.text_only.any() or parent.values.text_only.any()):
        return {}
    mine, theirs = lost.spellings, parent.values.spellings.filter(parent.counts > 0)

    def among_theirs(these: Texts, those: Texts) -> Mask:
        """Hashes the orphans, which are usually far fewer than the parent's keys."""
        return arrays.to_mask(pc.is_in(these, those.filter(pc.is_in(those, these))))

    as_text = among_theirs(mine, theirs)
    loosely = among_theirs(*(pc.utf8_lower(pc.utf8_trim_whitespace(texts)) for texts in (mine, theirs))) & ~as_text
    misses = {}
    for cause, found in {AS_TEXT: as_text, LOOSELY: loosely}.items():
        if found.any():
            misses[cause] = np.zeros(len(orphans), np.bool_)
            misses[cause][places[found]] = True
    return misses
