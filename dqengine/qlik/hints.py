"""Reads the lineage hints that Qlik's Lineage Connectors look for."""

import re

from dqengine.errors import unknown
from dqengine.ruleset.origin import DATABASE_TYPES

MARK = "!!qlc"
FORM = 'TRACE !!qlc "Connect" "connection" "database" "schema" "type";'


def parse(text: str) -> dict[str, str]:
    """What follows TRACE. Raises ValueError with what is wrong."""
    match = re.fullmatch(rf'\s*{MARK}\s+"Connect"' + r'\s+"([^"]*)"' * 4 + r"\s*;?\s*", text)
    if match is None:
        raise ValueError(
            "it has curly quotes" if set("“”") & set(text) else "it is not five items in double quotes, from Connect"
        )
    if match[4] not in DATABASE_TYPES:
        raise ValueError(unknown("database type", match[4], DATABASE_TYPES))
    parts = dict(zip(("connection", "database", "schema", "type"), match.groups(), strict=True))
    return parts | {"hint": f"TRACE {text.strip().rstrip(';')};"}
