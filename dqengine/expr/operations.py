"""SQLite's operators on vectors. Each does the common cells itself, and hands the rare ones to SQLite."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.expr import hazards, sqlite
from dqengine.expr.vector import Vector, choose, is_true
from dqengine.table import arrays, clock, display
from dqengine.table.arrays import Array, Mask
from dqkernels import sqlite as kernels
from dqkernels.sqlite import BLOB, EQUAL, GREATER, INTEGER, LESS, REAL, TEXT

ARITHMETIC = {
    "+": kernels.ADD,
    "-": kernels.SUBTRACT,
    "*": kernels.MULTIPLY,
    "/": kernels.DIVIDE,
    "%": kernels.REMAINDER,
}
COMPARISONS = {"=": EQUAL, "<>": LESS | GREATER, "<": LESS, "<=": LESS | EQUAL, ">": GREATER, ">=": GREATER | EQUAL}
_LIMIT = 2.0**63


def ask_sqlite(result: Vector, where: Mask, sql: str, *inputs: Vector) -> Vector:
    if not where.any():
        return result
    rows = np.flatnonzero(where)
    return result.put(where, sqlite.run(sql, [vector.take(rows) for vector in inputs], len(rows)))


def _mark(vector: Vector, where: Mask, hazard: int) -> Vector:
    return vector.marked(where * np.uint8(hazard))


def numeric_affinity(a: Vector) -> Vector:
    """Text that is wholly a number becomes one."""
    if a.pool is None:
        return a
    # Before a NUL, SQLite reads even a whole number as a double.
    is_number = "CAST(column1 AS NUMERIC) = column1 OR CAST(column1 AS REAL) = column1"
    return ask_sqlite(a, a.kinds == TEXT, f"iif({is_number}, column1 * 1, column1)", a)


def text_affinity(a: Vector) -> Vector:
    if (integers := a.kinds == INTEGER).any():
        a = a.put(integers, Vector.of_texts(arrays.to_texts(a.bits[integers])))
    return ask_sqlite(a, a.kinds == REAL, "CAST(column1 AS TEXT)", a)


def readable(a: Vector) -> Vector:
    """Turn blobs, and text that is not UTF-8, into hexadecimal text."""
    unreadable, cells = a.kinds == BLOB, a.kinds == TEXT
    try:
        a.texts(cells).validate(full=True)
    except pa.ArrowInvalid:
        unreadable[cells] = [text.decode(errors="ignore").encode() != text for text in a.objects(decode=False)[cells]]
    return ask_sqlite(a, unreadable, "hex(column1)", a)


def watch_number(a: Vector) -> Vector:
    """Mark as hazards the cells that are not numbers, since they will be used as numbers."""
    return a if a.pool is None else _mark(a, numeric_affinity(a).pooled, hazards.TEXT_AS_NUMBER)


def watch_divisor(a: Vector) -> Vector:
    divisor = to_number(a)
    return _mark(a, divisor.known & (divisor.doubles == 0), hazards.DIVISION_BY_ZERO)


def to_number(a: Vector) -> Vector:
    if a.pool is None:
        return a
    a = numeric_affinity(a)
    return replace(ask_sqlite(_mark(a, a.pooled, hazards.TEXT_AS_NUMBER), a.pooled, "column1 * 1", a), pool=None)


def days_to_iso(a: Vector) -> Vector:
    days = a.doubles
    if not (dates := a.numeric & clock.is_day(days)).any():
        return a
    return a.put(dates, Vector.of_texts(display.iso(days[dates])))


def calculate(operator: str, a: Vector, b: Vector) -> Vector:
    """The cells must be numbers or NULL."""
    kinds, bits, marks = np.empty(len(a), np.uint8), np.empty(len(a), np.int64), np.empty(len(a), np.uint8)
    kernels.calculate(ARITHMETIC[operator], a.kinds, a.bits, b.kinds, b.bits, kinds, bits, marks)
    return Vector(kinds, bits).marked(marks)


def remainder(a: Vector, b: Vector) -> Vector:
    """SQLite reads text here as an integer, so '1e2' is 1 and not the 100 that other operators see."""
    x, y = to_number(a), to_number(b)
    result = calculate("%", x, y).marked(x.hazards).marked(y.hazards)
    return ask_sqlite(result, a.pooled | b.pooled, "column1 % column2", a, b)


def absolute(a: Vector) -> Vector:
    integers = a.kinds == INTEGER
    bits = np.abs(a.reals).view(np.int64)
    if integers.any():
        bits = np.where(integers, np.abs(a.bits), bits)
    # SQLite refuses the least integer, and keeps the sign of -0.0. Both have the same bits.
    return ask_sqlite(Vector(a.kinds, bits, a.pool), a.pooled | (a.bits == -(2**63)), "abs(column1)", a)


def rounded(a: Vector, places: Vector) -> Vector:
    known = a.known & places.known
    easy = a.numeric & (places.kinds == INTEGER) & (places.bits >= 0) & (places.bits <= 15)
    scale = np.array([float(10**n) for n in range(16)])[np.where(easy, places.bits, 0)]
    with np.errstate(all="ignore"):
        numbers = a.doubles
        scaled = np.abs(numbers) * scale
        nearest = np.floor(scaled + 0.5)
        # SQLite decides near a tie, where its decimal printing matters, and where a negative number rounds to zero.
        clear = (np.abs(scaled - nearest) < 0.499) | (places.bits == 0)
        easy &= clear & (scaled < 1e12) & ((nearest > 0) | (numbers > 0) | (a.bits == 0))
        result = Vector.of_numbers(np.copysign(nearest / scale, numbers), easy)
    return ask_sqlite(result, known & ~easy, "round(column1, column2)", a, places)


def cast(affinity: str, a: Vector) -> Vector:
    if affinity in ("TEXT", "BLOB"):
        a = text_affinity(a)
        return replace(a, kinds=a.known * np.uint8(TEXT if affinity == "TEXT" else BLOB))
    result, rest = a, a.pooled
    if affinity == "REAL":
        result = Vector.of_numbers(a.doubles, a.numeric)
    elif affinity == "INTEGER" and (reals := a.kinds == REAL).any():
        fits = reals & (np.abs(a.reals) < _LIMIT)
        result = Vector.of_numbers(np.where(fits, np.where(fits, a.reals, 0).astype(np.int64), a.bits), a.numeric)
        result = _mark(result, reals & ~fits & (a.reals != -_LIMIT), hazards.INTEGER_OVERFLOW)
        rest |= reals & ~fits
    return replace(ask_sqlite(result, rest, f"CAST(column1 AS {affinity})", a), pool=None)


def collation_key(collation: str, a: Vector) -> Vector:
    if not (cells := a.kinds == TEXT).any():
        return a
    texts = a.texts(cells)
    return a.put(cells, Vector.of_texts(pc.ascii_lower(texts) if collation == "NOCASE" else pc.ascii_rtrim(texts, " ")))


def _order(a: Vector, b: Vector) -> Array:
    order = np.empty(len(a), np.uint8)
    kernels.compare(a.kinds, a.bits, *a.buffers, b.kinds, b.bits, *b.buffers, order)
    return order


def _mark_mixed_order(result: Vector, a: Vector, b: Vector) -> Vector:
    if a.pool is None and b.pool is None:
        return result
    return _mark(result, (a.pooled & b.numeric) | (a.numeric & b.pooled), hazards.TEXT_AGAINST_NUMBER)


def compare(operator: str, a: Vector, b: Vector, *before_affinity: Vector) -> Vector:
    """Ordering a text against a number is a hazard, even if affinity has turned that number into text."""
    if operator == "IS":
        return Vector.of_truth(_order(a, b) == EQUAL)
    result = Vector.of_truth((_order(a, b) & COMPARISONS[operator]) != 0, a.known & b.known)
    return result if operator in ("=", "<>") else _mark_mixed_order(result, *(before_affinity or (a, b)))


def member(choices: Vector, a: Vector) -> Vector:
    """`a IN (...)` for a list of constants."""
    found = np.zeros(len(a), np.bool_)
    a, choices = whole_as_integer(a), whole_as_integer(choices)
    for kind in np.unique(choices.kinds[choices.known]):
        cells, listed = a.kinds == kind, choices.kinds == kind
        if kind < TEXT:
            found |= cells & np.isin(a.bits, choices.bits[listed])
        else:
            found[cells] = arrays.to_mask(pc.is_in(a.texts(cells), choices.texts(listed)))
    result = Vector.of_truth(found, a.known if choices.known.all() else found)
    return result.marked(np.full(len(a), np.bitwise_or.reduce(choices.hazard_bits)))


def whole_as_integer(a: Vector) -> Vector:
    with np.errstate(invalid="ignore"):
        whole = (a.kinds == REAL) & (a.reals == np.floor(a.reals)) & (a.reals >= -_LIMIT) & (a.reals < _LIMIT)
        bits = np.where(whole, a.reals.astype(np.int64), a.bits)
    return replace(a, kinds=a.kinds - whole * np.uint8(REAL - INTEGER), bits=bits)


def extreme(greatest: bool, *values_and_keys: Vector) -> Vector:
    """min() and max(). Each argument is followed by its collation key."""
    best, best_key = values_and_keys[:2]
    known, marks = best.known, Vector(best.kinds, best.bits)
    for value, key in zip(values_and_keys[2::2], values_and_keys[3::2], strict=True):
        marks = _mark_mixed_order(marks, best, value)
        later = (_order(best_key, key) == LESS) == greatest
        best, best_key, known = choose(later, value, best), choose(later, key, best_key), known & value.known
    return best.only(known).marked(marks.hazard_bits * known)


def null_if(a: Vector, equal: Vector) -> Vector:
    return a.only(equal.bits == 0)


def regexp(patterns: Vector, subjects: Vector) -> Vector:
    """Whether RE2 finds the pattern anywhere in the text."""
    known = patterns.known & subjects.known
    found, failed = np.zeros(len(known), np.bool_), np.zeros(len(known), np.bool_)
    encoded = patterns.texts(known).view(pa.large_binary()).dictionary_encode()
    codes = encoded.indices.to_numpy()
    by_pattern = np.flatnonzero(known)[np.argsort(codes, kind="stable")]
    groups = np.split(by_pattern, np.cumsum(np.bincount(codes)))
    for pattern, rows in zip(encoded.dictionary.to_pylist(), groups, strict=False):
        try:
            found[rows] = arrays.to_mask(pc.match_substring_regex(subjects.texts(rows), pattern))
        except pa.ArrowInvalid:
            failed[rows] = True
    return _mark(Vector.of_truth(found, known & ~failed), failed, hazards.SQLITE_ERROR)


# The functions below take numbers as conditions, and decide for themselves which operands' hazards matter.


def negation(a: Vector) -> Vector:
    return Vector.of_truth(~is_true(a), a.known).marked(a.hazards)


def has_truth(wanted: bool, a: Vector) -> Vector:
    return Vector.of_truth(a.known & (is_true(a) == wanted)).marked(a.hazards)


def connective(decider: bool, *terms: Vector) -> Vector:
    """OR if `decider` is true, and AND otherwise. A term whose truth equals `decider` decides the result."""
    size = len(terms[0])
    decided, known, decisions = np.zeros(size, np.bool_), np.ones(size, np.bool_), []
    for term in terms:
        decisions.append(is_true(term) if decider else term.known & ~is_true(term))
        decided |= decisions[-1]
        known &= term.known
    result = Vector.of_truth(decided if decider else ~decided, known | decided)
    if all(term.hazards is None for term in terms):
        return result
    # Only the hazards of deciding terms count. If any deciding term has no hazard, the result has none.
    marks, sound = np.zeros(size, np.uint8), np.zeros(size, np.bool_)
    for term, decides in zip(terms, decisions, strict=True):
        marks |= term.hazard_bits * (decides | ~decided)
        sound |= decides & (term.hazard_bits == 0)
    return result.marked(marks * ~sound)


def case(otherwise: Vector, *branches: Vector) -> Vector:
    """After the ELSE come each condition and its result, from the last branch to the first."""
    for condition, value in zip(branches[::2], branches[1::2], strict=True):
        otherwise = choose(is_true(condition), value, otherwise).marked(condition.hazards)
    return otherwise


def coalesce(result: Vector, *earlier: Vector) -> Vector:
    """The arguments come from the last to the first."""
    for value in earlier:
        result = choose(value.known, value, result).marked(value.hazards)
    return result
