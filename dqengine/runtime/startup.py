"""Shortens the start of a process that is our own. Only the command line uses this."""

import contextlib
import importlib
import sys
import types


def import_libraries() -> None:
    """Leave out what two libraries import for features that we never use. It would add a tenth to a small job."""
    # Arrow parses the help of all its functions, and pydantic prepares to look for plug-ins of its own.
    _import("pyarrow.compute", without="pyarrow.vendored.docscrape", NumpyDocString=lambda _: {"Parameters": []})


def _import(name: str, without: str, **stand_ins: object) -> None:
    """If a later release cannot do with the stand-ins, this fails quietly, and the module is imported as usual."""
    if without not in sys.modules:
        sys.modules[without] = types.ModuleType(without)
        vars(sys.modules[without]).update(stand_ins)
        with contextlib.suppress(Exception):
            importlib.import_module(name)
        del sys.modules[without]
