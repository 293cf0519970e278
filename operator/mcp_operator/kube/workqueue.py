"""A work queue with priorities. A key is processed once however often it is added, and never twice at a time."""

import asyncio
import random
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from enum import IntEnum
from time import monotonic
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

FIRST_RETRY_SECONDS = 0.1
MAX_RETRY_SECONDS = 30.0
MAX_REST_SECONDS = 3.0
STUCK_SECONDS = 300.0


class Priority(IntEnum):
    LOW = 0
    NORMAL = 1
    HIGH = 2
    CRITICAL = 3  # may also use the reserved workers


# A key is ordered as if it had been added this many seconds earlier, so a lower priority is delayed but never starved.
HEAD_START = {Priority.LOW: 0.0, Priority.NORMAL: 5.0, Priority.HIGH: 300.0, Priority.CRITICAL: 600.0}


class WorkQueue(Generic[K]):
    def __init__(self, workers: int, *, reserved: int = 0, paced: Callable[[K], bool] = lambda _: False) -> None:
        """`reserved` more workers take only CRITICAL keys, which slow work of a lower priority then can't hold up.

        A `paced` key rests for as long as its last pass took, so that a burst of changes is handled in batches.
        """
        self._workers = workers
        self._reserved = reserved
        self._paced = paced
        self._pending: dict[K, Priority] = {}  # in `_ready`, or to go there when its current pass ends
        self._ready: dict[Priority, OrderedDict[K, float]] = {priority: OrderedDict() for priority in Priority}
        self._timers: dict[Priority, dict[K, asyncio.TimerHandle]] = {priority: {} for priority in Priority}
        self._active_since: dict[K, float] = {}
        self._failures: dict[K, int] = {}
        self._running = 0
        self._paused_until = 0.0
        self._changed = asyncio.Event()

    def add(self, key: K, priority: Priority = Priority.NORMAL, *, after: float = 0) -> None:
        """Adding a key again can raise its priority and bring it forward, but never the reverse."""
        if after > 0:
            self._add_later(key, priority, after)
            return
        before = self._pending.get(key)
        if before is not None:
            if before >= priority:
                return
            self._ready[before].pop(key, None)
        self._pending[key] = priority
        if key not in self._active_since:
            self._make_ready(key)

    def retry(self, key: K, priority: Priority = Priority.NORMAL, *, at_most: float = MAX_RETRY_SECONDS) -> float:
        """Adds the key after a delay that doubles with each failure in a row. Returns that delay."""
        self._failures[key] = self.failures(key) + 1
        delay = min(FIRST_RETRY_SECONDS * 2.0 ** min(self._failures[key] - 1, 10), at_most) * random.uniform(0.8, 1)
        self.add(key, priority, after=delay)
        return delay

    def failures(self, key: K) -> int:
        return self._failures.get(key, 0)

    def reset_failures(self, key: K) -> None:
        self._failures.pop(key, None)

    def pause(self, seconds: float) -> None:
        """No pass begins for this long."""
        self._paused_until = max(self._paused_until, monotonic() + seconds)

    def backlog(self) -> Iterator[K]:
        """The keys that wait for a worker."""
        return (key for keys in self._ready.values() for key in keys)

    @property
    def has_backlog(self) -> bool:
        return any(self._ready.values())

    def stuck(self) -> list[K]:
        return [key for key, since in self._active_since.items() if monotonic() - since > STUCK_SECONDS]

    async def run(self, process: Callable[[K], Awaitable[None]]) -> None:
        """Runs until it is cancelled or `process` raises.

        A pass cancels the key's delayed additions, so each pass must ask again for those that it still needs.
        """
        try:
            async with asyncio.TaskGroup() as passes:
                while True:
                    await self._changed.wait()
                    self._changed.clear()
                    while (pause := self._paused_until - monotonic()) > 0:
                        await asyncio.sleep(pause)
                    while (priority := self._next_priority()) is not None:
                        passes.create_task(self._process(self._take(priority), process))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def _add_later(self, key: K, priority: Priority, delay: float) -> None:
        loop, timers = asyncio.get_running_loop(), self._timers[priority]
        if timer := timers.get(key):
            if timer.when() <= loop.time() + delay:
                return
            timer.cancel()
        timers[key] = loop.call_later(delay, self.add, key, priority)

    def _make_ready(self, key: K) -> None:
        self._ready[self._pending[key]][key] = monotonic()
        self._changed.set()

    def _next_priority(self) -> Priority | None:
        if self._running >= self._workers:
            has_room = self._running < self._workers + self._reserved
            return Priority.CRITICAL if has_room and self._ready[Priority.CRITICAL] else None
        oldest = {each: next(iter(keys.values())) - HEAD_START[each] for each, keys in self._ready.items() if keys}
        return min(oldest, key=oldest.__getitem__, default=None)

    def _take(self, priority: Priority) -> K:
        key, _ = self._ready[priority].popitem(last=False)
        del self._pending[key]
        for timers in self._timers.values():
            if timer := timers.pop(key, None):
                timer.cancel()
        self._active_since[key] = monotonic()
        self._running += 1
        return key

    async def _process(self, key: K, process: Callable[[K], Awaitable[None]]) -> None:
        began = monotonic()
        await process(key)
        self._running -= 1
        self._changed.set()
        if self._paced(key):
            asyncio.get_running_loop().call_later(min(monotonic() - began, MAX_REST_SECONDS), self._release, key)
        else:
            self._release(key)

    def _release(self, key: K) -> None:
        del self._active_since[key]
        if key in self._pending:
            self._make_ready(key)
