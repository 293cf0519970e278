"""One server of a profile: its serverName, its tools, and the upstream session that each client uses."""

import asyncio
import contextlib
from functools import partial

from mcp_operator.contract.config import NO_FILTERS
from mcp_operator.relay import limits
from mcp_operator.relay.downstream.per_client import PerClientSessions, needs_own_session
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.downstream.tallies import ServerUsage
from mcp_operator.relay.downstream.telemetry import Meter
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.upstream.catalog import NO_TOOLS, Catalog, ShownTools
from mcp_operator.relay.upstream.handshake import ServerDescription
from mcp_operator.relay.upstream.session import UpstreamSession, release
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor

_LIST_WAIT_SECONDS = 3.0  # a client's boot waits for its lists


class Unavailable(RpcError):
    """The server can't take the request now, through no fault of the request."""

    def __init__(self, message: str) -> None:
        super().__init__(frames.INTERNAL_ERROR, message)


class Backend:
    """`server` is None for one that isn't running, and `stopped` then says why."""

    def __init__(
        self, name: str, server: UpstreamSupervisor | None, stopped: str, meter: Meter, per_client: PerClientSessions
    ):
        self.name = name
        self.server = server
        self.stopped = stopped
        self.meter = meter
        self.usage = ServerUsage()
        self.filters = NO_FILTERS
        self._per_client = per_client

    @property
    def timeout(self) -> float:
        """Seconds for a call."""
        return self.server.upstream.tool_call_timeout_ms / 1000 if self.server else 0

    def description(self, client: ClientSession) -> ServerDescription | None:
        """The server's handshake, in the era in which the client's calls reach it."""
        if not (server := self.server):
            return None
        in_legacy_session = server.speaks_modern and not client.modern and needs_own_session(server, client)
        return (server.legacy_description if in_legacy_session else None) or server.description

    async def learn_legacy_description(self, client: ClientSession) -> None:
        """Opens the first legacy client's own session early, as a server of both eras may offer more in that one."""
        server = self.server
        if not (server and server.connection and server.is_http and server.speaks_modern):
            return
        if server.keeps_legacy_sessions is None:
            with contextlib.suppress(RpcError, UpstreamError, TimeoutError):  # a call says why
                async with asyncio.timeout(_LIST_WAIT_SECONDS):
                    await self._per_client.connect(server, self.name, client)

    def offers(self, capability: str) -> bool:
        server = self.server
        description = server and (server.connection or not server.idle.is_running) and server.description
        return bool(description and capability in description.capabilities)

    def idle_list(self, method: str) -> list[object] | None:
        """The prompts, resources or templates of a server that is idle. None for one that can be asked."""
        return None if not self.server or self.server.idle.is_running else self.server.idle.lists.get(method, [])

    def has_idle_catalog(self, client: ClientSession) -> bool:
        """Whether the server is idle with all of the client's tools known, so a refusal need not wake it."""
        return bool(self.server and self.server.idle.is_stopped and not self.has_own_session(client))

    def catalog(self, client: ClientSession | None) -> Catalog | None:
        if not self.server or not self.server.catalog:
            return None
        own = self._per_client.of(self.server, client) if client else None
        return own.catalog if own else self.server.catalog

    def tools(self, client: ClientSession | None) -> dict[str, Json]:
        catalog = self.catalog(client)
        return catalog.served(self.server.upstream.tools) if catalog and self.server else {}

    def shown_tools(self, client: ClientSession) -> ShownTools:
        catalog = self.catalog(client)
        return catalog.shown(self.server.upstream.tools) if catalog and self.server else NO_TOOLS

    def own_tool_name(self, client: ClientSession, name: str) -> str:
        """The server's own name for the tool that `tools.overrides` may have given this one."""
        if not self.server or not (policy := self.server.upstream.tools).names:
            return name
        catalog = self.catalog(client)
        return policy.own_name(name, catalog.tools if catalog else None)

    def unsettled(self, client: ClientSession | None) -> asyncio.Event | None:
        """The event to wait for, if the tool list is being fetched."""
        if not (server := self.server):
            return None
        if not server.catalog:
            return None if server.settled.is_set() else server.settled
        connection = (client and self._per_client.of(server, client)) or server.connection
        return connection.refreshed if connection and not connection.failure else None

    def has_own_session(self, client: ClientSession) -> bool:
        """Whether the client's calls go to an upstream session that no other caller uses."""
        server = self.server
        return bool(server and (self._per_client.of(server, client) or needs_own_session(server, client)))

    def open_for_listing(self, client: ClientSession) -> asyncio.Event | None:
        """The event to wait for, if the client's own session has yet to list its tools."""
        return self._per_client.open_for_listing(self.server, self.name, client) if self.server else None

    def ready_session(self, client: ClientSession) -> UpstreamSession | None:
        """The session for the client's call, if it can be used without waiting."""
        if not (server := self.server):
            return None
        session: UpstreamSession | None = self._per_client.for_call(server, client)
        if not session and not needs_own_session(server, client):
            session = server.connection
        if not session or session.failure:
            return None
        return None if session.refreshed and self._judges_definitions(client) else session

    async def session_for_call(self, client: ClientSession, is_tool_call: bool) -> UpstreamSession:
        """If a policy applies to the call, this also waits for a tool list that the server has said is changing."""
        session = await self.connection(client)
        if is_tool_call and self._judges_definitions(client):
            await settle([session.refreshed])
        return session

    async def connection(self, client: ClientSession) -> UpstreamSession:
        if not (server := self.server):
            raise Unavailable(f"{self.name} is not running: {self.stopped}")
        if own := self._per_client.for_call(server, client):
            return own
        server.idle.note_use()
        if not server.connection or server.connection.failure:
            await self._await_reconnection(server)
        session = server.connection and (await self._per_client.connect(server, self.name, client) or server.connection)
        if not session:
            report = server.report
            raise Unavailable(f"{self.name} is not connected. {report.message if report else ''}".strip())
        return session

    def connection_for_listing(self, client: ClientSession) -> UpstreamSession | None:
        """An open session. Listing never starts a process."""
        return (self._per_client.of(self.server, client) or self.server.connection) if self.server else None

    def connection_for_notification(self, client: ClientSession, method: str) -> UpstreamSession | None:
        if not (server := self.server):
            return None
        is_own = self.has_own_session(client)
        connection = self._per_client.of(server, client) if is_own else server.connection
        of_a_session = method in ("notifications/roots/list_changed", frames.PROGRESS)
        return None if connection and of_a_session and (connection.modern or not is_own) else connection

    async def subscribe(self, client: ClientSession, uri: str) -> None:
        if len(client.uris) >= limits.SUBSCRIPTIONS:
            raise Unavailable(f"One agent can subscribe to at most {limits.SUBSCRIPTIONS} resources.")
        connection = await self.connection(client)
        await connection.subscribe(uri)
        if end_earlier := client.uris.get(uri):
            end_earlier()
        client.uris[uri] = partial(self._unsubscribe, connection, uri)
        if client.ended:
            client.unsubscribe_all()

    def _judges_definitions(self, client: ClientSession) -> bool:
        restricts = self.server is not None and self.server.upstream.tools.restricts
        return restricts or client.caller.principal.on(self.name).reads_definitions

    def _unsubscribe(self, connection: UpstreamSession, uri: str) -> None:
        shared = self.server is not None and connection.uris is self.server.uris
        release(connection.uris, uri, self.server.connection if self.server and shared else connection)

    async def _await_reconnection(self, server: UpstreamSupervisor) -> None:
        if server.waiting >= limits.CALLS_PER_SERVER:
            return
        server.waiting += 1
        try:
            if not server.idle.is_running:
                await server.idle.wake()
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.timeout):
                    while server.connection and server.connection.failure:
                        await asyncio.sleep(0.01)  # the supervisor has not seen the failure yet
                    await server.settled.wait()
        except UpstreamError as failure:
            raise Unavailable(f"{self.name} is not running. {failure.message}") from None
        finally:
            server.waiting -= 1


async def settle(events: list[asyncio.Event | None]) -> None:
    """Waits for the events, but only briefly."""
    if any(events):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LIST_WAIT_SECONDS):
                for event in filter(None, events):
                    await event.wait()
