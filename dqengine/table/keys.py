"""Keys, equal as in Qlik: by number where there is one, else by exact text."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.runtime import parallel
from dqengine.table import arrays, database, display, equality, unicode
from dqengine.table.arrays import Array, Mask, Texts
from dqengine.table.codes import Block, Plain
from dqengine.table.column import Column
from dqengine.table.values import DECIMALS, FINE, LONG, LONG_FROM, Held, Joined, Values

MISSING = -1
_ASCII_SPACES = "".join(filter(str.isspace, map(chr, range(128))))
AS_TEXT, LOOSELY = "would match as text", "differs by case or spaces"
BY_ACCENTS = "differs only in its Unicode form (composed or decomposed accents)"


def identities(values: Values, blanks: bool = False) -> Array:
    """For each value, a number that equal values share. A blank is MISSING, unless `blanks` makes it a key."""
    firsts = values.firsts
    firsts[values.null if blanks else values.missing] = MISSING
    return firsts


def shared_identities(*columns: Values, blanks: bool = False) -> list[Array]:
    """Like `identities`, but equal values share a number across all these columns."""
    together = identities(Joined(_comparable(columns)), blanks)
    return np.split(together, np.cumsum([values.size for values in columns])[:-1])


def _comparable(columns: Sequence[Values]) -> list[Values]:
    """Columns as keys of each other. FINE fractions are compared as doubles, unless every column has some."""
    sides = parallel.each(_with_exact_digits, columns)
    fine = [values.keyed_by_text.any() and (values.keyed_by_text > values.long).any() for values in sides]
    if all(fine):
        return sides
    return [
        Held(values.numbers, values.texts, values.traits & ~np.uint8(FINE)) if has_fine else values
        for values, has_fine in zip(sides, fine, strict=True)
    ]


def _with_exact_digits(values: Values) -> Values:
    """Give huge whole doubles their digits, so that they meet the same key from a source that keeps it as text."""
    if not values.has_number.any() or max(-values.extent[0], values.extent[1]) < LONG_FROM:
        return values
    size = np.abs(values.numbers)
    huge = (size >= LONG_FROM) & (size < 2.0**63)
    if not huge.any() or not (huge := huge & (size == np.floor(size)) & ~values.keyed_by_text).any():
        return values
    texts = arrays.put(values.texts, huge, display.plain(values.numbers[huge]))
    return Held(
        values.numbers, texts, values.traits & np.uint8(FINE | DECIMALS) | (huge | values.long) * np.uint8(LONG)
    )


def group_sizes(column: Column, among: Mask | None = None) -> Array:
    """For each value, how many rows hold it or an equal one."""
    at, first = column.values.repeats
    if among is None and not len(at):
        return column.counts
    if among is None and column.known_counts is None and column.is_plain:
        sizes = np.ones(column.rows, np.int8)
    elif among is None and column.known_counts is not None:
        sizes = column.counts.copy()
    else:
        sizes = column.count_afresh(among)
    if len(at):
        if sizes.dtype == np.int8:
            most_equals = len(at) if len(at) > len(sizes) // 8 else np.unique_counts(first).counts.max()
            sizes = sizes.astype(np.int32) if int(sizes.max()) * (1 + most_equals) > 127 else sizes
        np.add.at(sizes, first, sizes[at])
        sizes[at] = sizes[first]
    return sizes


def count_distinct(column: Column, values: Mask) -> int:
    """How many different keys the rows hold among these values."""
    if not values.any():
        return 0
    held = values & column.held
    if (count := int(np.count_nonzero(held))) < len(held) // 100:  # so few are compared only with each other
        return count - len(column.values.take(np.flatnonzero(held)).repeats.at)
    at, first = column.values.repeats
    held[first[held[at]]] = True
    held[at] = False
    return int(np.count_nonzero(held))


def merge_equal(values: Values, codes: Array, counts: Array) -> tuple[Array, Array]:
    """Codes with their counts, where those of equal values have become one."""
    if values.are_distinct:
        return codes, counts
    # Where the numbers alone decide, no text is fetched.
    by_number = "numbers" in vars(values) and not (values.has_words or values.keyed_by_text.any())
    taken = Held(values.numbers[codes]) if by_number else values.take(codes)
    first = np.where(taken.null, taken.null.argmax(), taken.firsts)
    totals = np.bincount(first, counts).astype(np.int64)
    return codes[np.flatnonzero(totals)], totals[totals > 0]


def as_one(parts: Sequence[Array]) -> Array:
    """A composite key's rows of identities, as numbers that are equal where all the parts are."""
    spans = [_highest(part) + 1 - MISSING for part in parts]
    fitting = max(2, sum(size < 2**62 for size in itertools.accumulate(spans, operator.mul)))
    is_exact = math.prod(spans[:fitting]) < 2**53

    def combine(rows: slice) -> Array:
        key = np.zeros(rows.stop - rows.start, np.int64)
        for part, span in zip(parts[:fitting], spans, strict=False):
            key = key * span + part[rows] - MISSING
        return key.astype(np.float64) if is_exact else (key + 2**52).view(np.float64)

    numbers = arrays.computed(combine, len(parts[0]))
    return as_one([equality.repeats(numbers).firsts(len(numbers)), *parts[fitting:]]) if parts[fitting:] else numbers


