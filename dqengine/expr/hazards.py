"""The mistakes that SQLite passes over in silence."""

from typing import Literal, get_args

Kind = Literal[
    "division_by_zero", "integer_division", "integer_overflow", "text_as_number", "text_against_number", "sqlite_error"
]
# The first three bits are set by dqkernels.sqlite.
BITS: dict[str, int] = {kind: 1 << position for position, kind in enumerate(get_args(Kind))}
DIVISION_BY_ZERO, INTEGER_DIVISION, INTEGER_OVERFLOW, TEXT_AS_NUMBER, TEXT_AGAINST_NUMBER, SQLITE_ERROR = BITS.values()

CURES = {
    "division_by_zero": "the result is NULL; if that is meant, divide by nullif(y, 0)",
    "integer_division": "the remainder was lost; divide CAST(x AS REAL)",
    "integer_overflow": "the result is not exact; calculate with CAST(x AS REAL)",
    "text_as_number": "such text counts as 0 or as its first digits; guard with typeof(x) <> 'text'",
    "text_against_number": "that is not a comparison of numbers; declare the column's type, or guard with typeof(x)",
    "sqlite_error": "a function refused its input, so the result is NULL; guard it with CASE",
}


def names(bits: int) -> list[str]:
    return [kind for kind, bit in BITS.items() if bits & bit]
