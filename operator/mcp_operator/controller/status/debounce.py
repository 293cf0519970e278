"""When not to write a status yet.

Most connections are up in a moment, and `Connecting` would be a write that nobody reads. A flapping server would
write without end.
"""

import asyncio
from dataclasses import dataclass
from time import monotonic

from mcp_operator.contract.report import Report
from mcp_operator.controller.context import ControllerContext, Key

QUIET_SECONDS = 1.5
MAX_WAIT_SECONDS = 60.0
TICK_SECONDS = 0.25

# A server may change its report this many times in a row, and after that once in so many seconds.
FLAP_BURST = 10
FLAP_SECONDS = 5.0


@dataclass(slots=True)
class _Wait:
    since: float
    at_least: float
    over: bool = False


class StatusDebouncer:
    def __init__(self, context: ControllerContext) -> None:
        self._enqueue = context.enqueue
        self._queue = context.queues["server"]
        self._waits: dict[Key, _Wait] = {}
        self._last_activity = 0.0
        self._reports: dict[Key, tuple[Report, float]] = {}  # with the time at which its flaps are paid off

    def waits_for(self, key: Key, at_least: float = 0) -> bool:
        """True for a short while, and for longer while others are still coming up, as this one may be next."""
        return not self._waits.setdefault(key, _Wait(monotonic(), max(at_least, QUIET_SECONDS))).over

    def arrived(self, key: Key) -> None:
        if self._waits.pop(key, None):
            self._last_activity = monotonic()

    def last_report(self, key: Key) -> Report | None:
        return self._reports[key][0] if key in self._reports else None

    def steady(self, key: Key, report: Report) -> Report:
        """The report to go by: this one, or while the server flaps too fast, the last that was let through."""
        last, paid_at = self._reports.get(key, (None, 0.0))
        if report == last:
            return report
        now = monotonic()
        too_soon = paid_at - FLAP_BURST * FLAP_SECONDS - now
        if last and last.revision == report.revision and too_soon > 0:
            self._enqueue(key, too_soon)
            return last
        flapped = last and last.revision == report.revision
        self._reports[key] = report, max(paid_at, now) + FLAP_SECONDS if flapped else 0.0
        return report

    def forget(self, key: Key) -> None:
        self._waits.pop(key, None)
        self._reports.pop(key, None)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            now = monotonic()
            if self._queue.has_backlog:
                self._last_activity = now
            most = 0 if now - self._last_activity > QUIET_SECONDS else MAX_WAIT_SECONDS
            for key, wait in self._waits.items():
                if not wait.over and now - wait.since > max(wait.at_least, most):
                    wait.over = True
                    self._enqueue(key, 0)
