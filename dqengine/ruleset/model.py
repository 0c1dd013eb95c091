"""The ruleset's own keys. Each rule's are in `dqengine.checks`."""

import codecs
import re
import zoneinfo
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar, Union

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, PrivateAttr, model_validator

from dqengine.checks import RULES
from dqengine.checks.options import Count, Options, Share, Text, as_list
from dqengine.checks.rule import Allowed, Rule
from dqengine.errors import unknown
from dqengine.ruleset.document import Document
from dqengine.table import parsing

T = TypeVar("T")

MAX_RULES = 20_000
HAS_ANY_ISSUE, EXPRESSION_HAZARD, MALFORMED_ROW = "HasAnyIssue", "ExpressionHazard", "MalformedRow"
MALFORMED_LINE, EXTRA_CELLS = "MalformedLine", "ExtraCells"
_RESERVED_RULES = (HAS_ANY_ISSUE, EXPRESSION_HAZARD, MALFORMED_ROW, MALFORMED_LINE, EXTRA_CELLS)
_RESERVED_FILES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|dq_(summary|rules|history)", re.IGNORECASE)


def _rule(given: Any) -> Rule:
    if isinstance(given, Rule):
        return given
    if not isinstance(given, Mapping) or not given:
        raise ValueError("a rule is a mapping, such as {required: CustomerID}")
    kinds = [key for key in given if key in RULES]
    if len(kinds) > 1:
        raise ValueError(f"a rule is of one kind, but this has {kinds[0]} and {kinds[1]}; make it two rules")
    if not kinds:
        raise ValueError(
            unknown("kind of rule", str(next((k for k in given if k not in Rule.model_fields), "")), RULES)
        )
    return RULES[kinds[0]].model_validate(given)


def _field_name(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise ValueError("a name must be printable, and not empty")
    return name


def _rule_name(name: str) -> str:
    if name in _RESERVED_RULES:
        raise ValueError(f"dqengine writes {name} itself; choose another name")
    return _field_name(name)


def _table_name(name: str) -> str:
    if re.search(r'[<>:"/\\|?*]|^\.|[. ]$', name) or _RESERVED_FILES.fullmatch(name) or len(name.encode()) > 200:
        raise ValueError("a table's name becomes its output file's, and this one cannot; choose another")
    return _field_name(name)


def _zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(unknown("time zone", name, sorted(zoneinfo.available_timezones()))) from None
    return name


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


def _date_format(fmt: str) -> str:
    parsing.compile_format(fmt)
    return fmt


def shorthand(key: str, kind: Any) -> BeforeValidator:
    """Lets a single value stand for {key: value}."""
    return BeforeValidator(lambda v: {key: v} if isinstance(v, str) else v, json_schema_input_type=kind | str)


OrEmpty = Annotated[T, BeforeValidator(lambda given: {} if given is None else given)]
AnyRule = Annotated[Rule, PlainValidator(_rule, json_schema_input_type=Union[*RULES.values()])]


class ColumnSpec(Options):
    type: Literal["text", "number", "integer", "date", "timestamp"] | None = None
    format: Annotated[Text, AfterValidator(_date_format)] | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.format and self.type not in (None, "date", "timestamp"):
            raise ValueError(f"a format is for dates and timestamps, not for {self.type}")
        return self

    @property
    def declared(self) -> str | None:
        return self.type or (self.format and ("timestamp" if "h" in self.format.lower() else "date"))


class CsvSpec(Options):
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    header: Count | None = None
    nulls: Annotated[list[Text], BeforeValidator(as_list)] = []
    verbatim: bool = False


class RowBounds(Options):
    min: Count = 1
    max: Count | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min} is above max {self.max}")
        return self


class Derivation(Options):
    expression: Text
    allow: Allowed = []


class TableSpec(Options):
    source: (
        Annotated[str, BeforeValidator(lambda given: given if isinstance(given, list | dict) else str(given))] | None
    ) = None
    sheet: Text | None = None
    csv: OrEmpty[CsvSpec] = CsvSpec()
    verbatim: bool = False
    columns: OrEmpty[dict[Text, Annotated[ColumnSpec, shorthand("type", ColumnSpec)]]] = {}
    affinity: Literal["numeric"] | None = None
    derive: OrEmpty[
        dict[Annotated[Text, AfterValidator(_field_name)], Annotated[Derivation, shorthand("expression", Derivation)]]
    ] = {}
    rules: OrEmpty[dict[Annotated[Text, AfterValidator(_rule_name)], AnyRule]] = Field({}, max_length=MAX_RULES)
    prefix: Annotated[Text, AfterValidator(lambda prefix: prefix and _field_name(prefix))] = "DQ_"
    min_score: Share | None = None
    rows: RowBounds = RowBounds()

    @property
    def is_checked(self) -> bool:
        """As opposed to a table that is only there for others to refer to."""
        return bool(self.model_fields_set & {"rules", "derive", "min_score", "rows"})


class Ruleset(Options):
    """Build one with `Ruleset.load(path_or_dict)`."""

    version: Annotated[int, Field(ge=1, le=1)] = 1
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    dates: Literal["DMY", "MDY"] | None = None
    variables: OrEmpty[dict[Text, Text]] = {}
    tables: dict[Annotated[Text, AfterValidator(_table_name)], OrEmpty[TableSpec]]

    _document: Document = PrivateAttr(default_factory=Document)

    @classmethod
    def load(cls, given: Any) -> "Ruleset":
        from dqengine.ruleset.loading import load_strictly

        return load_strictly(given)

    @property
    def document(self) -> Document:
        return self._document
