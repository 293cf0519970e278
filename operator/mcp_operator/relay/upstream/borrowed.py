"""A server that another namespace shares. Its owner's gateway supervises it; this one keeps tunnels to that gateway.

Each client gets a tunnel of its own, as with an HTTP server that keeps sessions. The owner's gateway so sees the
client's real capabilities and era, and its own `sessions` setting decides what the server sees.
"""

import asyncio
import random
import time
from collections.abc import Callable
from functools import partial

from mcp_operator.contract.config import HttpTarget
from mcp_operator.relay.transports.base import Transport
from mcp_operator.relay.transports.share import ShareTransport
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor

# The two gateways load a change at different moments. For this long a failure is not reported, and calls wait.
QUIET_SECONDS = 8.0
_QUIET_RETRY_SECONDS, _RETRY_SECONDS = 0.25, 2.0


class ShareSupervisor(UpstreamSupervisor):
    on_restart: Callable[[], None] = staticmethod(lambda: None)  # ends the clients' tunnels after their open calls

    @property
    def per_client(self) -> bool:
        return True

    @property
    def needs_legacy_sessions(self) -> bool:
        """The owner's gateway offers the modern era wherever the server allows it."""
        return self.description is not None and not self.speaks_modern

    def new_transport(self, client_session: str = "") -> Transport:
        return self.client_transport(client_session, "", ())

    def client_transport(self, client_session: str, agent: str, caller: tuple[str, ...]) -> Transport:
        assert isinstance(self.upstream.target, HttpTarget)
        on_reconnect = partial(self._reconnect, self.epoch)
        return ShareTransport(self.upstream.target, self.runtime.http_pool, on_reconnect, agent, caller)

    def _reconnect(self, epoch: int) -> None:
        """New calls go to new tunnels, as the owner's replica is stopping or its handshake has changed."""
        if epoch == self.epoch:
            self._interrupt()
            self._task = self.runtime.tasks.start(self._run(quietly=True))
            self.on_restart()

    async def _supervise(self) -> None:
        """There is no reconnect budget: a consumer can't mend the server, and needs no heal once its owner has."""
        since = time.monotonic()
        while True:
            uptime, failure = await self._connect_and_watch()
            if uptime is not None:
                since = time.monotonic()
            if is_lasting := time.monotonic() - since >= QUIET_SECONDS:
                if failure.status:  # the owner's gateway has answered, so the tools are known to be gone
                    self._withdraw()
                self.settled.set()
                self._publish(failure.reason, failure.message, failure.detail)
            await asyncio.sleep((_RETRY_SECONDS if is_lasting else _QUIET_RETRY_SECONDS) * random.uniform(0.5, 1))
