"""One budget for the large things that a relay holds for its clients: request bodies, results and notifications.

A request body waits for room before it is read, which slows its sender down. A result or a notification is here
already, so it is always taken. Where that overdraws the budget too far, the client that holds the most is disconnected.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from mcp_operator.relay import limits

_CHECK_SECONDS = 0.25


class Lease:
    """What one HTTP request or response holds of the budget. `owner` is the client that it is charged to."""

    __slots__ = ("_budget", "_buffers", "disconnect", "owner", "progress_at", "reserved", "stall_seconds")

    def __init__(
        self, budget: "MemoryBudget", owner: Hashable, disconnect: Callable[[], None], stall_seconds: float
    ) -> None:
        """After `stall_seconds` seconds without progress, it is disconnected if others wait for its room."""
        self.owner = owner
        self.disconnect: Callable[[], None] | None = disconnect  # None while it is the server's turn
        self.stall_seconds = stall_seconds
        self.progress_at = time.monotonic()
        self.reserved = 0
        self._budget = budget
        self._buffers: list[bytes] = []

    def note_progress(self) -> None:
        self.progress_at = time.monotonic()

    def resize(self, size: int) -> None:
        change, self.reserved = size - self.reserved, size
        self._budget.charge(self, change, change)

    def hold(self, data: bytes) -> None:
        """A buffer that many leases hold takes its room once."""
        if not self._buffers:
            self.note_progress()
        self._buffers.append(data)
        holders = self._budget.holders
        holders[id(data)] += 1
        self._budget.charge(self, len(data), len(data) if holders[id(data)] == 1 else 0)

    def release_oldest(self, count: int) -> None:
        holders, size, freed = self._budget.holders, 0, 0
        for data in self._buffers[:count]:
            size += len(data)
            holders[id(data)] -= 1
            if not holders[id(data)]:
                del holders[id(data)]
                freed += len(data)
        del self._buffers[:count]
        self._budget.charge(self, -size, -freed)

    def release(self) -> None:
        self.release_oldest(len(self._buffers))
        self.resize(0)


class MemoryBudget:
    """Counts the bytes that all leases hold, and decides who waits and who is disconnected."""

    def __init__(self) -> None:
        self.used = 0
        self.holders: Counter[int] = Counter()  # how many leases hold a buffer, by its id
        self._leases: Counter[Lease] = Counter()  # bytes, like the next
        self._owners: Counter[Hashable] = Counter()
        self._waiting: dict[Lease, tuple[int, asyncio.Future[None]]] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def reserve(self, lease: Lease, size: int) -> None:
        """Waits until there is room."""
        if self._fits(lease, size):
            lease.resize(size)
            return
        admitted = asyncio.get_running_loop().create_future()
        self._waiting[lease] = size, admitted
        self._watch_for_stalls()
        try:
            await admitted
        finally:
            self._waiting.pop(lease, None)

    def charge(self, lease: Lease, held: int, used: int) -> None:
        """The lease holds `held` bytes more, of which no other lease holds `used`. Both may be negative."""
        self.used += used
        _add(self._leases, lease, held)
        _add(self._owners, lease.owner, held)
        if held < 0 and self._waiting:
            self._admit()
        while used > 0 and self.used > limits.MEMORY_OVERDRAWN_BYTES and self._evict(list(self._leases), lease):
            pass

    def _fits(self, lease: Lease, size: int) -> bool:
        """It has to leave as much room as its owner then holds, so neither one client nor large bodies take it all."""
        return self._owners[lease.owner] + size <= limits.MEMORY_BYTES - self.used - size

    def _admit(self) -> None:
        for lease in sorted(self._waiting, key=lambda each: self._owners[each.owner]):
            size, admitted = self._waiting[lease]
            if not admitted.done() and self._fits(lease, size):
                admitted.set_result(None)
                lease.note_progress()
                lease.resize(size)

    def _watch_for_stalls(self) -> None:
        if self._waiting and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._evict_stalled)

    def _evict_stalled(self) -> None:
        self._timer, now = None, time.monotonic()
        stalled = [lease for lease in self._leases if now - lease.progress_at > lease.stall_seconds]
        while any(not admitted.done() for _, admitted in self._waiting.values()) and self._evict(stalled):
            pass
        self._watch_for_stalls()

    def _evict(self, leases: list[Lease], spared: Lease | None = None) -> bool:
        """Of the owner that holds the most, disconnects the lease that has gone longest without progress."""
        candidates = (each for each in leases if each.disconnect and each is not spared and each in self._leases)
        lease = max(candidates, key=lambda each: (self._owners[each.owner], -each.progress_at), default=None)
        if lease and lease.disconnect:
            lease.disconnect()
            lease.release()
        return lease is not None


def _add(sizes: Counter[Any], key: Hashable, change: int) -> None:
    sizes[key] += change
    if not sizes[key]:
        del sizes[key]
