"""A level-triggered work queue: a key is reconciled once however often it is added, and never twice at a time."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Hashable
from time import monotonic
from typing import Generic, TypeVar

from mcp_operator.controller import metrics
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.leader_election import LeadershipLost

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

FIRST_RETRY_SECONDS = 0.1
LAST_RETRY_SECONDS = 30.0
MAX_REST_SECONDS = 3.0
STUCK_SECONDS = 300.0


class WorkQueue(Generic[K]):
    def __init__(self, name: str, workers: int, *, paced: bool = False) -> None:
        """In a `paced` queue a key rests for as long as its last pass took, so that a burst is handled in batches."""
        self.name = name
        self._workers = workers
        self._paced = paced
        self._due: asyncio.Queue[K] = asyncio.Queue()
        self._queued: set[K] = set()  # in `_due`, or to go there when its current pass ends
        self._busy_since: dict[K, float] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._paused_until = 0.0
        metrics.QUEUE_DEPTH.labels(name).set_function(self._due.qsize)

    def add(self, key: K, delay: float = 0) -> None:
        if key in self._queued:
            return
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if delay and timer.when() <= loop.time() + delay:
                return
            self._timers.pop(key).cancel()
        if delay:
            self._timers[key] = loop.call_later(delay, self.add, key)
            return
        self._queued.add(key)
        if key not in self._busy_since:
            self._due.put_nowait(key)

    @property
    def has_backlog(self) -> bool:
        return not self._due.empty()

    @property
    def stuck(self) -> bool:
        return any(monotonic() - since > STUCK_SECONDS for since in self._busy_since.values())

    async def run(self, reconcile: Callable[[K], Awaitable[None]]) -> None:
        await asyncio.gather(*(self._work(reconcile) for _ in range(self._workers)))

    async def _work(self, reconcile: Callable[[K], Awaitable[None]]) -> None:
        while True:
            key = await self._due.get()
            await asyncio.sleep(max(self._paused_until - monotonic(), 0))
            self._queued.discard(key)
            self._busy_since[key] = began = monotonic()
            try:
                await reconcile(key)
            except LeadershipLost:
                raise
            except Exception as error:  # one key's bug must not stop the others; it is logged whole
                log.log(
                    *_log_line(error), exc_info=not isinstance(error, ApiError), extra={"fields": {"key": str(key)}}
                )
                self._retry(key, error)
            else:
                self._failures.pop(key, None)
            took = monotonic() - began
            metrics.RECONCILE_SECONDS.labels(self.name).observe(took)
            if self._paced:
                asyncio.get_running_loop().call_later(min(took, MAX_REST_SECONDS), self._release, key)
            else:
                self._release(key)

    def _release(self, key: K) -> None:
        del self._busy_since[key]
        if key in self._queued:
            self._due.put_nowait(key)

    def _retry(self, key: K, error: Exception) -> None:
        metrics.RECONCILE_ERRORS.labels(self.name).inc()
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        delay = min(FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 10), LAST_RETRY_SECONDS) * random.uniform(0.8, 1)
        if isinstance(error, ApiError) and error.overloaded:
            # It is not about this key, so everyone waits, and this key needs no long wait of its own.
            self._paused_until = monotonic() + max(error.retry_after, min(delay, 2))
            delay = min(delay, 2)
        self.add(key, delay)


def _log_line(error: Exception) -> tuple[int, str, Exception]:
    if not isinstance(error, ApiError):
        return logging.ERROR, "reconcile failed: %r", error
    return logging.DEBUG if error.status == 409 else logging.WARNING, "reconcile will be retried: %s", error
