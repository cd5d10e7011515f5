"""Who may use a host: callers, tokens and the presence gate.

A method's `caller` comes from `Book.admit`. The default is the account that owns the book.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from tallybook._convert import listed
from tallybook._display import Result
from tallybook._handle import Handle

CallerKind = Literal["local", "device", "agent"]
Presence = Literal["confirmed", "declined", "busy", "throttled"]
Gate = Callable[[str], Presence]
"""Puts a question to the person at this machine. Other calls on the same `Book` wait for it.

Without a gate, a step that needs one is refused unless its caller is a device.
"""


@dataclass(frozen=True)
class Caller(Result):
    """Who is asking. `id` names its token, and is no secret."""

    id: str
    kind: CallerKind
    remote: bool
    conversation: str | None


@dataclass(frozen=True)
class Access(Result):
    """The decision on a request. It is true only if access is granted."""

    access: Literal["granted", "unauthenticated", "forbidden"]
    caller: Caller | None
    retired: str | None
    """The token that this first use of its replacement has just retired."""
    reason: str | None

    def __bool__(self) -> bool:
        return self.access == "granted"


@dataclass(frozen=True)
class TokenInfo(Result):
    """A live token, with neither its text nor its hash."""

    id: str
    kind: CallerKind
    label: str | None
    conversation: str | None
    device: str | None
    address: str | None
    last_used_at: datetime | None
    elsewhere_at: datetime | None
    created: datetime | None
    expires_at: datetime | None
    minted_by: str | None
    replaces: str | None
    descendants: tuple[str, ...]
    current: bool


@dataclass(frozen=True)
class Minted(Result):
    """A new token. `token` is the only copy, and is never printed."""

    token: str = field(repr=False)
    id: str
    label: str | None
    expires_at: datetime | None


@dataclass(frozen=True)
class RemoteToken(Result):
    """A device's token, and the hash for a host on another machine to adopt."""

    token: str = field(repr=False)
    hash: str


@dataclass(frozen=True)
class Revoked(Result):
    """The ids of the tokens that ended."""

    revoked: tuple[str, ...]


@dataclass(frozen=True)
class Rotation(Result):
    """A device's replacement `token`, or how many devices the account `signed_out`."""

    token: str | None = field(repr=False)
    expires_at: datetime | None
    signed_out: int | None
    replaced: int


class AccessMethods(Handle):
    def admit(
        self,
        peer: str,
        *,
        token: str | None = None,
        origin: str | None = None,
        host: str | None = None,
        user_agent: str | None = None,
        route: str = "",
        agent_routes: Sequence[str] = (),
    ) -> Access:
        """Decides on a request, and notes where its token was seen.

        Args:
            peer: The IP address that it came from, or "socket" for the book's Unix socket.
            token: What it presented.
            origin: Its `Origin` header.
            host: Its `Host` header.
            user_agent: Its `User-Agent` header.
            route: The route that it matched, spelt as in `agent_routes`.
            agent_routes: The only routes that an agent's token reaches.
        """
        return self._call(
            "admit", Access, locals(), peer=peer if peer == "socket" else {"address": peer}
        )

    def is_live(self, caller: Caller) -> bool:
        """Whether the token that `caller` was admitted with still stands."""
        return self._call("is_live", bool, locals())

    def tokens(self, *, caller: Caller | None = None) -> tuple[TokenInfo, ...]:
        """Every live token, oldest first, after the row that stands for this machine."""
        return self._call("tokens", tuple[TokenInfo, ...], locals())

    def mint_token(
        self, label: str | None = None, *, caller: Caller | None = None, gate: Gate | None = None
    ) -> Minted:
        """Makes a token for a new device. It lapses unless it is used within 15 minutes."""
        return self._call("mint_token", Minted, locals())

    def mint_agent_token(self, conversation: str, *, caller: Caller | None = None) -> Minted:
        """Makes the token to start a conversation's agent with, and revokes the one it had."""
        return self._call("mint_agent_token", Minted, locals())

    def mint_remote_token(
        self, *, caller: Caller | None = None, gate: Gate | None = None
    ) -> RemoteToken:
        """Makes a device's token for a host on another machine. This book keeps nothing of it."""
        return self._call("mint_remote_token", RemoteToken, locals())

    def adopt_tokens(self, hashes: str | Sequence[str]) -> int:
        """Accepts devices' tokens by their SHA-256, and says how many were new.

        This asks no gate: pass the host's own settings, never what a request sent.
        """
        return self._call("adopt_tokens", int, {"hashes": " ".join(listed(hashes))})

    def revoke_token(
        self,
        id: str,
        *,
        also: Sequence[str] = (),
        caller: Caller | None = None,
        gate: Gate | None = None,
    ) -> Revoked:
        """Revokes a token, and those of its descendants that are in `also`."""
        return self._call("revoke_token", Revoked, locals())

    def rotate_token(self, *, caller: Caller | None = None, gate: Gate | None = None) -> Rotation:
        """Gives a device a replacement token. For the account itself, signs every device out."""
        return self._call("rotate_token", Rotation, locals())

    def clear_socket(self) -> Path:
        """Returns `<book>.sock`, ready to bind. Removes only a socket that a crashed host left."""
        return self._call("clear_socket", Path, locals())
