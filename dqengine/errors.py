"""The errors that users are meant to see. Each says where, what and how to fix it."""

from collections.abc import Iterable
from typing import Any, ClassVar

from dqengine.redaction import redacted

# Qlik's ScriptError codes.
GENERAL, SYNTAX, FILE_MISSING, TABLE_MISSING, FIELD_MISSING, WRONG_FORMAT = 1, 2, 8, 10, 11, 12


class Quoting(str):
    """A message that quotes cells of the data, together with a wording that does not.

    The console, the report and result.json show the cells. Alerts, logs, JUnit and verdict.qvs go to people who may not
    see the data, so they get the `discreet` wording. Adding text with + keeps both wordings; an f-string does not.
    """

    discreet: str

    def __new__(cls, text: str, discreet: str = "") -> "Quoting":
        message = super().__new__(cls, text)
        message.discreet = discreet
        return message

    def __add__(self, later: str) -> "Quoting":
        return Quoting(str.__add__(self, later), self.discreet + without_cells(later))

    def __radd__(self, earlier: str) -> "Quoting":
        return Quoting(str.__add__(earlier, self), without_cells(earlier) + self.discreet)


def without_cells(message: str) -> str:
    return message.discreet if isinstance(message, Quoting) else message


def _without_secrets(message: str) -> str:
    return Quoting(redacted(message), redacted(message.discreet)) if isinstance(message, Quoting) else redacted(message)


class DQError(Exception):
    """`problems` lists all that was found, a line each."""

    exit_status: ClassVar[int]

    def __init__(self, *problems: str) -> None:
        super().__init__(*map(_without_secrets, problems))
        self.result: Any = None  # the Result of the run that it stopped, if it stopped one

    @property
    def problems(self) -> tuple[str, ...]:
        return self.args

    def __str__(self) -> str:
        return "\n".join(self.problems)

    def code(self, problem: str) -> int:
        return GENERAL


class GateError(DQError):
    """The data did not pass."""

    exit_status = 1


class RulesetError(DQError):
    """The ruleset or the command is wrong."""

    exit_status = 2

    def code(self, problem: str) -> int:
        named = {'unknown column "': FIELD_MISSING, 'unknown table "': TABLE_MISSING}  # as `unknown` words them
        return next((code for words, code in named.items() if words in problem), SYNTAX)


class FileError(DQError):
    """A source could not be read, or an output could not be written."""

    exit_status = 3

    def __init__(self, *problems: str, code: int = GENERAL, path: object = None) -> None:
        super().__init__(*problems)
        self.path, self._code = path, code

    def code(self, problem: str) -> int:
        return self._code


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, and what was probably meant."""
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f'unknown {what} "{name}"; did you mean "{by_folded[nearest[0]]}"?'
    choices = list(by_folded.values())
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return f'unknown {what} "{name}"' + (f"; choose from: {listed}" if choices else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
