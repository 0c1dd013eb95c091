"""The JSON Schema of rulesets. An editor's YAML parser types what we read as text, so it is lenient on scalars."""

import inspect
import json
import types
import typing
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal

from dqengine.checks.options import OneOrMany
from dqengine.ruleset.model import MayBeEmpty, OneOfKinds, Ruleset
from dqengine.runtime.models import FieldInfo, Marker, Model

Json = dict[str, Any]

_TYPES = {
    str: ["string", "number", "boolean"], int: "integer", float: "number", Decimal: ["number", "string"],
    bool: "boolean", types.NoneType: "null",
}  # fmt: skip
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_SIZES = {
    "array": {"min_length": "minItems", "max_length": "maxItems"},
    "object": {"min_length": "minProperties", "max_length": "maxProperties"},
}


def as_json() -> str:
    writer = _Writer()
    top = writer.model(Ruleset)
    schema = _sorted({"$defs": writer.definitions, **top})
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1) + "\n"


class _Writer:
    def __init__(self) -> None:
        self.definitions: Json = {}

    def model(self, model: type[Model]) -> Json:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        schema = {
            "title": model.__name__,
            "description": inspect.cleandoc(model.__doc__ or ""),
            "type": "object",
            "properties": {key: self.marked(field.annotation, [field]) for key, field in fields.items()},
            "required": [key for key, field in fields.items() if not field.make_default],
        }
        is_open = model.model_config.get("extra_fields_behavior") == "allow"
        return {key: value for key, value in schema.items() if value} | {"additionalProperties": is_open}

    def of(self, kind: Any) -> Json:
        origin, parts = typing.get_origin(kind), typing.get_args(kind)
        if origin is Annotated:
            return self.marked(parts[0], parts[1:])
        if origin in (typing.Union, types.UnionType):
            return _any_of(map(self.of, parts))
        if origin is Literal:
            choices: Json = {"enum": list(parts)} if len(parts) > 1 else {"const": parts[0]}
            return choices | ({"type": "string"} if all(isinstance(part, str) for part in parts) else {})
        if origin is list and parts:
            return {"type": "array", "items": self.of(parts[0])}
        if origin is dict and parts:
            return {"type": "object", "additionalProperties": self.of(parts[1])}
        if isinstance(kind, type) and issubclass(kind, Model):
            if kind.__name__ not in self.definitions:
                self.definitions[kind.__name__] = self.model(kind)
            return {"$ref": f"#/$defs/{kind.__name__}"}
        return {"type": _TYPES[kind]} if kind in _TYPES else {}  # a plug-in's parameter may be of any type

    def marked(self, kind: Any, markers: Sequence[Marker]) -> Json:
        if not markers:
            return self.of(kind)
        *earlier, marker = markers
        if isinstance(marker, OneOfKinds):
            return _any_of(self.of(model) for _, model in sorted(marker.kinds.complete().items()))
        if input_type := getattr(marker, "input_type", None):
            return self.of(input_type)
        schema = self.marked(kind, earlier)
        if isinstance(marker, OneOrMany):
            return {"anyOf": [schema["items"], schema]}
        if isinstance(marker, MayBeEmpty):
            return _any_of([schema, {"type": "null"}])
        return _limited(schema, marker.limits) if isinstance(marker, FieldInfo) else schema


def _any_of(schemas: Iterable[Json]) -> Json:
    return {"anyOf": [choice for schema in schemas for choice in schema.get("anyOf", [schema])]}


def _limited(schema: Json, limits: Json) -> Json:
    if limits and "anyOf" in schema:
        return {"anyOf": [_limited(schema["anyOf"][0], limits), *schema["anyOf"][1:]]}
    words = _BOUNDS | _SIZES.get(str(schema.get("type")), {})
    return schema | {words[name]: limit for name, limit in limits.items()}


def _sorted(part: Any, keeps_order: bool = False) -> Any:
    """Keys are put in alphabetical order, but a model's properties keep their own, in which editors offer them."""
    if isinstance(part, dict):
        return {key: _sorted(part[key], key == "properties") for key in (part if keeps_order else sorted(part))}
    return list(map(_sorted, part)) if isinstance(part, list) else part
