"""Moves a server's calls to its next version, while the calls that are open finish on the version before.

The operator first configures the next version under a key that no route uses. When it then gives that same
configuration to the server's own key, the connection that was proven takes over, so no call waits for a handshake.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from mcp_operator.api.names import candidate_key
from mcp_operator.contract.config import Upstream
from mcp_operator.contract.report import Report
from mcp_operator.relay.downstream.per_client import PerClientSessions
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor

_POLL_SECONDS = 0.1


class Handovers:
    """Every report passes through here, and says whether an earlier version still has open calls."""

    def __init__(self, on_report: Callable[[str, str, Report], None], per_client: PerClientSessions) -> None:
        self._on_report = on_report
        self._per_client = per_client
        self._draining: Counter[tuple[str, str]] = Counter()  # by scope and key

    def report(self, scope: str, key: str, report: Report) -> None:
        self._on_report(scope, key, report.model_copy(update={"draining": (scope, key) in self._draining}))

    def promote(self, scope: str, key: str, servers: dict[str, UpstreamSupervisor], upstream: Upstream) -> None:
        """Puts the candidate in `servers` under the server's own key, if it is what `upstream` asks for."""
        old, new = servers.get(key), servers.get(candidate_key(key))
        if not (old and new and new.upstream.same_connection(upstream)) or old.upstream.same_connection(upstream):
            return
        servers[key] = servers.pop(candidate_key(key))
        self._draining[scope, key] += 1
        old.on_report = lambda _: None
        old.update(old.upstream.but(idle=None))  # calls that wait for it to wake get no later configuration
        new.key, new.on_report = old.key, partial(self.report, scope, key)
        new.update(upstream)
        if new.report and new.report.revision == upstream.revision:  # an unchanged report is not published again
            new.on_report(new.report)
        new.uris = old.uris
        if new.connection:
            new.connection.take_subscriptions(old.uris)
        self._per_client.move_subscriptions(old, new)
        old.runtime.tasks.start(self._drain(scope, key, servers, old))

    async def _drain(
        self, scope: str, key: str, servers: dict[str, UpstreamSupervisor], old: UpstreamSupervisor
    ) -> None:
        """A server that is disabled or removed stops at once, in every version."""
        deadline = time.monotonic() + old.upstream.tool_call_timeout_ms / 1000
        await asyncio.sleep(_POLL_SECONDS)  # for calls that were routed, and are not sent yet
        while _has_open_calls(old) and key in servers and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        old.stop()
        self._per_client.sweep()
        self._draining -= Counter([(scope, key)])
        if (server := servers.get(key)) and server.report:
            server.on_report(server.report)


def _has_open_calls(server: UpstreamSupervisor) -> bool:
    opening = any(not hasattr(session, "catalog") and not session.failure for session in server.client_sessions)
    sessions = filter(None, [server.connection, *server.client_sessions])
    return bool(server.waiting) or opening or any(session.busy for session in sessions)
