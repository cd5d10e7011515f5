"""Copying a book while it is in use."""

from dataclasses import dataclass
from pathlib import Path

from tallybook._convert import StrPath
from tallybook._display import Result
from tallybook._handle import Handle
from tallybook.absorb import Problem


@dataclass(frozen=True)
class Backup(Result):
    """What a backup holds. `problems` are the payloads that could not be read."""

    path: Path
    payloads: int
    bytes: int
    problems: tuple[Problem, ...]


class BackupMethods(Handle):
    """The method of a book that copies it."""

    def backup(self, path: StrPath) -> Backup:
        """Writes a private copy of the book as it is at one moment. Nothing is ever replaced.

        Args:
            path: The new book, in a folder that exists. Its payloads go to `<path>.payloads`.
        """
        return self._call("backup", Backup, locals())
