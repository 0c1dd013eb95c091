"""The gates that a table's own settings make. They have no `kind`, since nobody writes them under `gates`."""

from typing import Self

from dqengine.checks.gate import Gate, GateContext, Judgement
from dqengine.checks.options import Count, Share
from dqengine.errors import counted
from dqengine.runtime.models import model_validator


class ImplicitGate(Gate):
    needs_every_row = False

    def failure(self, name: str, judgement: Judgement) -> str:
        return judgement.detail


class RowCount(ImplicitGate):
    min: Count = 1
    max: Count | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}")
        return self

    def judge(self, context: GateContext) -> Judgement:
        rows = context.table.rows
        detail = f"it has {counted(rows, 'row')}" if rows else "it has no rows"
        if context.is_partial and rows:
            return Judgement(None, "a partial run cannot judge it")
        if rows < self.min:
            return Judgement(False, detail + (f", fewer than {self.min:,}" if rows else ""), rows)
        if self.max is not None and rows > self.max:
            return Judgement(False, f"{detail}, more than {self.max:,}", rows)
        return Judgement(True, detail, rows)

    def requirement(self) -> str:
        return f"the row count is at least {self.min:,}" + ("" if self.max is None else f" and at most {self.max:,}")


class MinScore(ImplicitGate):
    least: Share

    def judge(self, context: GateContext) -> Judgement:
        if not (rows := context.table.rows):
            return Judgement(None, "a table with no rows has no score")
        holds = (clean := rows - context.rows_with_issues) >= self.least * rows
        return Judgement(
            holds, f"its score is {'at least' if holds else 'below'} min_score, {self._percent}", clean / rows
        )

    @property
    def _percent(self) -> str:
        return f"{(self.least * 100).normalize():f}%"

    def requirement(self) -> str:
        return f"the score is at least {self._percent}"


class NoColumnGone(ImplicitGate):
    reasons: list[str]

    def judge(self, context: GateContext) -> Judgement:
        return Judgement(False, "; ".join(self.reasons) + ", so the table is not fully checked", len(self.reasons))

    def requirement(self) -> str:
        return "it has every column that the ruleset names"
