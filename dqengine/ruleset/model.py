"""The ruleset's own keys. Each rule's are in `dqengine.checks`."""

import re
import zoneinfo
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from dqengine.checks import GATES, RULES
from dqengine.checks.check import Check, Read
from dqengine.checks.deduplication import Deduplication
from dqengine.checks.gate import Gate
from dqengine.checks.gates.implicit import RowCount
from dqengine.checks.gates.watch import WatchSetting
from dqengine.checks.options import OneOrMany, Options, PathText, Share, Text
from dqengine.checks.rule import AllowedHazards, Rule
from dqengine.errors import unknown
from dqengine.io.registry import Registry
from dqengine.ruleset.alerts import Alert
from dqengine.ruleset.audit import AuditSpec
from dqengine.ruleset.csv import CsvSpec
from dqengine.ruleset.document import Document, Place
from dqengine.ruleset.origin import Origin
from dqengine.ruleset.sources import SourceText
from dqengine.runtime.models import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator
from dqengine.table import months, parsing

T = TypeVar("T")

MAX_RULES = 20_000
HAS_ANY_ISSUE, EXPRESSION_HAZARD, MALFORMED_ROW = "HasAnyIssue", "ExpressionHazard", "MalformedRow"
MALFORMED_LINE, EXTRA_CELLS, SUPERSEDED = "MalformedLine", "ExtraCells", "Superseded"
Layer = Literal["staging", "transform", "model"]
_RESERVED_RULES = (HAS_ANY_ISSUE, EXPRESSION_HAZARD, MALFORMED_ROW, MALFORMED_LINE, EXTRA_CELLS, SUPERSEDED)
_RESERVED_FILES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|dq_(summary|rules|history|segments)", re.IGNORECASE)


class OneOfKinds(PlainValidator):
    """Each kind is known by its key. Unlike with a union, only the kinds that a ruleset uses are built."""

    def __init__(self, base: Any, kinds: Registry[Any], noun: str, example: str) -> None:
        super().__init__(self._validate)
        self.base, self.kinds, self.noun, self.example = base, kinds, noun, example

    def _validate(self, given: Any) -> Any:
        if isinstance(given, self.base):
            return given
        noun = self.noun
        if not isinstance(given, Mapping) or not given:
            raise ValueError(f"a {noun} is a mapping, such as {self.example}")
        if self.kinds.keys().isdisjoint(given) and not any(map(self.kinds.find, map(str, given))) and self.base is Rule:
            from dqengine.checks import custom

            custom.load_installed()
        found = kinds_in(given, self.kinds)
        if len(found) > 1:
            raise ValueError(f"a {noun} is of one kind, but this has {found[0]} and {found[1]}; make it two {noun}s")
        if not found:
            stray = next((key for key in given if key not in self.base.model_fields), "")
            raise ValueError(unknown(f"kind of {noun}", str(stray), self.kinds))
        return self.kinds[found[0]].model_validate(given)


def kinds_in(given: Mapping[str, Any], kinds: Mapping[str, Any]) -> list[str]:
    """The kinds that an entry names. A key that is an option of another kind there, as `length` may be, is none."""
    found = [key for key in given if key in kinds]
    fields = ((key, field.alias or name) for key in found for name, field in kinds[key].model_fields.items())
    options = {option for key, option in fields if option != key}
    return [key for key in found if key not in options] or found


def _field_name(name: str) -> str:
    if not name.strip() or not name.isprintable() or "$(" in name:
        raise ValueError("a name must be printable, not empty, and without the $( that Qlik script would expand")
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
        known = {zone.casefold(): zone for zone in sorted(zoneinfo.available_timezones())}
        if name.casefold() in known:
            return known[name.casefold()]
        raise ValueError(unknown("time zone", name, list(known.values()))) from None
    return name


def _date_format(fmt: str) -> str:
    parsing.compile_format(fmt)
    return fmt


def shorthand(key: str, kind: Any) -> BeforeValidator:
    """Lets a single value stand for {key: value}."""
    return BeforeValidator(lambda v: {key: v} if isinstance(v, str) else v, json_schema_input_type=kind | str)


class MayBeEmpty(BeforeValidator):
    """Marks a mapping whose key may be written with nothing after it."""

    def __init__(self) -> None:
        super().__init__(lambda given: {} if given is None else given)


OrEmpty = Annotated[T, MayBeEmpty()]
AnyRule = Annotated[Rule, OneOfKinds(Rule, RULES, "rule", "{required: CustomerID}")]
AnyGate = Annotated[Gate, OneOfKinds(Gate, GATES, "gate", "{measure: sum, of: Amount, min: 0}")]
Locale = Annotated[Text, AfterValidator(months.check_locale)]
RuleName = Annotated[Text, AfterValidator(_rule_name)]


