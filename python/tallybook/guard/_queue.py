from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tallybook import _native
from tallybook._convert import StrPath

T = TypeVar("T")


class WriteQueue:
    """Runs tasks with one key one at a time, in arrival order. Threads may share it.

    Every wait releases the GIL and heeds Ctrl-C. It raises `WaitTimeoutError` after `timeout`
    seconds, and `ConflictError` if this thread already holds the key.
    """

    def __init__(self) -> None:
        self._queue = _native.WriteQueue()

    @contextmanager
    def turn(self, key: str, *, timeout: float | None = None) -> Iterator[None]:
        """Holds `key` for the length of a `with` block."""
        turn = self._queue.acquire(key, timeout)
        try:
            yield
        finally:
            turn.release()

    def run(self, key: str, task: Callable[[], T], *, timeout: float | None = None) -> T:
        """Calls `task` in its turn. What it returns or raises passes through."""
        with self.turn(key, timeout=timeout):
            return task()

    def write_file(
        self, path: StrPath, content: str | bytes, *, timeout: float | None = None
    ) -> None:
        """Replaces a file atomically in its turn, making missing folders. Text becomes UTF-8."""
        self._queue.write_file(
            path, content.encode() if isinstance(content, str) else content, timeout
        )

    def edit_file(
        self,
        path: StrPath,
        anchor: str,
        replacement: str,
        *,
        replace_all: bool = False,
        timeout: float | None = None,
    ) -> int:
        """Replaces `anchor` in what the file holds when its turn comes, and counts the changes.

        Raises `ConflictError` if the anchor is gone or, without `replace_all`, is ambiguous.
        """
        return self._queue.edit_file(path, anchor, replacement, replace_all, timeout)

    def active_keys(self) -> int:
        """Counts the keys that are held."""
        return self._queue.active_keys()

    def waiting(self, key: str) -> int:
        """Counts the threads that are waiting for `key`."""
        return self._queue.waiting(key)


def file_key(path: StrPath) -> str:
    """Returns the key that the file methods take, the same for every spelling of one file."""
    return _native.file_key(path)
