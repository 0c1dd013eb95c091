"""What the ruleset says of a text file or a workbook."""

from collections.abc import Collection, Sequence
from typing import NamedTuple


class CsvOptions(NamedTuple):
    delimiter: str | None = None
    encoding: str | None = None
    header: int | None = None
    nulls: Sequence[str] = ()
    verbatim: bool = False
    decimal: str | None = None
    sheet: str | None = None
    expected: Collection[str] = ()  # column names that the ruleset uses
