"""The errors that users are meant to see. Each says where, what and how to fix it."""

import difflib
from collections.abc import Iterable
from typing import ClassVar


class DQError(Exception):
    exit_status: ClassVar[int]


class GateError(DQError):
    """The data did not pass."""

    exit_status = 1


class RulesetError(DQError):
    """The ruleset or the command is wrong. `problems` lists all that was found."""

    exit_status = 2

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class FileError(DQError):
    """A source could not be read, or an output could not be written."""

    exit_status = 3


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
