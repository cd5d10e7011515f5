from collections.abc import Sequence
from dataclasses import dataclass
from os import fspath
from typing import Literal

from tallybook import _native
from tallybook._convert import StrPath
from tallybook.guard._refusal import Refusal, verdict

TaskState = Literal["queued", "running", "needs_attention", "done", "failed", "cancelled"]


@dataclass(frozen=True, slots=True)
class Console:
    """A conversation with an agent, open on the folder `root`."""

    root: StrPath
    for_task: bool = False
    closed: bool = False
    turn_in_flight: bool = False


@dataclass(frozen=True, slots=True)
class Task:
    """A job in the host's background queue."""

    root: StrPath
    state: TaskState


@dataclass(frozen=True, slots=True)
class Activity:
    """What is going on in the host now."""

    consoles: Sequence[Console] = ()
    tasks: Sequence[Task] = ()


def forget_environment_refusal(id: str, workspace: StrPath, now: Activity) -> Refusal | None:
    """Refuses while a console or an unfinished task uses one of the environment's copies."""
    return verdict(_native.forget_environment_refusal(id, fspath(workspace), now))


def delete_copy_refusal(root: StrPath, now: Activity) -> Refusal | None:
    """Refuses while the copy is being written or has an unfinished task."""
    return verdict(_native.delete_copy_refusal(fspath(root), now))


def edit_file_refusal(root: StrPath, now: Activity) -> Refusal | None:
    """Refuses a person's edit in the project at `root` while an agent may be writing there."""
    return verdict(_native.edit_file_refusal(fspath(root), now))


def move_workspace_refusal(base: StrPath, now: Activity) -> Refusal | None:
    """Refuses while the workspace is being written or has an unfinished task."""
    return verdict(_native.move_workspace_refusal(fspath(base), now))