class ColumnSpec(Options):
    type: Literal["text", "number", "integer", "date", "timestamp"] | None = None
    format: Annotated[Text, AfterValidator(_date_format)] | None = None
    locale: Locale | None = None
    sensitive: bool = False

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.format and self.type not in (None, "date", "timestamp"):
            raise ValueError(f"a format is for dates and timestamps, not for {self.type}")
        return self

    @property
    def declared(self) -> str | None:
        return self.type or (self.format and ("timestamp" if "h" in self.format.lower() else "date"))


class Derivation(Options):
    expression: Text
    allow: AllowedHazards = []


class Include(Options):
    """Files are merged in as the ruleset is read, so this only describes the key."""

    file: str
    values: dict[str, Text] = Field({}, alias="with")


Includes = Annotated[list[Annotated[Include, shorthand("file", Include)]], OneOrMany()]


class TableSpec(Options):
    source: SourceText | None = None
    fallback: SourceText | None = None
    certified: PathText | None = None
    layer: Layer | None = None
    key: Annotated[list[Text], OneOrMany()] | None = None  # the columns that name a record
    owner: Text | None = None  # who fixes its data, unless a rule names someone else
    origin: Origin | None = None
    include: Includes = []
    sheet: Text | None = None
    csv: OrEmpty[CsvSpec] = CsvSpec.model_construct()
    verbatim: bool = False
    locale: Locale | None = None
    columns: OrEmpty[dict[Text, Annotated[ColumnSpec, shorthand("type", ColumnSpec)]]] = {}
    affinity: Literal["numeric"] | None = None
    derive: OrEmpty[
        dict[Annotated[Text, AfterValidator(_field_name)], Annotated[Derivation, shorthand("expression", Derivation)]]
    ] = {}
    rules: OrEmpty[dict[RuleName, AnyRule]] = Field({}, max_length=MAX_RULES)
    gates: OrEmpty[dict[RuleName, AnyGate]] = {}
    watch: WatchSetting = None
    deduplicate: Deduplication | None = None
    segment_by: Text | None = None
    prefix: Annotated[Text, AfterValidator(lambda prefix: prefix and _field_name(prefix))] = "DQ_"
    min_score: Share | None = None
    rows: RowCount = RowCount.model_construct()

    @property
    def is_checked(self) -> bool:
        """As opposed to a table that is only there for others to refer to."""
        return bool(self.model_fields_set & _CHECKING_KEYS or self.watch)

    def checks(self) -> Iterator[tuple[Place, Check]]:
        """Its rules, its gates, its watch and its deduplication, each with where it is written."""
        yield from ((("rules", name), rule) for name, rule in self.rules.items())
        yield from ((("gates", name), gate) for name, gate in self.gates.items())
        yield from [(("watch",), self.watch)] if self.watch else []
        yield from [(("deduplicate",), self.deduplicate)] if self.deduplicate else []

    def reads(self) -> Iterator[tuple[Place, Read]]:
        """The columns named outside expressions, each with where it is named."""
        for place, check in self.checks():
            yield from (((*place, read.option or getattr(check, "kind", "")), read) for read in check.reads)
        if self.segment_by:
            yield ("segment_by",), Read(self.segment_by)
        yield from ((("key",), Read(column)) for column in self.key or ())

    def unused_name(self, name: str) -> str:
        while name in self.rules or name in self.gates:
            name += "_"
        return name

    def without(self, places: Collection[Place]) -> Self:
        """Without these keys, such as ("segment_by",), and these entries, such as ("rules", "Orphan")."""
        changes: dict[str, Any] = {str(key): None for key, *entry in places if not entry}
        for key in {str(key) for key, *entry in places if entry}:
            changes[key] = {name: entry for name, entry in getattr(self, key).items() if (key, name) not in places}
        return self.model_copy(update=changes)

    def others(self) -> dict[str, Place]:
        """The tables that it refers to."""
        return {table: (*place, option) for place, check in self.checks() for table, option in check.others.items()}


_CHECKING_KEYS = {"rules", "gates", "derive", "deduplicate", "segment_by", "min_score", "rows", "certified"}


class Ruleset(Options):
    """Build one with `Ruleset.load(path_or_dict)`."""

    version: Annotated[int, Field(ge=1, le=1)] = 1
    include: Includes = []
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    dates: Literal["DMY", "MDY"] | None = None
    locale: Locale | None = None  # the language of month names
    certified: PathText | None = None  # the folder of the certified set
    variables: OrEmpty[dict[Text, Text]] = {}
    connections: OrEmpty[dict[Text, PathText]] = {}
    on_error: Literal["stop", "continue"] = "stop"
    stop_on_fail: bool = False
    alerts: Annotated[list[Alert], OneOrMany()] = []
    audit: OrEmpty[AuditSpec] = AuditSpec.model_construct()
    tables: dict[Annotated[Text, AfterValidator(_table_name)], OrEmpty[TableSpec]]

    _document: Document | None = None

    @classmethod
    def load(cls, given: Any, variables: Mapping[str, str] | None = None) -> "Ruleset":
        from dqengine.ruleset.loading import load_strictly

        return load_strictly(given, variables or {})

    @property
    def document(self) -> Document:
        return self._document or Document()
