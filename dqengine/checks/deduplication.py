"""Which row of a repeated key survives. It is a check of key scope, though neither a rule nor a gate."""

from collections.abc import Sequence
from typing import Literal, Self

from dqengine.checks.check import Context, Read
from dqengine.checks.keyed import Found, Key, KeyCheck
from dqengine.checks.options import Names, Text
from dqengine.runtime.models import model_validator
from dqengine.table import keys
from dqengine.table.reading import Need


class Deduplication(KeyCheck):
    key: Names
    keep: Literal["newest", "oldest", "first", "last"]
    by: Text | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if (self.by is None) == (self.keep in ("newest", "oldest")):
            raise ValueError("newest and oldest need by: COLUMN; first and last go by position, and take none")
        return self

    @property
    def reads(self) -> Sequence[Read]:
        by = [Read(self.by, Need.DATE, option="by")] if self.by else []
        return [*(Read(name, option="key") for name in self.key), *by]

    def own_key(self, context: Context) -> Key:
        ranks = [keys.ranks(context.column(self.by))] if self.by else []
        return Key(list(map(context.column, self.key)), carried=ranks)

    def find(self, own: Key, *other: Key) -> Found:
        """The answers are which rows are superseded."""
        ranks = own.carried[0] if own.carried else None
        return Found(keys.superseded_rows(own.columns, ranks, descending=self.keep in ("newest", "last")))
