"""What the servers of one relay have in common."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from weakref import WeakValueDictionary

from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports.dialer import Dialer

_HANDSHAKES_AT_ONCE = 64
_TURN_SECONDS = 0.5


class RelayRuntime:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.dialer = Dialer()
        self.tasks = Tasks()
        self._turns = asyncio.Semaphore(_HANDSHAKES_AT_ONCE)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._chores: deque[Callable[[], None]] = deque()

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

    def in_spare_time(self, chore: Callable[[], None]) -> None:
        """One for each turn of the loop. That is no limit while it is idle, and yields to other work when it isn't."""
        self._chores.append(chore)
        if len(self._chores) == 1:
            asyncio.get_running_loop().call_soon(self._do_a_chore)

    def _do_a_chore(self) -> None:
        self._chores.popleft()()
        if self._chores:
            asyncio.get_running_loop().call_soon(self._do_a_chore)

    async def close(self) -> None:
        await self.tasks.wait()
        await self.dialer.close()
