"""A table's `csv` settings, which also apply to workbooks."""

import codecs
from typing import Annotated, Literal, Self

from dqengine.checks.options import Count, OneOrMany, Options, Text
from dqengine.errors import unknown
from dqengine.runtime.models import AfterValidator, Field, model_validator


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except (LookupError, UnicodeError):
        raise ValueError(unknown("encoding", name, ["utf-8", "utf-16", "windows-1252", "latin-1"])) from None


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t"}.get(text.lower(), text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n\0':
        raise ValueError('a delimiter is one ASCII character, such as ";", or the word tab')
    return text


def _quote(text: str) -> str:
    if text.lower() not in ('"', "'", "`", "~", "^", "|", "$", "none"):
        raise ValueError("""a quote is one of " ' ` ~ ^ | $, or the word none""")
    return text.lower()


def _escape(text: str) -> str:
    text = "\\" if text.lower() == "backslash" else text
    if len(text) != 1 or not "!" <= text <= "~" or text.isalnum():
        raise ValueError("an escape is one ASCII symbol, or the word backslash")
    return text


class CsvSpec(Options):
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    quote: Annotated[str, AfterValidator(_quote)] | None = None
    escape: Annotated[str, AfterValidator(_escape)] | None = None
    widths: list[Annotated[int, Field(gt=0, le=1_000_000)]] = []
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    header: Count | None = None
    units: bool | None = None
    totals: bool = True
    fill_merged: bool = False
    nulls: Annotated[list[Text], OneOrMany()] = []
    verbatim: bool = False

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.widths and (self.delimiter or self.quote or self.escape):
            raise ValueError("columns of fixed widths have no delimiter, quote or escape; give one or the other")
        if self.delimiter and self.delimiter in (self.quote, self.escape):
            raise ValueError("the delimiter cannot also be the quote or the escape")
        return self
