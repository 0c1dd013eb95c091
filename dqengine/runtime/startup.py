"""Shortens the start of a process that is our own. Only the command line uses this.

Arrow would spend a tenth of a small job on its help texts, and on importing features that a check does not use.
"""

import contextlib
import importlib
import sys
from types import SimpleNamespace
from typing import Any


def import_libraries() -> None:
    no_help = SimpleNamespace(NumpyDocString=lambda text: {"Parameters": []})
    _import("pyarrow", without="cloudpickle", stand_in=None)  # it then takes Python's own pickle
    _import("pyarrow.compute", without="pyarrow.vendored.docscrape", stand_in=no_help)
    vars(importlib.import_module("numpy")).setdefault("ma", _BeforeMaskedArrays())


def _import(name: str, without: str, stand_in: Any) -> None:
    """If a later release cannot do with the stand-in, this fails quietly, and the module is imported as usual."""
    if without not in sys.modules:
        sys.modules[without] = stand_in
        with contextlib.suppress(Exception):
            importlib.import_module(name)
        del sys.modules[without]


class _BeforeMaskedArrays:
    """Stands for `numpy.ma` until that is imported. Arrow and numpy ask it if arrays are masked, and none is yet."""

    class MaskedArray:
        def __new__(cls, *arguments: Any, **options: Any) -> Any:
            return importlib.import_module("numpy.ma").MaskedArray(*arguments, **options)

    def is_masked(self, array: object) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("numpy.ma"), name)
