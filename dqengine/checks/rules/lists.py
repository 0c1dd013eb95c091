"""Rules with a list of values."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dqengine.checks.options import Text, Texts
from dqengine.checks.rule import ValueRule
from dqengine.table import arrays, keys, parsing, unicode
from dqengine.table.arrays import Array, Mask
from dqengine.table.clock import Clock
from dqengine.table.column import Column
from dqengine.table.reading import Need
from dqengine.table.values import CODE, LONG
from dqkernels.numbers import DECORATED


class _ListRule(ValueRule):
    usual_dimension = "validity"

    values: Texts
    ignore_case: bool = False

    def _numbers(self, zone: str) -> Array:
        """The listed values that are plainly numbers or dates. 007 is a code, and matches only itself."""
        texts = pa.array(self.values, arrays.TEXT)
        numbers, dates = parsing.parse_numbers(texts), parsing.parse_dates(texts, parsing.ISO, zone)
        plain = numbers.found & ((numbers.shows & (CODE | LONG | DECORATED)) == 0)
        return np.concatenate([numbers.numbers[plain], dates.numbers[dates.found]])

    @property
    def need(self) -> Need:
        return Need.VALUE if any(character.isdigit() for value in self.values for character in value) else Need.TEXT

    def listed(self, column: Column, now: Clock) -> Mask:
        values = column.values
        held, listed = values.composed, unicode.composed(pa.array(self.values, arrays.TEXT))
        if self.ignore_case:
            held, listed = (unicode.composed(keys.case_folded(texts)) for texts in (held, listed))
        found = arrays.to_mask(pc.is_in(held, listed))
        return found | np.isin(values.numbers, self._numbers(now.zone)) if values.has_number.any() else found

    def _list(self) -> str:
        return ", ".join(self.values[:12]) + (", ..." if len(self.values) > 12 else "")


class Allowed(_ListRule):
    kind = "allowed"

    allowed: Text

    def fails(self, column: Column, now: Clock) -> Mask:
        return ~self.listed(column, now)

    def requirement(self) -> str:
        return f"{self.allowed} is one of {self._list()}"


class Forbidden(_ListRule):
    kind = "forbidden"

    forbidden: Text

    def fails(self, column: Column, now: Clock) -> Mask:
        return self.listed(column, now)

    def requirement(self) -> str:
        return f"{self.forbidden} is none of {self._list()}"
