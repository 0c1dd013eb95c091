"""A table's `source` and `fallback`: a path, a URL, or a table or query in a database."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from dqengine.checks.options import Options, Text
from dqengine.errors import unknown
from dqengine.runtime.models import BeforeValidator, model_validator


class DatabaseTable(Options):
    connection: Text
    table: Text | None = None
    query: Text | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("a source in a database has a table or a query, and not both")
        return self


def _as_text(given: Any) -> Any:
    """The mapping becomes the text that `--source` takes for the same thing."""
    if isinstance(given, Mapping):
        for key in given.keys() - DatabaseTable.model_fields.keys():
            raise ValueError(unknown("key", str(key), DatabaseTable.model_fields))
        said = DatabaseTable.model_validate(given)
        return f"lib://{said.connection}?" + (f"table={said.table}" if said.table else f"query={said.query}")
    return os.fspath(given) if isinstance(given, os.PathLike) else given


SourceText = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | DatabaseTable)]
