"""Bounds the memory of large messages that are still arriving from HTTP servers.

Past the limit, each server's oldest message is read on and its others wait, which TCP passes back to the server. So
nothing is dropped, and a server that stalls halfway delays only its own large messages.
"""

import asyncio

from mcp_operator.relay import limits


class Arrivals:
    """Counts one relay's unfinished messages. A `reader` is any object that stands for one response."""

    def __init__(self) -> None:
        self.total = 0
        self._sizes: dict[str, dict[object, int]] = {}  # by server, oldest first
        self._released = asyncio.Event()

    async def hold(self, server: str, reader: object, size: int) -> None:
        """The reader has `size` bytes of an unfinished message. Returns when it may read more."""
        if size <= limits.SMALL_BYTES:
            self.release(server, reader)
            return
        sizes = self._sizes.setdefault(server, {})
        self.total += size - sizes.get(reader, 0)
        sizes[reader] = size
        while self.total > limits.ARRIVING_BYTES and next(iter(sizes)) is not reader:
            await self._released.wait()

    def release(self, server: str, reader: object) -> None:
        if (sizes := self._sizes.get(server)) and reader in sizes:
            self.total -= sizes.pop(reader)
            if not sizes:
                del self._sizes[server]
            self._released.set()
            self._released.clear()
