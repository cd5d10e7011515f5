"""What every family of `Book` methods stands on."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from tallybook import _native
from tallybook._convert import load
from tallybook._display import NotebookBar

T = TypeVar("T")


class Handle:
    _native: _native.Book

    def _call(self, operation: str, result: type[T], arguments: Mapping[str, Any]) -> T:
        """Runs an operation of the core. `arguments` is usually a method's `locals()`."""
        from tallybook.absorb import load_event

        options = {name: arguments[name] for name in arguments if name not in ("self", "progress")}
        progress, bar = arguments.get("progress"), NotebookBar()
        hear = bar if progress is None else lambda event: progress(load_event(event))
        try:
            return load(result, json.loads(self._native.call(operation, options, hear)))
        finally:
            bar.clear()
