"""The errors that users are meant to see. Each says where, what and how to fix it."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from dqengine.engine.result import Result


# Qlik's ScriptError codes.
GENERAL, SYNTAX, FILE_MISSING, TABLE_MISSING, FIELD_MISSING, WRONG_FORMAT = 1, 2, 8, 10, 11, 12


class DQError(Exception):
    """`problems` lists all that was found, a line each."""

    exit_status: ClassVar[int]

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.result: Result | None = None  # of the run that it stopped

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

    def __init__(self, *problems: str, code: int = GENERAL, path: Path | None = None) -> None:
        super().__init__(*problems)
        self.path, self._code = path, code

    def code(self, problem: str) -> int:
        return self._code


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, and what was probably meant."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f'unknown {what} "{name}"; did you mean "{by_folded[nearest[0]]}"?'
    choices = list(by_folded.values())
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return f'unknown {what} "{name}"' + (f"; choose from: {listed}" if choices else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
