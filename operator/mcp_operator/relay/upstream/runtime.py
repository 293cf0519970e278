"""What the servers of one relay have in common."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from weakref import WeakValueDictionary

from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports.http_pool import HttpPool
from mcp_operator.relay.upstream.login import Logins

_HANDSHAKES_AT_ONCE = 64
_TURN_SECONDS = 0.5
# A large start is under way while at least this many servers have connected for the first time within these seconds.
_LARGE_START_SERVERS, _LARGE_START_SECONDS = 50, 10.0


class RelayRuntime:
    """The HTTP pool, the background tasks, and the pacing of handshakes and probes."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.http_pool = HttpPool()
        self.tasks = Tasks()
        self.logins = Logins(self.http_pool, self.tasks)
        self.is_draining = False
        self.is_followed: Callable[[], bool] = lambda: True  # whether the operator reads the reports
        self._turns = asyncio.Semaphore(_HANDSHAKES_AT_ONCE)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._deferred: deque[Callable[[], None]] = deque()
        self._first_connections: deque[float] = deque(maxlen=_LARGE_START_SERVERS)

    def count_first_connection(self) -> None:
        self._first_connections.append(time.monotonic())

    @property
    def in_large_start(self) -> bool:
        times = self._first_connections
        return len(times) == _LARGE_START_SERVERS and time.monotonic() - times[0] < _LARGE_START_SECONDS

    def lock(self, server: str) -> asyncio.Lock:
        """A server's next process waits for its last, also when it is disabled and enabled in quick succession."""
        return self._locks.setdefault(server, asyncio.Lock())

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Paces a start of thousands, which would overflow accept queues. A turn ends early for a silent server."""
        await self._turns.acquire()
        held = True

        def end() -> None:
            nonlocal held
            if held:
                held = False
                self._turns.release()

        timer = asyncio.get_running_loop().call_later(_TURN_SECONDS, end)
        try:
            yield
        finally:
            timer.cancel()
            end()

    def defer(self, callback: Callable[[], None]) -> None:
        """Runs one callback for each iteration of the event loop, so that other work goes first when it is busy."""
        self._deferred.append(callback)
        if len(self._deferred) == 1:
            asyncio.get_running_loop().call_soon(self._run_deferred)

    def _run_deferred(self) -> None:
        self._deferred.popleft()()
        if self._deferred:
            asyncio.get_running_loop().call_soon(self._run_deferred)

    async def close(self) -> None:
        await self.tasks.wait()
        await self.http_pool.close()
