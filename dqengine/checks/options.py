"""The kinds of value that a ruleset holds. YAML gives each as the text that was typed."""

import datetime as dt
import os
import re
from decimal import Decimal
from typing import Annotated, Any

from dqengine.runtime.models import AfterValidator, BeforeValidator, Field, Model, PlainValidator


class Options(Model):
    """A part of a ruleset. It refuses unknown keys, and its fields cannot be changed."""

    model_config = {"extra_fields_behavior": "forbid", "coerce_numbers_to_str": True}

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"{type(self).__name__}.{name} cannot be changed")
        super().__setattr__(name, value)

    def __hash__(self) -> int:
        return hash(frozenset(self))


class OneOrMany(BeforeValidator):
    """Marks a list that may be written as its one item."""

    def __init__(self) -> None:
        super().__init__(as_list)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple | set) else [value]


def _as_typed(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, dt.date) else value


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("a column is named twice")
    return names


def _number(value: Any) -> Decimal | None:
    text = str(value).strip()
    return Decimal(text) if re.fullmatch(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", text) else None


def share(value: Any) -> Decimal:
    text = str(value).strip()
    number = _number(text.removesuffix("%"))
    if number is None or not 0 <= (part := number / 100 if text.endswith("%") else number) <= 1:
        raise ValueError(f'"{value}" is not a share; write it as 95% or 0.95')
    return part


class About(Decimal):
    """A share of rows that is a usual rate, which a run may pass by chance."""

    @staticmethod
    def limit(rate: float, rows: Any) -> Any:
        """Three standard deviations and two rows above the expected count, which chance reaches once in 1,000 runs."""
        return rate * rows + 3 * (rate * (1 - rate) * rows) ** 0.5 + 2


def _tolerance(value: Any) -> int | Decimal:
    text = str(value).strip()
    if text.startswith("about ") and text.endswith("%"):
        return About(share(text.removeprefix("about ")))
    if text.endswith("%"):
        return share(text)
    if not re.fullmatch(r"\d{1,18}", text):
        raise ValueError(f'"{value}" is neither a count of rows, such as 10, nor a percentage, such as 1%')
    return int(text)


def margin(value: Any) -> str:
    text = str(value).replace(" ", "")
    if (number := _number(text.removesuffix("%"))) is None or number < 0:
        raise ValueError(f'"{value}" is neither an amount, such as 0.01, nor a percentage, such as 20%')
    return text


def moment(value: Any) -> dt.datetime:
    try:
        return dt.datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(
            f'"{value}" is not a time; write it as 2026-01-31, 2026-01-31T06:00 or with an offset'
        ) from None


def _bound(value: Any) -> Decimal | dt.datetime:
    if str(value).endswith("%"):
        return share(value)
    try:
        return moment(value) if (number := _number(value)) is None else number
    except ValueError:
        raise ValueError(f'"{value}" is neither a number nor a date such as 2026-01-31') from None


_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN = r"(\d{1,9}(?:\.\d+)?) *(w(?:eeks?)?|d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"


def duration(value: Any) -> dt.timedelta:
    if isinstance(value, dt.timedelta) and value >= dt.timedelta():
        return value
    seconds = sum(float(count) * _SECONDS[unit[0]] for count, unit in re.findall(_SPAN, str(value)))
    if not re.fullmatch(f"(?:{_SPAN})+", str(value).strip()) or seconds > 200 * 366 * 86400:
        raise ValueError(f'"{value}" is not a duration of up to 200 years; write it as 90m, 24h, 1d or 2w')
    return dt.timedelta(seconds=seconds)


def size(value: Any) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([KMGT])i?B", str(value).strip(), re.IGNORECASE)
    if match is None:
        raise ValueError(f'"{value}" is not a size; write it as 500MB or 2GB')
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1))


Text = Annotated[str, BeforeValidator(_as_typed)]
Texts = Annotated[list[Text], Field(min_length=1), OneOrMany()]
Names = Annotated[Texts, AfterValidator(_distinct)]
Count = Annotated[int, Field(ge=0)]
Share = Annotated[Decimal, PlainValidator(share, json_schema_input_type=float | str)]
Tolerance = Annotated[int | Decimal, PlainValidator(_tolerance, json_schema_input_type=int | str)]
Bound = Annotated[Decimal | dt.datetime, PlainValidator(_bound, json_schema_input_type=float | str)]
Duration = Annotated[dt.timedelta, PlainValidator(duration, json_schema_input_type=str)]
Margin = Annotated[str, PlainValidator(margin, json_schema_input_type=float | str)]
Size = Annotated[int, PlainValidator(size, json_schema_input_type=str)]
PathText = Annotated[str, BeforeValidator(lambda given: os.fspath(given) if isinstance(given, os.PathLike) else given)]
