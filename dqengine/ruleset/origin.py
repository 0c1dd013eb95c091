"""Where a table's data first came from, in the terms of Qlik's lineage hint."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from dqengine.checks.options import Options, Text
from dqengine.errors import unknown
from dqengine.redaction import redacted
from dqengine.runtime.models import AfterValidator, Field

DATABASE_TYPES = (
    "Athena", "Azure SQL", "Azure Synapse", "Cassandra", "Couchbase", "Databricks", "Drill", "DynamoDB", "GBQ", "Hive",
    "Impala", "Marketo", "MongoDB", "MySQL", "Oracle", "Phoenix", "PostgreSQL", "Presto", "Redshift", "Salesforce",
    "SAP BW", "SAP HANA", "SAP SQL", "Snowflake", "SQL Server", "Teradata", "Unknown",
)  # fmt: skip
_ACTIVE = re.compile(r"""[;"']|\$\(|//|/\*|\*/""")  # what would act in a TRACE


def _inert(text: str) -> str:
    if not text.isprintable() or _ACTIVE.search(text):
        raise ValueError("TRACE has no escapes, so this cannot hold quotes, a semicolon, $( or a comment mark")
    return text


def _known(name: str) -> str:
    if name not in DATABASE_TYPES:
        raise ValueError(unknown("database type", name, DATABASE_TYPES))
    return name


Inert = Annotated[Text, AfterValidator(_inert)]


class Origin(Options):
    connection: Inert
    database: Inert = ""
    default_schema: Inert = Field("", alias="schema")
    type: Annotated[str, AfterValidator(_known)]

    @classmethod
    def of(cls, connection: str, found: Mapping[str, str]) -> Self:
        """From what a database's connection says. Whatever TRACE cannot hold is replaced."""
        parts = {"connection": connection, **found}.items()
        return cls.model_validate(
            {key: _ACTIVE.sub("_", "".join(filter(str.isprintable, text))) for key, text in parts}
        )

    def described(self) -> dict[str, str]:
        parts = {key: redacted(part) for key, part in self.model_dump(by_alias=True).items()}
        quoted = " ".join(f'"{part}"' for part in ("Connect", *parts.values()))
        return parts | {"hint": f"TRACE !!qlc {quoted};"}
