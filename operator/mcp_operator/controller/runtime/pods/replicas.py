"""What the replicas of one gateway report. Gateway pods are all that the operator ever dials."""

import asyncio
from collections.abc import Callable, Collection

import aiohttp
from yarl import URL

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.report import Report
from mcp_operator.controller.runtime.pods.observed import ObservedPod
from mcp_operator.relay.report_stream import ReportStreamError, follow_reports
from mcp_operator.workloads.workload import RELAY_PORT

RETRY_SECONDS = 1.0
FAILURES_IGNORED = 3  # a stream also breaks just before its pod is known to be gone


class Replica:
    """The latest reports of one gateway pod, or why its stream fails."""

    def __init__(self) -> None:
        self.reports: dict[str, Report] = {}
        self.problem = ""


class GatewayReplicas:
    """Follows the report stream of each ready pod of one gateway."""

    def __init__(
        self, http: aiohttp.ClientSession, on_report: Callable[[str], None], on_change: Callable[[], None]
    ) -> None:
        self._http = http
        self._on_report = on_report
        self._on_change = on_change
        self._followed: dict[tuple[str, str, str], tuple[Replica, asyncio.Task[None]]] = {}

    def follow(self, pods: Collection[ObservedPod], token: str) -> None:
        wanted = {(pod.uid, pod.address, token) for pod in pods}
        if wanted == self._followed.keys():
            return
        for gone in self._followed.keys() - wanted:
            self._followed.pop(gone)[1].cancel()
        for new in sorted(wanted - self._followed.keys()):
            replica, origin = Replica(), URL.build(scheme="http", host=new[1], port=RELAY_PORT)
            self._followed[new] = replica, asyncio.create_task(self._listen(replica, str(origin), token))
        self._on_change()

    def keep_only(self, servers: Collection[str]) -> None:
        for replica, _ in self._followed.values():
            replica.reports = {key: report for key, report in replica.reports.items() if key in servers}

    def close(self) -> None:
        for _, task in self._followed.values():
            task.cancel()

    def __len__(self) -> int:
        return len(self._followed)

    @property
    def problem(self) -> str:
        return next((replica.problem for replica, _ in self._followed.values() if replica.problem), "")

    def report(self, server: str, revision: str) -> Report | None:
        """An agent may reach any replica, so the worst report counts, and success needs all of them."""
        reported = self.each_report(server)
        current = [report for report in reported if report and report.revision == revision]
        worst = min(current, key=lambda report: _RANKS.get(report.reason, 0), default=None)
        return None if worst and worst.reason == Reason.CONNECTED and len(current) < len(reported) else worst

    def each_report(self, server: str) -> list[Report | None]:
        return [replica.reports.get(server) for replica, _ in self._followed.values()]

    def have_drained(self, server: str, revision: str) -> bool:
        """Whether every replica routes to this revision, and has no open call on an earlier one."""
        reported = self.each_report(server)
        return bool(reported) and all(
            each and each.revision == revision and each.draining is False for each in reported
        )

    async def _listen(self, replica: Replica, origin: str, token: str) -> None:
        failures = 0

        def opened() -> None:
            nonlocal failures
            failures = 0
            self._set_problem(replica, "")

        while True:
            try:
                async for server, report in follow_reports(self._http, origin, token, opened):
                    replica.reports[server] = report
                    self._on_report(server)
            except ReportStreamError as error:
                replica.reports.clear()
                failures += 1
                if failures > FAILURES_IGNORED:
                    self._set_problem(replica, str(error))
            await asyncio.sleep(RETRY_SECONDS)

    def _set_problem(self, replica: Replica, problem: str) -> None:
        if bool(problem) != bool(replica.problem):
            replica.problem = problem
            self._on_change()


_RANKS = {Reason.CONNECTING: 1, Reason.IDLE: 2, Reason.CONNECTED: 3}
