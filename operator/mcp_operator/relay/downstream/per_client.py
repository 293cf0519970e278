"""`sessions: PerClient`: a process for each agent's session, started by its first call."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.server_requests import PendingServerRequests, check_can_answer
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.upstream.session import UpstreamSession
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor


class PerClientSession(UpstreamSession):
    """Whatever its server says or asks is for one agent."""

    shared = False

    def __init__(
        self, server: UpstreamSupervisor, agent: ClientSession, server_requests: PendingServerRequests
    ) -> None:
        super().__init__(server.new_transport(agent.id), server.redact, Counter(), self._pass_on)
        self.agent = agent
        self.epoch = server.epoch
        self.used_at = time.monotonic()
        self.up = False
        self.settled = asyncio.Event()
        self._server_requests = server_requests

    def ask_outside_call(self, question: Json) -> None:
        check_can_answer(self.agent, question["method"])
        ticket = self._server_requests.issue(lambda answer: self.transport.send(answer | {"id": question["id"]}))
        if not self.agent.send(question | {"id": ticket}):
            self._server_requests.revoke(ticket)
            raise RpcError(frames.INTERNAL_ERROR, "The client has no stream open on which it could be asked.")

    def _pass_on(self, notification: Json) -> None:
        level = member(notification, "params").get("level")
        if notification["method"] != frames.LOG_MESSAGE or self.agent.wants_log(level):
            self.agent.send(notification)


class PerClientSessions:
    def __init__(self, server_requests: PendingServerRequests) -> None:
        self._server_requests = server_requests
        self._open: dict[UpstreamSupervisor, dict[ClientSession, tuple[PerClientSession, asyncio.Task[None]]]] = {}

    def of(self, server: UpstreamSupervisor, agent: ClientSession) -> PerClientSession | None:
        entry = self._open.get(server, {}).get(agent)
        return entry[0] if entry and entry[0].up and not entry[0].failure else None

    async def connect(self, server: UpstreamSupervisor, agent: ClientSession) -> UpstreamSession:
        """Raises RpcError or UpstreamError."""
        if not agent.id:
            raise RpcError(
                frames.INVALID_REQUEST,
                "This server has spec.sessions: PerClient, which needs a session. "
                f"Connect with `initialize`, at protocol version {frames.LEGACY_VERSIONS[-1]}.",
            )
        while (entry := self._open.get(server, {}).get(agent)) and entry[0].failure:
            await asyncio.wait([entry[1]])
        connection = entry[0] if entry else self._start(server, agent)
        connection.used_at = time.monotonic()
        await connection.settled.wait()
        if connection.failure:
            raise connection.failure
        return connection

    def sweep(self) -> None:
        """Ends the processes that are idle, and those of a server that has since been restarted or removed."""
        idle_since = time.monotonic() - limits.IDLE_SESSION_SECONDS
        for server, entries in self._open.items():
            for connection, task in entries.values():
                idle = connection.used_at < idle_since and not connection.busy
                if (idle or connection.epoch != server.epoch) and not task.cancelling():
                    task.cancel()

    def _start(self, server: UpstreamSupervisor, agent: ClientSession) -> PerClientSession:
        if agent.ended:
            raise RpcError(frames.INVALID_REQUEST, "The session has ended.")
        if len(self._open.get(server, ())) >= server.upstream.max_sessions:
            raise RpcError(
                frames.INTERNAL_ERROR,
                f"All {server.upstream.max_sessions} sessions of this server are in use. "
                "End one, or raise spec.maxSessions.",
            )
        connection = PerClientSession(server, agent, self._server_requests)
        task = server.runtime.tasks.start(self._run(server, connection))

        def end() -> None:
            connection.transport.end_session()
            if not (connection.failure or task.cancelling()):  # either way it is closing already
                task.cancel()

        agent.on_end.append(end)
        task.add_done_callback(partial(self._forget, server, connection, end))
        self._open.setdefault(server, {})[agent] = connection, task
        return connection

    async def _run(self, server: UpstreamSupervisor, connection: PerClientSession) -> None:
        agent = connection.agent
        try:
            await connection.establish(agent.capabilities, server.upstream.startup_timeout_ms / 1000)
            connection.up = True
            connection.settled.set()
            if server.catalog and server.catalog.fingerprint != connection.catalog.fingerprint:
                agent.send(frames.message(frames.TOOLS_CHANGED))
            await connection.watch(server.runtime, lambda _: None)
        except UpstreamError as failure:
            connection.on_disconnect(failure)
        finally:
            connection.shut()
            connection.settled.set()
            await connection.close()

    def _forget(
        self, server: UpstreamSupervisor, connection: PerClientSession, end: Callable[[], None], _: object
    ) -> None:
        with contextlib.suppress(ValueError):
            connection.agent.on_end.remove(end)
        connection.shut()
        connection.settled.set()
        del self._open[server][connection.agent]
        if not self._open[server]:
            del self._open[server]
