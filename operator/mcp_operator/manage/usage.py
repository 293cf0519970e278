"""What a profile's agents have called, gathered from every replica of its gateway under the user's own rights."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import aiohttp
from pydantic import ValidationError

from mcp_operator.api import names
from mcp_operator.api.profile import McpProfile
from mcp_operator.contract.usage import FAILURES, GRANTED_BY, PATH, REFUSALS, CallCount, UsageReport
from mcp_operator.kube.client import KubeClient
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.gateways import connect_to_pod, stored_token
from mcp_operator.manage.pods import Pod, gateway_pods, gateway_url, runs_in_pods

REPORT_SECONDS = 15


@dataclass(frozen=True)
class Usage:
    """The reports of the replicas that answered, and why each of the others did not."""

    reports: Sequence[UsageReport]
    missing: Sequence[str] = ()

    @property
    def counts(self) -> list[CallCount]:
        return [count for report in self.reports for count in report.counts]

    @property
    def since(self) -> float:
        return min(report.since for report in self.reports)

    @property
    def period(self) -> str:
        """What the counts cover. A replica keeps them in memory, so they end with it."""
        now, newest = max(report.now for report in self.reports), max(report.since for report in self.reports)
        text = f"Counted since {timestamp(self.since)} ({age(now - self.since)})"
        if len(self.reports) + len(self.missing) == 1:
            return f"{text}, when the gateway started."
        return (
            f"{text} by {len(self.reports)} of {len(self.reports) + len(self.missing)} gateway replicas, the newest "
            f"since {timestamp(newest)}. Calls to replicas that have stopped are not known."
        )


@dataclass
class UsageTotal:
    """The calls that have some of agent, server and tool in common."""

    group: dict[str, str]
    outcomes: Counter[str] = field(default_factory=Counter)
    seconds: float = 0  # of those that weren't refused
    last: float = 0

    @property
    def calls(self) -> int:
        return self.outcomes.total()

    @property
    def errors(self) -> int:
        return sum(self.outcomes[each] for each in FAILURES)

    @property
    def refused(self) -> int:
        return sum(self.outcomes[each] for each in REFUSALS)

    @property
    def mean_ms(self) -> float | None:
        sent = self.calls - self.refused
        return round(self.seconds / sent * 1000, 1) if sent else None


async def read_usage(kube: KubeClient, profile: McpProfile) -> Usage:
    """Raises ManageError if no replica answers."""
    gateway_url(profile)  # says so if there is no gateway yet
    token = await stored_token(kube, profile.namespace, names.usage_secret(profile.name), names.USAGE_TOKEN_KEY)
    if not runs_in_pods(profile):
        return Usage([await _fetch(gateway_url(profile), token, f"The local runner at {gateway_url(profile)}")])
    pods = await gateway_pods(kube, profile)
    answers = await asyncio.gather(*(_ask_pod(kube, pod, token) for pod in pods))
    missing = [each for each in answers if isinstance(each, str)]
    if reports := [each for each in answers if isinstance(each, UsageReport)]:
        return Usage(reports, missing)
    raise ManageError(missing[0] if missing else f"Profile {profile.name} has no gateway pod. Run: kubectl mcp doctor")


def totals(counts: Iterable[CallCount], by: Sequence[str]) -> list[UsageTotal]:
    """Sorted by `by`, which names any of `agent`, `server` and `tool`."""
    found: dict[tuple[str, ...], UsageTotal] = {}
    for count in counts:
        values = {"agent": count.agent, "server": count.server, "tool": subject_of(count.method, count.name)}
        group = {key: values[key] for key in by}
        total = found.setdefault(tuple(group.values()), UsageTotal(group))
        total.outcomes[count.outcome] += count.calls
        total.seconds += 0 if count.outcome in REFUSALS else count.seconds
        total.last = max(total.last, count.last)
    return [found[key] for key in sorted(found)]


def subject_of(method: str, name: str) -> str:
    """A tool's name, or else the method with what it named."""
    return name if GRANTED_BY.get(method) == "tools" else f"{method} {name}".rstrip()


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def age(seconds: float) -> str:
    """In the largest unit that gives at least 2, as kubectl does."""
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{int(seconds // n)}{unit}" for unit, n in units if seconds >= 2 * n), f"{max(int(seconds), 0)}s")


def ago(when: float) -> str:
    return f"{age(time.time() - when)} ago"


async def _ask_pod(kube: KubeClient, pod: Pod, token: str) -> UsageReport | str:
    answer: UsageReport | str
    try:
        async with connect_to_pod(kube, pod) as url:
            answer = await _fetch(url, token, "It")
    except* ManageError as failures:
        answer = f"The calls to pod {pod.name} are not known. {failures.exceptions[0]}"
    return answer


async def _fetch(url: str, token: str, gateway: str) -> UsageReport:
    headers, timeout = {"Authorization": f"Bearer {token}"}, aiohttp.ClientTimeout(REPORT_SECONDS)
    try:
        async with aiohttp.request("GET", url + PATH, headers=headers, timeout=timeout, allow_redirects=False) as reply:
            if reply.status == 401:
                raise ManageError(f"{gateway} has not loaded the usage token yet. Try again in a moment.")
            if reply.status == 404:
                raise ManageError(f"{gateway} does not report usage: it is starting, or is of an older release.")
            return UsageReport.model_validate_json(await reply.read())
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ManageError(f"{gateway} does not answer ({str(error) or 'timed out'}).") from error
    except ValidationError as error:
        raise ManageError(f"{gateway} sent a report that this release can't read.") from error
