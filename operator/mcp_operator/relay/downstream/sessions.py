"""Client sessions.

A legacy session's id encodes its client's capabilities and its caller, so any replica can adopt it for that caller,
and so can this one after a restart. A modern client has no session: each of its requests gets a ClientSession of its
own, with an empty id.
"""

import hashlib
import re
import secrets
import time
from collections.abc import Callable
from typing import Protocol

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.callers import Caller, principal_to_evict
from mcp_operator.relay.downstream.replies import Reply
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError
from mcp_operator.relay.upstream.handshake import ANY_AGENT

_LETTERS = {"s": "sampling", "e": "elicitation", "r": "roots"}
_OUR_ID = re.compile(r"[0-9a-f]{32}-([seru]*)(\.[0-9a-f]{24})?")
_LONGEST_ID = 128
_MAX_CAPABILITY_BYTES = 4096


class OpenCall(Protocol):
    """What a session needs of its calls."""

    reply: Reply

    def cancel(self) -> None: ...
    def on_response_closed(self) -> None: ...


class MessageFilter(Protocol):
    """Applies a caller's access to what passes between it and its own upstream session, outside any call."""

    def allows_message(self, caller: Caller, server: object, frame: Json) -> bool: ...
    def filter_answer(self, caller: Caller, server: object, answer: Json) -> Json: ...


class ClientSession:
    """What the relay knows of one client: its caller, capabilities, open calls and subscriptions."""

    __slots__ = (
        "active_at",
        "caller",
        "calls",
        "capabilities",
        "ended",
        "id",
        "level",
        "listed",
        "modern",
        "on_end",
        "route",
        "stream",
        "tunnel",
        "uris",
        "version",
    )

    def __init__(
        self, caller: Caller, session_id: str, capabilities: Json, modern: bool = False, level: object = None
    ) -> None:
        self.caller = caller
        self.id = session_id
        self.capabilities = capabilities
        self.modern = modern
        self.version = frames.MODERN_VERSION if modern else ""  # empty in an adopted session
        self.level = level if level in frames.LOG_LEVELS else None
        self.calls: dict[object, OpenCall] = {}
        self.route: MessageFilter | None = None  # of a legacy session
        self.stream: Reply | None = None
        self.tunnel: ClientSession | None = None  # of a modern request: the session of the tunnel that it came on
        self.uris: dict[str, Callable[[], None]] = {}  # its subscriptions, each with the way to end it
        self.on_end: list[Callable[[], None]] = []
        self.listed: int | None = None  # the route's version when it last listed the tools
        self.active_at = 0.0
        self.ended = False  # a request that was waiting then must not open anything more

    def initialize(self, version: str, capabilities: Json) -> None:
        """Keeps all capabilities, extensions too. The session's id holds only the main ones."""
        self.version = version
        if len(frames.encode(capabilities)) <= _MAX_CAPABILITY_BYTES:
            self.capabilities = capabilities

    def wants_log(self, level: object) -> bool:
        if self.level is None or level not in frames.LOG_LEVELS:
            return not self.modern
        return frames.LOG_LEVELS.index(level) >= frames.LOG_LEVELS.index(self.level)

    def filter_answer(self, server: object, answer: Json) -> Json:
        return self.route.filter_answer(self.caller, server, answer) if self.route else answer

    def send(self, server: object, frame: Json) -> bool:
        """Sends a server's message that belongs to no call: on the client's stream, or else on a call's response."""
        if self.route and not self.route.allows_message(self.caller, server, frame):
            return False
        if self.stream and self.stream.send(frame):
            return True
        return any(call.reply.send(frame) for call in self.calls.values())

    def unsubscribe_all(self) -> None:
        while self.uris:
            self.uris.popitem()[1]()

    def end(self) -> None:
        self.ended = True
        for call in list(self.calls.values()):
            call.cancel()
        if self.stream:
            self.stream.finish(None)
        self.unsubscribe_all()
        while self.on_end:
            self.on_end.pop()()


