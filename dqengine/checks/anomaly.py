"""What `watch` reports. These classes are also part of the format of result.json."""

import math
from dataclasses import dataclass
from typing import Annotated

from dqengine.runtime.models import PlainValidator

Message = Annotated[str, PlainValidator(lambda text: text)]  # validation would make an `errors.Quoting` a plain string


@dataclass
class Chart:
    """The figure in recent periods, of which the last is the judged one, and its usual range."""

    figure: str
    points: list[tuple[str, float]]
    low: float
    high: float
    is_share: bool = False


@dataclass
class Anomaly:
    kind: str
    columns: list[str]
    text: Message
    chart: Chart | None = None


def figure(number: float) -> str:
    """Three significant digits, or more to reach the units."""
    if not math.isfinite(number) or not 1e-4 <= abs(number) < 1e15:
        return f"{number:.3g}"
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
