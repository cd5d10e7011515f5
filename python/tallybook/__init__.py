"""Imports coding agents' logs into one SQLite file and keeps an exact cost ledger."""

from tallybook.errors import (
    CancelledError,
    ConflictError,
    DatabaseError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidDataError,
    NotFoundError,
    RefusedError,
    UnsupportedBookError,
    WaitTimeoutError,
)

__all__ = [
    "Book",
    "CancelledError",
    "ConflictError",
    "CostReport",
    "DatabaseError",
    "Error",
    "FileError",
    "InvalidArgumentError",
    "InvalidDataError",
    "NotFoundError",
    "RefusedError",
    "UnsupportedBookError",
    "WaitTimeoutError",
    "__version__",
    "guard",
    "open",
]

# The module that each name comes from. They load on first use, which keeps this import quick.
_LAZY = {
    "__version__": "_native",
    "Book": "book",
    "CostReport": "report",
    "guard": "guard",
    "open": "book",
}

# Importing `typing` for its flag would cost more than the rest of this file.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tallybook import guard
    from tallybook._native import __version__
    from tallybook.book import Book, open
    from tallybook.report import CostReport
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _LAZY:
            raise AttributeError(f"module 'tallybook' has no attribute {name!r}")
        module = import_module(f"tallybook.{_LAZY[name]}")
        globals()[name] = module if name == _LAZY[name] else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