def new_session_id(caller: Caller, capabilities: Json) -> str:
    letters = "".join(letter for letter, name in _LETTERS.items() if name in capabilities)
    stem = f"{secrets.token_hex(16)}-{letters}{'u' if 'url' in frames.member(capabilities, 'elicitation') else ''}"
    return f"{stem}.{_owner_digest(caller, stem)}"


def _owner_digest(caller: Caller, stem: str) -> str:
    """It needs no key: a caller that computes its own gets an id that is nobody else's."""
    return hashlib.sha256(frames.encode((caller.name, stem))).hexdigest()[:24]


def is_foreign(caller: Caller, session_id: str) -> bool:
    """Whether the id was not made for this caller. Earlier releases' ids name none, and were the shared token's."""
    if not (ours := _OUR_ID.fullmatch(session_id)) or not ours[2]:
        return caller.principal.restricted
    return ours[2][1:] != _owner_digest(caller, session_id[: ours.start(2)])


def _capabilities(session_id: str) -> Json:
    if not (ours := _OUR_ID.fullmatch(session_id)):
        return ANY_AGENT
    capabilities: Json = {name: {} for letter, name in _LETTERS.items() if letter in ours[1]}
    return capabilities | ({"elicitation": ANY_AGENT["elicitation"]} if "u" in ours[1] else {})


class SessionStore:
    """Legacy sessions, by route, caller and id. An idle one can be forgotten, as its id is adopted again."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[object, Caller, str], ClientSession] = {}
        self._ended: dict[tuple[object, Caller, str], None] = {}

    def __len__(self) -> int:
        return len(self._sessions)

    def create(self, route: MessageFilter, caller: Caller, capabilities: Json) -> ClientSession:
        """For an `initialize`. Raises RpcError at the limit."""
        client = self.find(route, caller, new_session_id(caller, capabilities))
        assert client
        client.listed = None
        return client

    def find(
        self, route: MessageFilter, caller: Caller, session_id: str, owner_checked: bool = False
    ) -> ClientSession | None:
        """None if it has ended or is another caller's. Raises RpcError at the limit.

        `owner_checked` is for a bridge, whose gateway has checked the owner.
        """
        key = (route, caller, session_id)
        client = self._sessions.get(key)
        if client is None:
            if key in self._ended or len(session_id) > _LONGEST_ID or not session_id.isascii():
                return None
            if not owner_checked and is_foreign(caller, session_id):
                return None
            if len(self._sessions) >= limits.SESSIONS:
                self._make_room(caller)
            client = self._sessions[key] = ClientSession(caller, session_id, _capabilities(session_id))
            client.listed = -1  # it may have listed the tools on another replica
            client.route = route
        client.caller = caller  # a new token may have other claims
        client.active_at = time.monotonic()
        return client

    def end(self, route: object, client: ClientSession) -> None:
        self._sessions.pop((route, client.caller, client.id)).end()
        self._ended[route, client.caller, client.id] = None
        if len(self._ended) > limits.SESSIONS:
            del self._ended[next(iter(self._ended))]

    def end_cut_off(self) -> None:
        for key, client in list(self._sessions.items()):
            if client.caller.is_cut_off:
                self._sessions.pop(key).end()

    def forget_idle(self) -> None:
        before = time.monotonic() - limits.IDLE_SESSION_SECONDS
        for key, client in list(self._sessions.items()):
            if client.active_at < before and not (client.calls or client.stream or client.on_end):
                self._sessions.pop(key).end()

    def _make_room(self, caller: Caller) -> None:
        """Forgets an idle session, or else ends one of whoever has far more than this caller."""
        for key, client in self._sessions.items():
            if not (client.calls or client.stream or client.on_end or client.uris):
                del self._sessions[key]
                return
        largest = principal_to_evict((owner.principal for _, owner, _ in self._sessions), caller.principal)
        if largest is not caller.principal:
            self._sessions.pop(next(key for key in self._sessions if key[1].principal is largest)).end()
            return
        raise RpcError(
            frames.INTERNAL_ERROR, f"The gateway has reached its limit of {limits.SESSIONS} active sessions."
        )
