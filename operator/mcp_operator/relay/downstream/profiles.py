"""One McpProfile's tokens and routes. A route is made when an agent first comes, as most of thousands never see one."""

import hmac
import time
from collections.abc import Iterable, Mapping

from mcp_operator.contract.config import ProfileConfig
from mcp_operator.relay.downstream.aggregate import AggregateRoute
from mcp_operator.relay.downstream.backend import Backend
from mcp_operator.relay.downstream.per_client import PerClientSessions
from mcp_operator.relay.downstream.routes import Route, ServerRoute
from mcp_operator.relay.downstream.telemetry import CallLog, Meter
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor


def bearer_matches(authorization: str, token: str) -> bool:
    scheme, _, given = authorization.partition(" ")
    same = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
    return same and bool(token) and scheme.lower() == "bearer"


class ServedProfile:
    def __init__(self, config: ProfileConfig, private: PerClientSessions, call_log: CallLog) -> None:
        self.config = config
        self._private = private
        self._call_log = call_log
        self._servers: Mapping[str, UpstreamSupervisor] = {}
        self._backends: dict[str, Backend] = {}
        self._routes: dict[str | None, Route] = {}

    def admits(self, authorization: str) -> bool:
        return any(
            bearer_matches(authorization, token.value) and (token.expires_at is None or token.expires_at > time.time())
            for token in self.config.tokens
        )

    def route(self, server_name: str | None) -> Route | None:
        """None names the aggregate."""
        if server_name not in self._routes:
            if server_name is not None and not self._has(server_name):
                return None
            route = self._routes[server_name] = AggregateRoute() if server_name is None else ServerRoute()
            self._bind(server_name, route)
        return self._routes[server_name]

    def routes(self) -> Iterable[Route]:
        return self._routes.values()

    def update(self, config: ProfileConfig, servers: Mapping[str, UpstreamSupervisor]) -> None:
        self.config, self._servers = config, servers
        for name, member in list(self._backends.items()):
            if not self._has(name) or (member.server, member.stopped) != self._state(name):
                self._backends.pop(name).meter.retire()
        for server_name, route in list(self._routes.items()):
            if server_name is None or self._has(server_name):
                self._bind(server_name, route)
            else:
                self._routes.pop(server_name).close()

    def close(self) -> None:
        for route in self._routes.values():
            route.close()
        for member in self._backends.values():
            member.meter.retire()

    def _has(self, name: str) -> bool:
        return name in self.config.servers or name in self.config.stopped

    def _state(self, name: str) -> tuple[UpstreamSupervisor | None, str]:
        return self._servers.get(self.config.servers.get(name, "")), self.config.stopped.get(name, "")

    def _bind(self, server_name: str | None, route: Route) -> None:
        names = sorted({*self.config.servers, *self.config.stopped}) if server_name is None else [server_name]
        for name in names:
            if name not in self._backends:
                meter = Meter(self._call_log, self.config.name, name)
                self._backends[name] = Backend(name, *self._state(name), meter, self._private)
        route.bind([self._backends[name] for name in names])
