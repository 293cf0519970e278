"""Agents, as the gateway knows them.

A legacy session's id says what its agent can do, so any replica can adopt it, and so can this one after a restart.
A modern agent has no session: it is a stranger with each request.
"""

import re
import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.replies import Reply
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError
from mcp_operator.relay.upstream.handshake import ANY_AGENT

if TYPE_CHECKING:
    from mcp_operator.relay.downstream.call import Call

_LETTERS = {"s": "sampling", "e": "elicitation", "r": "roots"}
_OUR_ID = re.compile(r"[0-9a-f]{32}-([seru]*)")
_LONGEST_ID = 128


class ClientSession:
    __slots__ = (
        "active_at",
        "calls",
        "capabilities",
        "ended",
        "id",
        "level",
        "listed",
        "modern",
        "on_end",
        "stream",
        "uris",
    )

    def __init__(self, session_id: str, capabilities: Json, modern: bool = False, level: object = None) -> None:
        self.id = session_id
        self.capabilities = capabilities
        self.modern = modern
        self.level = level if level in frames.LOG_LEVELS else None
        self.calls: dict[object, Call] = {}
        self.stream: Reply | None = None
        self.uris: dict[str, Callable[[], None]] = {}  # its subscriptions, each with the way to end it
        self.on_end: list[Callable[[], None]] = []
        self.listed: int | None = None  # the route's version when it last listed the tools
        self.active_at = 0.0
        self.ended = False  # a request that was waiting at the time must take hold of nothing more

    def wants_log(self, level: object) -> bool:
        if self.level is None or level not in frames.LOG_LEVELS:
            return not self.modern
        return frames.LOG_LEVELS.index(level) >= frames.LOG_LEVELS.index(self.level)

    def send(self, frame: Json) -> bool:
        """For what belongs to no call. It still takes a call's response if the agent has no stream open."""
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


def new_session_id(capabilities: Json) -> str:
    letters = "".join(letter for letter, name in _LETTERS.items() if name in capabilities)
    return f"{secrets.token_hex(16)}-{letters}{'u' if 'url' in frames.member(capabilities, 'elicitation') else ''}"


def _capabilities(session_id: str) -> Json:
    if not (ours := _OUR_ID.fullmatch(session_id)):
        return ANY_AGENT
    capabilities: Json = {name: {} for letter, name in _LETTERS.items() if letter in ours[1]}
    return capabilities | ({"elicitation": ANY_AGENT["elicitation"]} if "u" in ours[1] else {})


class SessionStore:
    """Forgetting an idle session costs its agent nothing, as its id is adopted again."""

    def __init__(self) -> None:
        self._agents: dict[tuple[object, str], ClientSession] = {}
        self._ended: dict[tuple[object, str], None] = {}

    def __len__(self) -> int:
        return len(self._agents)

    def find(self, route: object, session_id: str) -> ClientSession | None:
        """None if the agent ended it. Raises RpcError at the limit."""
        key = (route, session_id)
        agent = self._agents.get(key)
        if agent is None:
            if key in self._ended or len(session_id) > _LONGEST_ID or not session_id.isascii():
                return None
            if len(self._agents) >= limits.SESSIONS:
                self._make_room()
            agent = self._agents[key] = ClientSession(session_id, _capabilities(session_id))
            agent.listed = -1  # whatever it knows, it learnt elsewhere
        agent.active_at = time.monotonic()
        return agent

    def end(self, route: object, agent: ClientSession) -> None:
        self._agents.pop((route, agent.id)).end()
        self._ended[route, agent.id] = None
        if len(self._ended) > limits.SESSIONS:
            del self._ended[next(iter(self._ended))]

    def forget_idle(self) -> None:
        before = time.monotonic() - limits.IDLE_SESSION_SECONDS
        for key, agent in list(self._agents.items()):
            if agent.active_at < before and not (agent.calls or agent.stream or agent.on_end):
                self._agents.pop(key).end()

    def _make_room(self) -> None:
        for key, agent in self._agents.items():
            if not (agent.calls or agent.stream or agent.on_end or agent.uris):
                del self._agents[key]
                return
        raise RpcError(
            frames.INTERNAL_ERROR, f"The gateway has reached its limit of {limits.SESSIONS} active sessions."
        )
