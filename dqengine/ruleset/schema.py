"""The JSON Schema of rulesets. An editor's YAML parser types what we read as text, so it is lenient on scalars."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from dqengine.ruleset.model import Ruleset


class _AsEditorsSeeIt(GenerateJsonSchema):
    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": ["string", "number", "boolean"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])


def as_json() -> str:
    schema = Ruleset.model_json_schema(schema_generator=_AsEditorsSeeIt)
    return json.dumps({"$schema": _AsEditorsSeeIt.schema_dialect, **schema}, indent=1) + "\n"
