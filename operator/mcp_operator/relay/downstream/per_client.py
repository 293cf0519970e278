"""Clients' own upstream sessions: a process or an HTTP session for each client, opened by its first call.

A client that has no session itself shares one with the other requests of its caller. For a consumer of a share, that
one ends with the tunnel, because closing it is how the consumer's gateway ends a session.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Hashable

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.callers import principal_to_evict
from mcp_operator.relay.downstream.server_requests import PendingServerRequests
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.upstream.catalog import Catalog
from mcp_operator.relay.upstream.session import UpstreamSession
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor


def needs_own_session(server: UpstreamSupervisor, client: ClientSession) -> bool:
    if server.per_client:
        return True
    if server.upstream.sessions or not server.is_http or not server.speaks_modern:
        return False
    # The modern era has no sessions, but the server may keep them in the legacy era, or list more for an extension.
    return _has_extensions(client) or (not client.modern and server.keeps_legacy_sessions is not False)


def _has_extensions(client: ClientSession) -> bool:
    return bool(member(client.capabilities, "extensions"))


def _owner(client: ClientSession) -> Hashable:
    return client if client.id else (client.caller, client.tunnel, client.modern, frames.encode(client.capabilities))


class PerClientSession(UpstreamSession):
    """An upstream session whose messages are all for one client, or for one caller."""

    def __init__(
        self,
        server: UpstreamSupervisor,
        server_name: str,
        client: ClientSession,
        server_requests: PendingServerRequests,
        uris: Counter[str],
    ) -> None:
        transport = server.client_transport(client.id, client.caller.agent, client.caller.name)
        super().__init__(transport, server.redact, uris, self._pass_on)
        self.server = server
        self.server_name = server_name
        self.client = client  # for a caller's session, its first request
        self.owner = _owner(client)
        self.capabilities = client.capabilities
        self.shared = not client.id
        self.epoch = server.epoch
        self.used_at = time.monotonic()
        self.up = False
        self.settled = asyncio.Event()
        self.refreshed = asyncio.Event()
        self._server_requests = server_requests
        self._reported: Catalog | None = None

    @property
    def in_use(self) -> bool:
        """An open stream keeps an HTTP session, but not a process, which costs far more."""
        return self.busy or (self.server.is_http and bool(self.client.stream or self.uris))

    @property
    def is_granted(self) -> bool:
        caller = self.client.caller
        return not caller.is_cut_off and caller.principal.on(self.server_name).grants_anything

    async def run(self) -> None:
        """Opens the session and keeps it current, until it fails or is cancelled."""
        try:
            await self._open()
            while True:
                try:
                    await self.watch(self.server.runtime, self._listed, lambda: self.server.upstream.watch_tools)
                except UpstreamError:
                    # The supervisor reports an outage. The session, and what the client keeps in it, may outlast it.
                    if self.failure or not self.server.is_http:
                        raise
                    self.end_refresh()
        except UpstreamError as failure:
            self.on_disconnect(failure)
        finally:
            self.settled.set()

    async def _open(self) -> None:
        server = self.server
        await server.settled.wait()
        offer = server.offer_for(self.capabilities, self.client.version)
        # A call need not wait for the tools, unless they have to be compared with the approved ones first.
        assumed = server.catalog if server.is_http and server.upstream.tools.approved is None else None
        await self.establish(offer, server.upstream.startup_timeout_ms / 1000, assumed)
        if server.is_http and not self.client.modern and self.epoch == server.epoch:
            server.keeps_legacy_sessions = not self.modern and self.transport.keeps_sessions
            server.legacy_description = None if self.modern else self.description
        self.up = True
        self.settled.set()
        if not assumed:
            self._listed(None)
            self.end_refresh()
            if self.catalog is not server.catalog:
                self._pass_on(frames.message(frames.TOOLS_CHANGED))

    def _listed(self, failure: UpstreamError | None) -> None:
        if failure or self.catalog is self._reported or self.epoch != self.server.epoch:
            return
        if self.server.catalog and self.server.catalog.fingerprint == self.catalog.fingerprint:
            self.catalog = self.server.catalog  # one copy for all sessions
        self.server.on_client_listed(self._reported, self.catalog)
        self._reported = self.catalog

    def needs_routine_probe(self) -> bool:
        return self.server.upstream.watch_tools or not self.server.is_http

    def ask_outside_call(self, request: Json) -> None:
        client = self.client

        def on_answer(answer: Json) -> None:
            self.transport.send(client.filter_answer(self.server, answer) | {"id": request["id"]})

        ticket = self._server_requests.issue(on_answer, client.caller)
        if not (client.id and client.send(self.server, request | {"id": ticket})):
            self._server_requests.revoke(ticket)
            raise RpcError(frames.INTERNAL_ERROR, "The client has no stream open on which it could be asked.")

    def _pass_on(self, notification: Json) -> None:
        method, client = notification["method"], self.client
        if not client.id:
            self.server.broadcast(notification, lambda listener: _owner(listener) == self.owner)
        elif method == frames.LOG_MESSAGE:
            if client.wants_log(member(notification, "params").get("level")):
                client.send(self.server, notification)
        elif method != frames.TOOLS_CHANGED or client.stream or client.listed is not None:
            client.send(self.server, notification)


class PerClientSessions:
    """The clients' own sessions of one gateway."""

    def __init__(self, server_requests: PendingServerRequests) -> None:
        self._server_requests = server_requests
        self._by_owner: dict[UpstreamSupervisor, dict[Hashable, PerClientSession]] = {}
        self._tasks: dict[PerClientSession, asyncio.Task[None]] = {}

    def of(self, server: UpstreamSupervisor, client: ClientSession) -> PerClientSession | None:
        """The client's session, if it is open."""
        session = self._find(server, client)
        return session if session and session.up and not session.failure else None

    def for_call(self, server: UpstreamSupervisor, client: ClientSession) -> PerClientSession | None:
        """Like `of`, and counts as a use of it."""
        if session := self.of(server, client):
            session.used_at = time.monotonic()
        return session

    async def connect(self, server: UpstreamSupervisor, name: str, client: ClientSession) -> UpstreamSession | None:
        """None if the client is to use the shared session. Raises RpcError or UpstreamError."""
        while (session := self._find(server, client)) and session.failure:
            await asyncio.wait([self._tasks[session]])
        if not session and not needs_own_session(server, client):
            return None
        session = session or self._start(server, name, client, Counter())
        session.used_at = time.monotonic()
        await session.settled.wait()
        if session.failure:
            raise session.failure
        if session.busy or needs_own_session(server, client):
            return session
        self._end(session)  # its handshake showed that the server keeps no sessions
        return None

    def open_for_listing(self, server: UpstreamSupervisor, name: str, client: ClientSession) -> asyncio.Event | None:
        """Opens the client's session early if its tools may differ from the shared list. Returns what to wait for."""
        session = self._find(server, client)
        may_differ = _has_extensions(client) or (server.is_http and server.lists_differ)
        if not session and may_differ and server.connection and needs_own_session(server, client):
            with contextlib.suppress(RpcError, UpstreamError):  # the shared list is served, and a call says why
                session = self._start(server, name, client, Counter())
        return session.refreshed if session and not session.failure else None

    def sweep(self) -> None:
        """Ends idle sessions, those whose caller has lost the server, and those of a restarted or removed server."""
        idle_since = time.monotonic() - limits.IDLE_SESSION_SECONDS
        for server, sessions in list(self._by_owner.items()):
            for session in list(sessions.values()):
                if not session.is_granted:
                    session.transport.end_session()
                    self._end(session)
                elif session.epoch != server.epoch:
                    self._end(session)
                    if server.is_http and session.uris and not server.stopped:  # subscriptions go on in a new one
                        with contextlib.suppress(RpcError, UpstreamError):
                            self._start(server, session.server_name, session.client, session.uris)
                elif session.used_at < idle_since and not session.in_use:
                    self._end(session)

    def move_subscriptions(self, old: UpstreamSupervisor, new: UpstreamSupervisor) -> None:
        """Opens a session with a server's next version for each client that has subscriptions."""
        for session in list(self._by_owner.get(old, {}).values()):
            if session.uris:
                with contextlib.suppress(RpcError, UpstreamError):
                    self._start(new, session.server_name, session.client, session.uris)

    def _find(self, server: UpstreamSupervisor, client: ClientSession) -> PerClientSession | None:
        sessions = self._by_owner.get(server)
        return sessions.get(_owner(client)) if sessions else None

    def _start(
        self, server: UpstreamSupervisor, name: str, client: ClientSession, uris: Counter[str]
    ) -> PerClientSession:
        lifetime = client.tunnel or client
        if lifetime.ended:
            raise RpcError(frames.INVALID_REQUEST, "The session has ended.")
        if server.is_http:
            self._make_room(client)
        else:
            self._check_may_start_process(server, client)
        session = PerClientSession(server, name, client, self._server_requests, uris)
        self._by_owner.setdefault(server, {})[session.owner] = session
        task = self._tasks[session] = server.runtime.tasks.start(self._run(session))
        server.client_sessions.add(session)

        def on_client_end() -> None:
            session.transport.end_session()
            self._end(session)

        def forget(_: object) -> None:
            with contextlib.suppress(ValueError):
                lifetime.on_end.remove(on_client_end)
            self._forget(session)

        lifetime.on_end.append(on_client_end)
        task.add_done_callback(forget)
        return session

    def _check_may_start_process(self, server: UpstreamSupervisor, client: ClientSession) -> None:
        if not client.id:
            raise RpcError(
                frames.INVALID_REQUEST,
                "This server has spec.sessions: PerClient, which needs a session. "
                f"Connect with `initialize`, at protocol version {frames.LEGACY_VERSIONS[-1]}.",
            )
        principal, most = client.caller.principal, server.upstream.max_sessions
        holders = [each.client.caller.principal for each in self._by_owner.get(server, {}).values()]
        held, free = holders.count(principal), most - len(holders)
        if free <= 0:
            problem = f"All {most} sessions of this server are in use."
        elif principal.restricted and held >= free:
            problem = f"This server allows {most} sessions, and {principal} has {held}. The rest are kept for others."
        else:
            return
        raise RpcError(frames.INTERNAL_ERROR, f"{problem} End one, or raise spec.maxSessions.")

    def _make_room(self, client: ClientSession) -> None:
        """At the limit, ends the longest-unused HTTP session of the caller, or of one that has far more of them."""
        if len(self._tasks) < limits.UPSTREAM_SESSIONS:
            return
        sessions = [each for server, owned in self._by_owner.items() if server.is_http for each in owned.values()]
        loser = principal_to_evict((each.client.caller.principal for each in sessions), client.caller.principal)
        is_other = loser is not client.caller.principal
        theirs = (each for each in sessions if each.client.caller.principal is loser and each.up)
        unused = [each for each in theirs if not (each.busy if is_other else each.in_use)]
        if not unused:
            problem = f"The gateway has reached its limit of {limits.UPSTREAM_SESSIONS} sessions with servers."
            raise RpcError(frames.INTERNAL_ERROR, problem)
        self._end(min(unused, key=lambda each: each.used_at))

    async def _run(self, session: PerClientSession) -> None:
        try:
            await session.run()
        finally:
            if session.server.is_http and session.up:
                await session.server.close_after_calls(session)
            else:
                await session.close()

    def _end(self, session: PerClientSession) -> None:
        """An HTTP session finishes its open calls. A process counts against maxSessions until it has exited."""
        task = self._tasks.get(session)
        if task and not (session.failure or task.cancelling()):  # either way it is closing already
            task.cancel()
        if session.server.is_http:
            self._detach(session)

    def _forget(self, session: PerClientSession) -> None:
        session.shut()  # its task may have been cancelled before it began
        session.settled.set()
        self._detach(session)
        del self._tasks[session]

    def _detach(self, session: PerClientSession) -> None:
        session.server.client_sessions.discard(session)
        sessions = self._by_owner.get(session.server, {})
        if sessions.get(session.owner) is session:
            del sessions[session.owner]
            if not sessions:
                del self._by_owner[session.server]
