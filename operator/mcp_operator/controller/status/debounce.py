"""Holds back status writes that would be outdated at once.

Most connections are up in a moment, so nobody would read `Connecting`. A flapping server would write without end.
"""

import asyncio
from dataclasses import dataclass
from time import monotonic

from mcp_operator.contract.report import Report
from mcp_operator.controller.keys import Key
from mcp_operator.kube.workqueue import WorkQueue

QUIET_SECONDS = 1.5
MAX_GRACE_SECONDS = 60.0
TICK_SECONDS = 0.25

# A server may change its report this many times in a row, and after that once in so many seconds.
FLAP_BURST = 10
FLAP_SECONDS = 5.0

FIRST_REPORT = "the gateway's first report"


@dataclass(slots=True)
class _GracePeriod:
    on: str
    since: float
    at_least: float
    over: bool = False


class StatusDebouncer:
    """Grace periods for resources that wait, and a rate limit on each server's reports."""

    def __init__(self, queue: WorkQueue[Key]) -> None:
        self._queue = queue
        self._waits: dict[Key, _GracePeriod] = {}
        self._last_activity = 0.0
        self._reports: dict[Key, tuple[Report, float]] = {}  # with the time at which its burst is restored in full

    def within_grace(self, key: Key, on: str, at_least: float) -> bool:
        """True for `at_least` seconds, and for longer while the operator is busy. The key is enqueued when it ends."""
        wait = self._waits.get(key)
        if not wait or wait.on != on:
            wait = self._waits[key] = _GracePeriod(on, monotonic(), max(at_least, QUIET_SECONDS))
        return not wait.over

    def awaits_report(self, key: Key, at_least: float) -> bool:
        return self.within_grace(key, FIRST_REPORT, at_least)

    def stop_waiting(self, key: Key) -> None:
        """The wait for a report outlasts a finished reconcile: only the report ends it."""
        if (wait := self._waits.get(key)) and wait.on != FIRST_REPORT:
            del self._waits[key]

    def last_report(self, key: Key) -> Report | None:
        return self._reports[key][0] if key in self._reports else None

    def steady(self, key: Key, report: Report) -> Report:
        """The report to use: this one, or while the server flaps too fast, the last that was let through."""
        now = monotonic()
        if self._waits.pop(key, None):
            self._last_activity = now
        last, restored_at = self._reports.get(key, (None, 0.0))
        if report == last:
            return report
        too_soon = restored_at - FLAP_BURST * FLAP_SECONDS - now
        flapped = last and last.revision == report.revision
        if last and flapped and too_soon > 0:
            self._queue.add(key, after=too_soon)
            return last
        self._reports[key] = report, max(restored_at, now) + FLAP_SECONDS if flapped else 0.0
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
            extended = 0 if now - self._last_activity > QUIET_SECONDS else MAX_GRACE_SECONDS
            for key, wait in self._waits.items():
                if not wait.over and now - wait.since > max(wait.at_least, extended):
                    wait.over = True
                    self._queue.add(key)
