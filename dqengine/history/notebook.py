"""What later runs need to know, and Qlik and the reports must not show. These models are the format of its file."""

import json
from pathlib import Path
from typing import Annotated, Self

from dqengine.engine.result import Model, Result
from dqengine.errors import FileError
from dqengine.io import files
from dqengine.runtime.models import BeforeValidator, PlainSerializer, ValidationError

NAME, VERSION = ".dqengine-notebook.json", 1

# In hexadecimal a figure is exact, and is not read at a glance.
Figure = Annotated[
    float, BeforeValidator(lambda v: float.fromhex(v) if isinstance(v, str) else v), PlainSerializer(float.hex)
]


class Page(Model):
    """The notes on one table."""

    columns: list[str] = []  # that the ruleset has named, and the table has had
    accepted: str | None = None  # the run that `dqengine accept` made the new normal
    # By gate, run and group, the figures of groups and of sensitive columns. Each has its group's label before it.
    figures: dict[str, dict[str, dict[str, tuple[str | None, Figure]]]] = {}


class Notebook(Model):
    version: int = VERSION
    tables: dict[str, Page] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            return cls()
        try:
            with files.explained(path, "read it"):
                stored = json.loads(path.read_bytes())
            if stored["version"] > VERSION:
                raise FileError(f"{path}: is from a later dqengine; upgrade, or use another output folder")
            return cls.model_validate(stored)
        except (ValidationError, ValueError, KeyError, TypeError, RecursionError):
            raise FileError(f"{path}: is damaged; restore it, or move it away to start anew") from None

    def page(self, table: str) -> Page:
        return self.tables.get(table) or Page()

    def extended(self, result: Result) -> Self:
        """A copy that also has this run."""
        later = self.model_copy(deep=True)
        for name, columns in result._columns.items():
            page = later.tables.setdefault(name, Page())
            page.columns = list(dict.fromkeys([*page.columns, *columns]))
            for gate, found in result.tables[name].gates.items() if name in result.tables else ():
                if kept := found._remembered:
                    earlier = {run: known for run, known in page.figures.get(gate, {}).items() if run in kept.runs_used}
                    tonight = {group.identity: (group.label, float(value)) for group, value in kept.figures.items()}
                    page.figures[gate] = earlier | {result.run_id: tonight}
        return later
