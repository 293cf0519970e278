"""A server as one profile's agents meet it: under its serverName, and on the connection that is theirs to use."""

import asyncio
import contextlib
from functools import partial

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.call import Call
from mcp_operator.relay.downstream.per_client import PerClientSessions
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.downstream.telemetry import Meter
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError
from mcp_operator.relay.upstream.catalog import Catalog, allows
from mcp_operator.relay.upstream.session import UpstreamSession, release
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor

_CALL_KEYS = frozenset(("name", "arguments", "_meta"))
_LIST_PATIENCE = 3.0  # an agent's boot waits for its lists


class Unavailable(RpcError):
    def __init__(self, message: str) -> None:
        super().__init__(frames.INTERNAL_ERROR, message)


class Backend:
    def __init__(
        self, name: str, server: UpstreamSupervisor | None, stopped: str, meter: Meter, private: PerClientSessions
    ):
        self.name = name
        self.server = server
        self.stopped = stopped
        self.meter = meter
        self._private = private

    def offers(self, capability: str) -> bool:
        description = self.server and self.server.connection and self.server.description
        return bool(description and capability in description.capabilities)

    def catalog(self, agent: ClientSession | None) -> Catalog | None:
        if not self.server or not self.server.catalog:
            return None
        own = self._private.of(self.server, agent) if agent and agent.on_end else None
        return own.catalog if own else self.server.catalog

    def tools(self, agent: ClientSession | None) -> dict[str, Json]:
        catalog = self.catalog(agent)
        return catalog.served(self.server.upstream.tools) if catalog and self.server else {}

    def unsettled(self, agent: ClientSession | None) -> asyncio.Event | None:
        """What to wait for, if a better list of tools is only moments away."""
        if not (server := self.server):
            return None
        if not server.catalog:
            return None if server.settled.is_set() else server.settled
        connection = (agent and self._private.of(server, agent)) or server.connection
        return connection.refreshed if connection and not connection.failure else None

    def forward_now(self, call: Call, tool: str) -> bool:
        """False leaves the call untouched, for `forward` to wait or to refuse."""
        server = self.server
        if not server or server.per_client or not (connection := server.connection):
            return False
        if connection.failure or connection.refreshed or len(connection.pending) >= limits.CALLS_PER_SERVER:
            return False
        if tool not in connection.catalog.served(server.upstream.tools) or frames.has_twin(call.params, _CALL_KEYS):
            return False
        call.params["name"] = call.tool = tool
        self._start(call, server, connection)
        return True

    async def forward(self, call: Call) -> None:
        call.meter = self.meter
        server, tool = self.server, call.tool
        if server and tool is not None and server.upstream.tools.restricts:
            self._check_allowed(tool, call.params)
        connection = await self.connection(call.client)
        assert server
        if tool is not None and server.upstream.tools.restricts:
            await settle([connection.refreshed])
            self._check_allowed(tool, call.params)  # the policy may have changed while it waited
            if tool not in connection.catalog.served(server.upstream.tools):
                known = tool in connection.catalog.tools
                problem = "is withheld until someone approves its definition" if known else "does not exist"
                raise RpcError(frames.INVALID_PARAMS, f"The tool {tool!r} of {self.name} {problem}.")
        if len(connection.pending) >= limits.CALLS_PER_SERVER:
            raise Unavailable(f"{self.name} is at the limit of {limits.CALLS_PER_SERVER} open calls. Try again.")
        self._start(call, server, connection)

    def _start(self, call: Call, server: UpstreamSupervisor, connection: UpstreamSession) -> None:
        call.meter = self.meter
        if call.client.level and not connection.modern:
            connection.want_logs(call.client.level)
        call.start(connection, server.upstream.tool_call_timeout_ms / 1000)

    async def connection(self, agent: ClientSession) -> UpstreamSession:
        if not (server := self.server):
            raise Unavailable(f"{self.name} is not running: {self.stopped}")
        if not server.connection or server.connection.failure:
            await self._await_reconnection(server)
        if not server.connection:
            report = server.report
            raise Unavailable(f"{self.name} is not connected. {report.message if report else ''}".strip())
        return await self._private.connect(server, agent) if server.per_client else server.connection

    def connection_for_listing(self, agent: ClientSession) -> UpstreamSession | None:
        """Looking at a list is no reason to start a process."""
        return (self._private.of(self.server, agent) or self.server.connection) if self.server else None

    def connection_for_notification(self, agent: ClientSession, method: str) -> UpstreamSession | None:
        if not (server := self.server):
            return None
        connection = self._private.of(server, agent) if server.per_client else server.connection
        of_a_session = method in ("notifications/roots/list_changed", frames.PROGRESS)
        return None if connection and of_a_session and (connection.modern or not server.per_client) else connection

    async def subscribe(self, agent: ClientSession, uri: str) -> None:
        if len(agent.uris) >= limits.SUBSCRIPTIONS:
            raise Unavailable(f"One agent can subscribe to at most {limits.SUBSCRIPTIONS} resources.")
        connection = await self.connection(agent)
        await connection.subscribe(uri)
        if end_earlier := agent.uris.get(uri):
            end_earlier()
        agent.uris[uri] = partial(self._unsubscribe, connection, uri)
        if agent.ended:
            agent.unsubscribe_all()

    def _unsubscribe(self, connection: UpstreamSession, uri: str) -> None:
        shared = self.server is not None and connection.uris is self.server.uris
        release(connection.uris, uri, self.server.connection if self.server and shared else connection)

    def _check_allowed(self, tool: str, params: Json) -> None:
        if frames.has_twin(params, _CALL_KEYS):
            raise RpcError(frames.INVALID_PARAMS, "The parameters have two keys that differ only in case.")
        if self.server and not allows(self.server.upstream.tools, tool):
            raise RpcError(frames.INVALID_PARAMS, f"The tool {tool!r} of {self.name} is not allowed by spec.tools.")

    async def _await_reconnection(self, server: UpstreamSupervisor) -> None:
        if server.waiting >= limits.CALLS_PER_SERVER:
            return
        server.waiting += 1
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(server.upstream.tool_call_timeout_ms / 1000):
                    while server.connection and server.connection.failure:
                        await asyncio.sleep(0.01)  # its supervisor has yet to hear of it
                    await server.settled.wait()
        finally:
            server.waiting -= 1


async def settle(events: list[asyncio.Event | None]) -> None:
    if any(events):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LIST_PATIENCE):
                for event in filter(None, events):
                    await event.wait()
