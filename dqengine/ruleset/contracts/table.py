"""The table of a ruleset that one object of a contract becomes."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from open_data_contract_standard.model import SchemaObject, SchemaProperty

from dqengine.checks import GATES, RULES
from dqengine.io.registry import Registry
from dqengine.ruleset.contracts.reading import Contract
from dqengine.ruleset.document import Place
from dqengine.runtime.models import ValidationError

Entry = dict[str, Any]  # a rule or a gate, whose first key is its kind


class Uncheckable(Exception):
    """Its message is the reason."""


class Table:
    def __init__(self, contract: Contract, name: str, model: SchemaObject, place: Place) -> None:
        self.contract, self.name, self.model, self.place = contract, name, model, place
        self.settings: dict[str, Any] = {"columns": {}, "rules": {}, "gates": {}}
        contract.document.lines["tables", name] = contract.where(place)

    @property
    def properties(self) -> list[tuple[SchemaProperty, Place]]:
        return [(found, (*self.place, "properties", at)) for at, found in enumerate(self.model.properties or ())]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column_of(found) for found, _ in self.properties if is_column(found)))

    def column(self, name: str | None, by_id: bool = False) -> str:
        """The column of the property that has this name."""
        for key in ("id", "name") if by_id else ("name", "physicalName"):
            for found, _ in self.properties:
                if name and getattr(found, key) == name and is_column(found):
                    return column_of(found)
        raise Uncheckable(f'"{self.name}" has no column "{name}" in the contract')

    def declare(self, column: str, place: Place, **settings: Any) -> None:
        self.settings["columns"].setdefault(column, {}).update(settings)
        self.contract.document.lines["tables", self.name, "columns", column] = self.contract.where(place)

    def rule(self, name: str, place: Place, entry: Entry) -> None:
        self._add("rules", name, place, _valid(entry, RULES))

    def gate(self, name: str, place: Place, entry: Entry) -> None:
        self._add("gates", name, place, _valid(entry, GATES))

    def leave(self, name: str, place: Place, what: str) -> None:
        """List something that is not checked."""
        self._add("gates", name, place, {"unchecked": " ".join(what.split()).replace("${", "$${")})

    @contextlib.contextmanager
    def trying(self, name: str, place: Place, what: str) -> Iterator[None]:
        try:
            yield
        except Uncheckable as reason:
            self.leave(name, place, f"{what}, because {reason}")

    def _add(self, section: str, name: str, place: Place, entry: Entry) -> None:
        name = re.sub(r"\W+", "_", name).strip("_") or "check"
        while name in self.settings["rules"] or name in self.settings["gates"]:
            stem, _, number = name.rpartition("_")
            name = f"{stem}_{int(number) + 1}" if stem and number.isdecimal() else f"{name}_2"
        self.settings[section][name] = entry
        self.contract.document.lines["tables", self.name, section, name] = self.contract.where(place)


def _valid(entry: Entry, kinds: Registry[Any]) -> Entry:
    """An entry with a ${VARIABLE} can be judged only once that is filled in."""
    try:
        if "${" not in str(entry):
            kinds.complete()[next(iter(entry))].model_validate(entry)
    except ValidationError as failure:
        raise Uncheckable(failure.errors()[0]["msg"].removeprefix("Value error, ")) from None
    return entry


def column_of(found: SchemaProperty) -> str:
    return found.physicalName or found.name or ""


def is_column(found: SchemaProperty) -> bool:
    """A measure, or a dimension with a formula, is worked out by some tool, and is no column of the data."""
    is_computed = found.semanticType == "measure" or (found.semanticType == "dimension" and found.transformLogic)
    return bool(column_of(found)) and not is_computed


def quoted(name: str) -> str:
    """A name, for a query or an expression."""
    return '"' + name.replace('"', '""') + '"'


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def anywhere(pattern: object) -> str:
    """A contract's pattern may match any part of a text, as in JSON Schema, and a rule's must match all of it."""
    is_anchored = re.fullmatch(r"\^[^|]*[^|\\]\$", str(pattern))
    return str(pattern) if is_anchored else f"(?s:.*)(?:{pattern})(?s:.*)"