def _highest(identities: Array) -> int:
    return max(parallel.in_slices(lambda part: int(identities[part].max(initial=0)), len(identities)))


def _keys_by_row(columns: Sequence[Column]) -> Array:
    """Each row's composite key as one number, or NaN where every part is missing."""
    parts = parallel.each(lambda column: column.by_row(identities(column.values)), columns)
    numbers = as_one(parts)
    for rows in arrays.slices(len(numbers)):
        numbers[rows][functools.reduce(np.maximum, (part[rows] for part in parts)) == MISSING] = np.nan
    return numbers


def group_of_rows(columns: Sequence[Column]) -> Array:
    """For each row, a small number that the rows with an equal key share. It is MISSING where every part is missing."""
    if len(columns) == 1:
        return columns[0].by_row(identities(columns[0].values))
    numbers = _keys_by_row(columns)
    groups = equality.repeats(numbers).firsts(len(numbers))
    groups[np.isnan(numbers)] = MISSING
    return groups


def missing_rows(columns: Sequence[Column], block: Block) -> Mask:
    return np.logical_and.reduce([column.gather(column.values.missing, block) for column in columns])


def repeated_rows(columns: Sequence[Column], among: Mask | None = None) -> tuple[Array, int]:
    """For each row, how often its composite key occurs; and how many keys occur more than once."""
    numbers = _keys_by_row(columns)
    if among is not None:
        numbers[~among] = np.nan
    rows = Column("", Held(numbers), Plain(len(numbers)))
    sizes = group_sizes(rows)
    return sizes, int(np.count_nonzero(sizes > 1)) - len(rows.values.repeats.at)


def ranks(by: Column) -> Column:
    """What orders the rows. It keeps only the texts that order what a double cannot, such as a number of 35 digits."""
    values = by.measured
    spelled = values.keyed_by_text if values.has_number.any() else ~values.missing
    texts = arrays.only(values.texts, spelled) if spelled.any() else None
    return Column(by.name, Held(values.numbers, texts, utc=values.utc), by.codes)


def superseded_rows(columns: Sequence[Column], by: Column | None, descending: bool) -> Mask:
    """Every row of a repeated key but the first: by `ranks`, where the later row wins a tie, or else by position."""
    if len(columns) > 1:
        repeated = repeated_rows(columns)[0] > 1
    else:
        repeated = columns[0].by_row((group_sizes(columns[0]) > 1) & ~columns[0].values.missing)
    rows, superseded = np.flatnonzero(repeated), np.zeros(len(repeated), np.bool_)
    if not len(rows):
        return superseded
    table = pa.table({"row": rows, "k": _keys_by_row([column.select(rows) for column in columns])})
    direction, source = "DESC" if descending else "ASC", "(FROM t WHERE {share})"
    order = f"row {direction}"
    if by is not None:
        values, codes = by.values, by.select(rows).row_codes()
        texts = arrays.take(values.texts, codes) if values.has_text.any() else arrays.no_texts(len(codes))
        utc = np.full(len(codes), np.nan) if values.utc is None else values.utc[codes]
        table = pa.table([*table.columns, values.numbers[codes], utc, texts], ["row", "k", "number", "utc", "text"])
        zoned = "bool_and(isnan(utc) = isnan(number)) OVER (PARTITION BY k)"  # the wall clock runs back once a year
        source = f"(SELECT row, k, text, if({zoned}, utc, number) AS rank FROM {source})"
        order = f"isnan(rank), rank {direction}, text {direction} NULLS LAST, row DESC"
    sql = f"SELECT row FROM {source} QUALIFY row_number() OVER (PARTITION BY k ORDER BY {order}) > 1"
    for (found,) in database.query(sql, t=table):
        superseded[found] = True
    return superseded


