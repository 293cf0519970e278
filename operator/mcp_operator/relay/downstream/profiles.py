"""One McpProfile's callers and routes. A route is made on first use, as most of thousands are never used."""

import time
from collections.abc import Callable, Mapping

from mcp_operator.api.names import SEARCH_PATH
from mcp_operator.contract.config import NO_FILTERS, ProfileConfig
from mcp_operator.relay.downstream.aggregate import AggregateRoute
from mcp_operator.relay.downstream.auth import Authenticator
from mcp_operator.relay.downstream.backend import Backend
from mcp_operator.relay.downstream.callers import Principal
from mcp_operator.relay.downstream.issuers import Issuers
from mcp_operator.relay.downstream.per_client import PerClientSessions
from mcp_operator.relay.downstream.routes import Route, ServerRoute
from mcp_operator.relay.downstream.search_route import SearchRoute
from mcp_operator.relay.downstream.shares import Shares
from mcp_operator.relay.downstream.tallies import ServerUsage
from mcp_operator.relay.downstream.telemetry import Meter
from mcp_operator.relay.downstream.tool_names import NamingRules
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor

_OF_ALL_SERVERS: dict[str | None, Callable[[], Route]] = {None: AggregateRoute, SEARCH_PATH: SearchRoute}


class ServedProfile:
    def __init__(self, config: ProfileConfig, per_client: PerClientSessions, issuers: Issuers) -> None:
        self.config = config
        self.authenticator = Authenticator(config.name, issuers)
        self.shares = Shares(config.name)
        self.since = time.time()
        self.server_usage: dict[str, ServerUsage] = {}  # outlasts a Backend, which is replaced when its server is
        self._per_client = per_client
        self._servers: Mapping[str, UpstreamSupervisor] = {}
        self._backends: dict[str, Backend] = {}
        self._routes: dict[str | None, Route] = {}

    def route(self, server_name: str | None) -> Route | None:
        """None names `/mcp`, and `SEARCH_PATH`, which no server can be called, names `/search/mcp`."""
        if server_name not in self._routes:
            if not self._serves(server_name):
                return None
            route = self._routes[server_name] = _OF_ALL_SERVERS.get(server_name, ServerRoute)()
            self._bind(server_name, route)
        return self._routes[server_name]

    def principals(self) -> list[Principal]:
        return [self.authenticator.shared.principal, *self.authenticator.agents.values(), *self.shares.principals()]

    def update(self, config: ProfileConfig, servers: Mapping[str, UpstreamSupervisor], key: bytes) -> bool:
        """`key` signs task ids. Returns whether anyone's access has changed."""
        filters_changed = config.filters != self.config.filters
        self.config, self._servers = config, servers
        changed = {*self.authenticator.update(config, key), *self.shares.update(config, key)}
        for name, backend in list(self._backends.items()):
            backend.filters = config.filters.get(name, NO_FILTERS if self._has(name) else backend.filters)
            if not self._has(name) or (backend.server, backend.stopped) != self._state(name):
                self._backends.pop(name).meter.retire()
        self._drop_usage_of_removed_servers()
        for server_name, route in list(self._routes.items()):
            if self._serves(server_name):
                self._bind(server_name, route)
            else:
                self._routes.pop(server_name).close()
        for route in self._routes.values() if changed or filters_changed else ():
            route.announce_changes(None if filters_changed else changed)
        return bool(changed) or filters_changed

    def close(self) -> None:
        emptied = self.config.but(tokens=(), agents={}, shares={})
        self.authenticator.update(emptied, b"")
        self.shares.update(emptied, b"")
        for route in self._routes.values():
            route.close()
        for backend in self._backends.values():
            backend.meter.retire()

    def _serves(self, server_name: str | None) -> bool:
        return server_name in _OF_ALL_SERVERS or self._has(server_name or "")

    def _drop_usage_of_removed_servers(self) -> None:
        kept = {name: usage for name, usage in self.server_usage.items() if self._has(name)}
        if len(kept) < len(self.server_usage):
            self.server_usage = kept
            for principal in self.principals():
                principal.usage.keep_servers(kept)

    def _has(self, name: str) -> bool:
        return name in self.config.servers or name in self.config.stopped

    def _state(self, name: str) -> tuple[UpstreamSupervisor | None, str]:
        return self._servers.get(self.config.servers.get(name, "")), self.config.stopped.get(name, "")

    def _bind(self, server_name: str | None, route: Route) -> None:
        names = [server_name or ""]
        if isinstance(route, AggregateRoute):
            names = sorted({*self.config.servers, *self.config.stopped})
            route.set_naming(NamingRules(self.config.prefix_all_tools, self.config.max_tool_name_length))
        for name in names:
            if name not in self._backends:
                meter = Meter(self.config.name, name)
                self._backends[name] = Backend(name, *self._state(name), meter, self._per_client)
                self._backends[name].usage = self.server_usage.setdefault(name, self._backends[name].usage)
                self._backends[name].filters = self.config.filters.get(name, NO_FILTERS)
        route.bind([self._backends[name] for name in names])
