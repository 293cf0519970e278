"""Hands each key of the work queue to its reconciler, and schedules the next reconcile from the result."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from time import monotonic

from mcp_operator.controller import metrics
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.keys import Key, KeyKind
from mcp_operator.controller.result import Requeue, Result
from mcp_operator.kube.client import ApiError, StaleReadError
from mcp_operator.kube.lease import LeaseLost

log = logging.getLogger(__name__)

MAX_PAUSE_SECONDS = 2.0


class Dispatcher:
    """Runs the work queue's workers. A failed reconcile is retried with a backoff."""

    def __init__(
        self, context: ControllerContext, reconcilers: Mapping[KeyKind, Callable[[Key], Awaitable[Result]]]
    ) -> None:
        self._queue = context.queue
        self._state = context.state
        self._reconcilers = reconcilers
        for kind in reconcilers:
            metrics.QUEUE_DEPTH.labels(kind).set_function(partial(self._depth, kind))

    async def run(self) -> None:
        await self._queue.run(self._dispatch)

    async def _dispatch(self, key: Key) -> None:
        began = monotonic()
        try:
            result = await self._reconcilers[key.kind](key)
        except LeaseLost:
            raise
        except Exception as error:  # noqa: BLE001  # one key's failure must not stop the others
            _report_failure(key, error)
            self._retry(key, error)
        else:
            self._queue.reset_failures(key)
            if isinstance(result, Requeue):
                self._state.enqueue(key, result.priority, after=result.after)
        metrics.RECONCILE_SECONDS.labels(key.kind).observe(monotonic() - began)

    def _retry(self, key: Key, error: Exception) -> None:
        priority = self._state.priority_of(key)
        if isinstance(error, ApiError) and error.overloaded:  # this key isn't the cause, so all keys wait, briefly
            self._queue.pause(max(error.retry_after, self._queue.retry(key, priority, at_most=MAX_PAUSE_SECONDS)))
        else:
            self._queue.retry(key, priority)

    def _depth(self, kind: KeyKind) -> int:
        return sum(key.kind == kind for key in self._queue.backlog())


def _report_failure(key: Key, error: Exception) -> None:
    extra = {"fields": {"key": str(key)}}
    if isinstance(error, ApiError) and error.namespace_terminating:
        log.debug("the namespace is being deleted", extra=extra)
        return
    metrics.RECONCILE_ERRORS.labels(key.kind).inc()
    if isinstance(error, StaleReadError | ApiError):
        conflict = isinstance(error, StaleReadError) or error.status == 409
        log.log(logging.DEBUG if conflict else logging.WARNING, "reconcile will be retried: %s", error, extra=extra)
    else:
        log.error("reconcile failed: %r", error, exc_info=error, extra=extra)
