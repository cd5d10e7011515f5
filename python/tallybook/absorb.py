"""Importing: what `Book.survey`, `Book.absorb` and `Book.refresh` return and report."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

from tallybook._convert import StrPath, load
from tallybook._display import Result
from tallybook._handle import Handle


@dataclass(frozen=True)
class Problem(Result):
    """A line or file that could not be used. It stopped nothing else."""

    kind: Literal["damaged", "unreadable"]
    path: Path
    line: int | None
    message: str


@dataclass(frozen=True)
class SessionCounts(Result):
    """How many logs stand in each way towards a collection. A host owns the `managed` ones."""

    new: int
    changed: int
    to_reread: int
    unchanged: int
    managed: int


@dataclass(frozen=True)
class StoreSurvey(Result):
    """One place where a store may be."""

    source: str
    path: Path
    found: bool
    readable: bool
    collection: str | None
    sessions: SessionCounts
    projects: int
    bytes: int


@dataclass(frozen=True)
class Survey(Result):
    """Every place where a store may be."""

    stores: tuple[StoreSurvey, ...]
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Added(Result):
    """Counts of new rows."""

    conversations: int
    messages: int
    tool_calls: int
    payloads: int
    usage: int


@dataclass(frozen=True)
class NotRebuilt(Result):
    """A conversation that a rebuild only appended to, since emptying it would lose something."""

    conversation: str
    reason: Literal["locked_in", "log_incomplete"]


@dataclass(frozen=True)
class AbsorbReport(Result):
    """What an import did, or in a dry run would do."""

    dry_run: bool
    added: Added
    sessions: SessionCounts
    collections: tuple[str, ...]
    rebuilt: int
    not_rebuilt: tuple[NotRebuilt, ...]
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Refresh(Result):
    """What bringing the ledger up to date found."""

    stores: tuple[Path, ...]
    looked_in: tuple[Path, ...]
    added: int
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Info:
    """What was found, before any of it is read."""

    message: str


@dataclass(frozen=True)
class Progress:
    """Bytes of logs read and to read. Work that reads no logs has a total of 0."""

    done: int
    total: int


Event = Info | Progress | AbsorbReport
Observer = Callable[[Event], object]
"""Hears each event on the calling thread. An exception that it raises stops the call."""

_EVENTS: dict[str, type[Event]] = {"info": Info, "progress": Progress, "summary": AbsorbReport}


def load_event(plain: Any) -> Event:
    return load(_EVENTS[plain.pop("type")], plain)


class AbsorbMethods(Handle):
    def survey(self) -> Survey:
        """Lists the stores on this machine, and what an import would do. Writes nothing."""
        return self._call("survey", Survey, locals())

    def absorb(
        self,
        source: str,
        path: StrPath | None = None,
        *,
        dry_run: bool = False,
        project: StrPath | None = None,
        since: date | str | None = None,
        session: str | None = None,
        rebuild: bool = False,
        collection: str | None = None,
        identity: str | None = None,
        progress: Observer | None = None,
    ) -> AbsorbReport:
        """Imports text, tool calls, images and usage. What the book already holds stays as it is.

        Ctrl-C stops it cleanly, and running it again finishes the job.

        Args:
            source: A source such as "claude", or "all" for every local store.
            path: A copied store or an export, instead of the source's usual place.
            dry_run: Plans the import and writes nothing.
            project: Only sessions that ran in or beneath this directory. An export is filed
                under it.
            since: Only sessions active since a date, or an age such as "2w".
            session: Only sessions whose id starts with this, and their subagents.
            rebuild: Empties each conversation and imports it again, where that loses nothing.
            collection: Where to import, instead of the store's own collection.
            identity: Whose store this is, instead of what its account says.
            progress: Hears each event, in place of the notebook's progress bar.
        """
        return self._call("absorb", AbsorbReport, locals())

    def refresh(self, *, progress: Observer | None = None) -> Refresh:
        """Brings the ledger up to date from every local store. Reads usage, and keeps no text."""
        return self._call("refresh", Refresh, locals())
