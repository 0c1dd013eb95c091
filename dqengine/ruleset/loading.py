"""Validates a ruleset, and words what is wrong with it."""

import os
import re
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dqengine import redaction
from dqengine.checks import GATES, RULES
from dqengine.checks.gate import Gate
from dqengine.checks.rule import Rule
from dqengine.errors import RulesetError, unknown
from dqengine.ruleset import contracts, expansion
from dqengine.ruleset import document as documents
from dqengine.ruleset.document import Document, Place
from dqengine.ruleset.model import Ruleset, kinds_in
from dqengine.runtime.models import Model, ValidationError


def load(given: Any, variables: Mapping[str, str]) -> tuple[Ruleset, list[str]]:
    """The ruleset without its wrong parts, and what is wrong with them, so that later checks can add to the list."""
    if isinstance(given, Ruleset):
        redaction.hide(*given.document.secrets, *given.document.alert_secrets)
        return given, []
    data, document = documents.read(Path(given)) if isinstance(given, str | os.PathLike) else (given, Document())
    if not isinstance(data, Mapping):
        raise RulesetError(f"{document.where()}: a ruleset is a mapping that begins with tables:")
    if contracts.is_contract(data):
        data = contracts.as_ruleset(data, document)
    data, problems = expansion.expand(data, document, variables)
    try:
        ruleset = Ruleset.model_validate(data)
    except ValidationError as failure:
        for error in failure.errors():
            problems.append(_worded(error, data, document))
        for error in failure.errors():
            data = _without(
                data, error["loc"][: 4 if error["loc"][2:3] in (("rules",), ("gates",), ("columns",)) else 3]
            )
        try:
            ruleset = Ruleset.model_validate(data)
        except ValidationError:
            raise RulesetError(*problems) from None
    ruleset._document = document
    return ruleset, problems


@redaction.scoped
def load_strictly(given: Any, variables: Mapping[str, str]) -> Ruleset:
    ruleset, problems = load(given, variables)
    if problems:
        raise RulesetError(*problems)
    return ruleset


def _without(data: Any, place: Place) -> Any:
    if not isinstance(data, Mapping) or not place or place[0] not in data:
        return data
    if len(place) == 1 or place[1] == "[key]":
        return {key: value for key, value in data.items() if key != place[0]}
    return {**data, place[0]: _without(data[place[0]], place[1:])}


def _worded(error: Mapping[str, Any], data: Any, document: Document) -> str:
    place = tuple(part for part in error["loc"] if part != "[key]")
    key = str(next((part for part in reversed(place) if isinstance(part, str)), "ruleset"))
    given = error["input"]
    match error["type"]:
        case "extra_forbidden" if given is None and not key.isidentifier():
            problem = f"\"{key}\" was cut off at a comma; inside {{ }}, put 'quotes' around a value that has commas"
        case "extra_forbidden":
            problem = unknown("key", key, _keys_at(data, place[:-1]))
        case "missing":
            problem = f'{place[-2] if len(place) > 1 else "the ruleset"} needs "{key}"'
        case "literal_error" | "value_error" if redaction.holds_secret(str(given)):
            problem = f"{key} is not valid; the reason is left out, since it could show part of a secret"
        case "literal_error" if isinstance(given, str):
            problem = unknown(f"value for {key}:", given, re.findall(r"'([^']*)'", error["ctx"]["expected"]))
        case "value_error":
            problem = f"{key}: {error['ctx']['error']}"
        case _ if given is None:
            problem = f"{key} has no value"
        case "model_type" | "dict_type":
            problem = f"{key} must be a mapping of names to values"
        case "string_type":
            problem = f"{key} must be one value; put 'quotes' around one that begins with [ or {{"
        case _:
            problem = f"{key}: {error['msg'][0].lower()}{error['msg'][1:]}"
    return f"{document.where(*place)}: {problem}"


def _keys_at(data: Any, place: Place) -> list[str]:
    """The keys that the model at `place` takes."""
    annotation: Any = Ruleset
    for part in place:
        kind = _container(annotation)
        data = (
            data if isinstance(part, int) and isinstance(data, Mapping) else data[part]
        )  # one item may stand for a list
        fields = _fields(kind) if isinstance(kind, type) else {}
        annotation = fields[str(part)].annotation if fields else typing.get_args(kind)[-1]
        if kinds := {Rule: RULES, Gate: GATES}.get(_container(annotation)):
            annotation = kinds[kinds_in(data, kinds)[0]]  # type: ignore[index, arg-type]
    return list(_fields(_container(annotation)))


def _fields(model: Any) -> dict[str, Any]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _container(annotation: Any) -> Any:
    """The model, dict or list within Annotated and Optional."""

    def candidates(kind: Any) -> Iterator[Any]:
        if typing.get_origin(kind) in (dict, list) or (isinstance(kind, type) and issubclass(kind, Model)):
            yield kind
        for argument in typing.get_args(kind):
            yield from candidates(argument)

    return next(candidates(annotation), None)
