"""Rules on how a value is spelled."""

import re
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.checks.options import Count, Text, Texts
from dqengine.checks.rule import ValueRule
from dqengine.runtime.models import Field, model_validator
from dqengine.table import arrays, unicode
from dqengine.table.arrays import Mask
from dqengine.table.clock import Clock
from dqengine.table.column import Column

_ATOM = r"""[^\x00-\x20\x7f\p{Z}@.,;:<>()\[\]\\"]+"""
_LABEL = r"[^\x00-\x2c./:-@\[-`{-\x7f\p{Z}-](?:[^\x00-\x2c./:-@\[-`{-\x7f\p{Z}]*[^\x00-\x2f:-@\[-`{-\x7f\p{Z}])?"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
FORMATS = {
    "email": rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})+",
    "url": rf"(?i:https?|s?ftp)://(?:[^\s/@]+@)?(?:{_LABEL}(?:\.{_LABEL})*\.?|\[[\da-fA-F:.]+\])(?::\d{{1,5}})?(?:[/?#]\S*)?",
    "uuid": r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}",
    "iban": r"[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}",
    "bic": r"[A-Z\d]{4}[A-Z]{2}[A-Z\d]{2}(?:[A-Z\d]{3})?",
    "ipv4": rf"{_OCTET}(?:\.{_OCTET}){{3}}",
    "phone": r"\+?\(?\d(?:[ ().\-/]{0,2}\d){6,14}",
}
FormatName = Literal["email", "url", "uuid", "iban", "bic", "ipv4", "phone"]


def is_prefix(regex: str) -> bool:
    """Whether it ends in a .* which takes any rest that has no line break, so that the rest need not be read."""
    return regex.endswith(".*") and not regex.endswith(r"\.*") and "|" not in regex and r"\Q" not in regex


def matches(texts: arrays.Texts, regex: str) -> Mask:
    def match(part: slice) -> Mask:
        stops_early = is_prefix(regex) and arrays.all_bytes(texts[part]).min(initial=255) > ord("\n")
        anchored = rf"\A(?:{regex[:-2]})" if stops_early else rf"\A(?:{regex})\z"
        return arrays.to_mask(pc.match_substring_regex(texts[part], anchored))

    return arrays.computed(match, len(texts))


def has_format(texts: arrays.Texts, name: str) -> Mask:
    valid = matches(texts, FORMATS[name])
    if name == "iban" and valid.any():
        ibans = arrays.those(texts, valid)
        valid[valid] = arrays.computed(lambda part: _iban_checks_out(ibans[part]), len(ibans))
    return valid


def _iban_checks_out(ibans: arrays.Texts) -> Mask:
    """With the first four characters moved to the end, and A to Z as 10 to 35, it leaves 1 when divided by 97."""
    compact = pc.replace_substring(ibans, " ", "")
    moved = arrays.join(pc.utf8_slice_codeunits(compact, 4), pc.utf8_slice_codeunits(compact, 0, 4))
    characters = arrays.buffers(pc.ascii_lpad(moved, 34, "0"))[1][: 34 * len(ibans)].reshape(-1, 34)
    rest = np.zeros(len(ibans), np.int32)
    for place in characters.T:
        rest = np.where(place > ord("9"), rest * 100 + place - ord("A") + 10, rest * 10 + place - ord("0")) % 97
    return rest == 1


def _lengths(texts: arrays.Texts) -> arrays.Array:
    if arrays.is_ascii(texts):
        return np.diff(arrays.buffers(texts)[0])
    return pc.utf8_length(texts).fill_null(0).to_numpy()


class Pattern(ValueRule):
    kind = "pattern"
    usual_dimension = "validity"

    pattern: Text
    regex: Text | None = None
    wildcard: Texts | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if (self.regex is None) == (self.wildcard is None):
            raise ValueError("give either regex or wildcard")
        try:  # alone first, so that `a)|(b` cannot break out of the anchors
            pc.match_substring_regex(pa.array([""]), self._regex)
            matches(pa.array([""], arrays.TEXT), self._regex)
        except pa.ArrowInvalid as error:
            raise ValueError(f"{error} (RE2 has no look-around or back-references)") from None
        return self

    @property
    def _regex(self) -> str:
        if self.wildcard is None:
            return unicode.composed_text(str(self.regex))
        special = {"*": ".*", "?": "."}
        escaped = (re.sub(r"[!-/:-@\[-`{-~]", lambda m: special.get(m[0], "\\" + m[0]), w) for w in self.wildcard)
        return unicode.composed_text(f"(?is:{'|'.join(escaped)})")

    def fails(self, column: Column, now: Clock) -> Mask:
        return ~matches(column.values.composed, self._regex)

    def requirement(self) -> str:
        return f"{self.pattern} matches {' or '.join(self.wildcard) if self.wildcard else self.regex}"


class Format(ValueRule):
    kind = "format"
    usual_dimension = "validity"

    format: Text
    wanted: FormatName = Field(alias="is")

    def fails(self, column: Column, now: Clock) -> Mask:
        return ~has_format(column.values.composed, self.wanted)

    def requirement(self) -> str:
        return f"{self.format} is a valid {self.wanted}"


class Length(ValueRule):
    kind = "length"
    usual_dimension = "validity"

    length: Text
    min: Count | None = None
    max: Count | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.max is not None and (self.min or 0) > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}")
        return self

    def fails(self, column: Column, now: Clock) -> Mask:
        texts = column.values.composed
        lengths = arrays.computed(lambda part: _lengths(texts[part]), len(texts))
        return (lengths < (self.min or 0)) | (lengths > (np.inf if self.max is None else self.max))

    def requirement(self) -> str:
        size = f"at least {self.min}" if self.max is None else f"{self.min or 0} to {self.max}"
        return f"{self.length} has {size} characters"
