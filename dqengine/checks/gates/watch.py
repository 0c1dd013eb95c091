"""The gate that a table's `watch` setting makes. Its work is done in `checks.watch`, which is imported on first use."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from dqengine.checks.check import Read
from dqengine.checks.gate import Gate, GateContext, Judgement
from dqengine.checks.options import OneOrMany, Text
from dqengine.runtime.models import AfterValidator, BeforeValidator, Field
from dqengine.table.column import folded
from dqengine.table.reading import Need


def _country(code: str) -> str:
    from dqengine.checks.watch.periods import holidays_of

    try:
        holidays_of(code.upper(), 2000)
    except NotImplementedError:
        raise ValueError(f'the holidays of "{code}" are not known; give a code such as US, SE or DE-BY') from None
    return code.upper()


def _delay(given: Any) -> Any:
    if given is not None and given != "any" and not (str(given).isdecimal() and int(given) <= 400):
        raise ValueError(f'"{given}" is not a delay; give a number of periods from 0 to 400, or any')
    return given


class Watch(Gate):
    severity: Literal["error", "warn"] = "warn"
    by: Text | None = None
    per: Literal["day", "week", "month"] | None = None
    ignore: Annotated[list[Text], OneOrMany()] = []
    delay: Annotated[Annotated[int, Field(ge=0)] | Literal["any"] | None, BeforeValidator(_delay)] = None
    holidays: Annotated[list[Annotated[Text, AfterValidator(_country)]], OneOrMany()] | None = None

    @property
    def reads(self) -> Sequence[Read]:
        return [Read(self.by, Need.DATE, option="by")] if self.by else []

    def ignores(self, name: str) -> bool:
        return folded(name) in map(folded, self.ignore)

    def judge(self, context: GateContext) -> Judgement:
        from dqengine.checks.watch import nightly

        return nightly.judge(self, context)

    def requirement(self) -> str:
        return "the table is like its own past" + (f", by {self.by}" if self.by else "")


def _as_mapping(given: Any) -> Any:
    """`true` stands for no options, and a column's name for {by: NAME}."""
    if isinstance(given, bool | str):
        return {"true": {}, "false": None}.get(str(given).lower(), {"by": given})
    return given


WatchSetting = Annotated[Watch | None, BeforeValidator(_as_mapping, json_schema_input_type=Watch | bool | str | None)]