def orphan_values(child: Column, parent: Column) -> Mask:
    """The child's values that no row of the parent holds."""
    mine, theirs = _comparable([child.values, parent.values])
    held, orphans = parent.held > parent.values.missing, np.ones(mine.size, np.bool_)
    if (these := mine.number_keys) is not None and (those := theirs.number_keys) is not None:
        orphans &= ~equality.among(these, np.where(held, those, np.nan))
    if (these := mine.text_keys) is not None and (those := theirs.text_keys) is not None:
        orphans &= ~equality.among(these, arrays.only(those, held))
    return orphans


def orphan_rows(children: Sequence[Column], parents: Sequence[Column]) -> Mask:
    def by_row(i: int) -> tuple[Array, Array]:
        theirs, mine = shared_identities(parents[i].values, children[i].values)
        return children[i].by_row(mine), parents[i].by_row(theirs)

    return ~rows_among(*zip(*parallel.each(by_row, range(len(children))), strict=True))


def rows_among(mine: Sequence[Array], theirs: Sequence[Array]) -> Mask:
    """Which rows of the first table of identities also occur in the second."""
    together = as_one([_end_to_end(*pair) for pair in zip(mine, theirs, strict=True)])
    return equality.among(together[: len(mine[0])], together[len(mine[0]) :])


def _end_to_end(first: Array, second: Array) -> Array:
    """It is copied a slice at a time, so that a memory limit can release the pages of temporary files in between."""

    def some(part: slice) -> Array:
        return np.append(first[part], second[max(part.start - len(first), 0) : max(part.stop - len(first), 0)])

    return arrays.computed(some, len(first) + len(second))


def loosened(texts: Texts) -> Texts:
    """Without letter case and outer spaces, and with accents composed."""

    def loosen(part: slice) -> Texts:
        if arrays.is_ascii(some := texts[part]):
            return pc.ascii_lower(pc.ascii_trim(some, _ASCII_SPACES))
        return pc.utf8_lower(pc.utf8_trim_whitespace(unicode.composed(some)))

    return arrays.built(loosen, len(texts))


def with_composed_accents(column: Column) -> Column:
    """The column with its texts in Unicode's form NFC. If they are so already, it is returned itself."""
    values = column.values
    if not values.has_words or (texts := unicode.composed(values.texts)) is values.texts or texts.equals(values.texts):
        return column
    return dataclasses.replace(column, values=Held(values.numbers, texts, values.traits, values.format))


def case_folded(texts: Texts) -> Texts:
    """Without letter case, as Unicode folds it, so that STRASSE meets straße. Turkish İ also meets i."""

    def fold(part: slice) -> Texts:
        if arrays.is_ascii(some := texts[part]):
            return pc.ascii_lower(some)
        some = pc.utf8_lower(some)
        # Arrow only lowers. The few letters that fold further are found among the distinct characters.
        points = np.frombuffer(arrays.all_bytes(some).tobytes().decode(errors="ignore").encode("utf-32-le"), np.uint32)
        for letter in map(chr, np.flatnonzero(np.bincount(points[points > 127])).tolist()):
            if letter.casefold() != letter:
                some = pc.replace_substring(some, letter, letter.casefold())
        return some

    return arrays.built(fold, len(texts))


def without_case(column: Column) -> Column:
    """The column with the same codes, and values that are equal where they differed only by letter case."""
    values = column.values
    if not values.has_words:
        return column
    return dataclasses.replace(
        column, values=Held(values.numbers, case_folded(values.texts), values.traits, values.format)
    )


def near_misses(child: Column, parent: Column, orphans: Mask) -> dict[str, Mask]:
    """The orphan values that would match under a looser idea of equality, by what stands in the way."""
    if not orphans.any() or not len(places := np.flatnonzero(orphans & child.held)):
        return {}
    lost = child.values.take(places)
    if not (lost.text_only.any() or parent.values.text_only.any()):
        return {}
    mine, theirs = lost.spellings, arrays.only(parent.values.spellings, parent.held)
    if not (loosely := equality.among(loosened(mine), loosened(theirs))).any():
        return {}
    as_text, misses = equality.among(mine, theirs), {}
    composed = equality.among(unicode.composed(mine), unicode.composed(theirs))
    for cause, found in {AS_TEXT: as_text, BY_ACCENTS: composed & ~as_text, LOOSELY: loosely & ~composed}.items():
        if found.any():
            misses[cause] = np.zeros(len(orphans), np.bool_)
            misses[cause][places[found]] = True
    return misses
