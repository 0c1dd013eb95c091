"""Splits Qlik load script into statements."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = r"(?<!:)//[^\n]*|/\*.*?(?:\*/|\Z)"  # lib:// is no comment
_TOKEN = re.compile(
    rf"""(?P<skip>{_COMMENT}|[^\S\n]+)
    |(?P<token>'[^']*(?:''[^']*)*'|"[^"]*(?:""[^"]*)*"|`[^`]*`|\[[^]]*(?:]][^]]*)*]|\$\([^()\n]*\)|[\w.%\#@]+|.)""",
    re.VERBOSE | re.DOTALL,
)
# These end at the end of their line, with or without a semicolon.
CONTROL = "IF ELSE ELSEIF END ENDIF FOR NEXT SUB ENDSUB DO LOOP SWITCH ENDSWITCH CASE DEFAULT CALL EXIT"


class Statement(NamedTuple):
    line: int
    tokens: list[str]  # without comments; quoted text is one token, quotes and all
    text: str = ""  # what a TRACE prints
    closed: bool = True

    @property
    def words(self) -> list[str]:
        return [token.upper() for token in self.tokens]


def unquoted(token: str) -> str:
    return token[1:-1].replace(2 * token[-1], token[-1]) if len(token) > 1 and token[0] in "'\"`[" else token


def statements(script: str) -> Iterator[Statement]:
    script, control = script.replace("\r\n", "\n").replace("\r", "\n"), CONTROL.split()
    at, line, first_line, tokens = 0, 1, 1, list[str]()
    while match := _TOKEN.match(script, at):
        token, end = match["token"], match.end()
        if token and not tokens:
            first_line = line
        if token and not tokens and token.upper() in ("TRACE", "REM") and script[end : end + 1] != ":":
            # Their text is not parsed: not even a quote hides the semicolon.
            stop = script.find(";", end)
            text, end = (script[end:], len(script)) if stop < 0 else (script[end:stop], stop + 1)
            yield Statement(line, [token], text, stop >= 0)
        elif token == ";" or (tokens and _ends_here(tokens, token, control)):
            if tokens:
                yield Statement(first_line, tokens)
            tokens = []
        elif token and token != "\n":
            tokens.append(token)
        line += script.count("\n", at, end)
        at = end
    if tokens:
        yield Statement(first_line, tokens)


def _ends_here(tokens: list[str], token: str | None, control: list[str]) -> bool:
    first = tokens[0].upper()
    if first in control and tokens[1:2] != [":"]:
        return token == "\n" or (token or "").upper() == "THEN" or (first == "ELSE" and token is None)
    return token == "\n" and len(tokens) == 1 and first.startswith("$(")  # an include
