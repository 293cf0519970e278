"""The gateway's metrics, and the writer of its call log."""

import asyncio
import collections
import logging
import sys
from typing import ClassVar, Literal, get_args

import orjson
from prometheus_client import Counter, Gauge, Histogram

log = logging.getLogger("mcp_operator.relay.calls")

Outcome = Literal["ok", "tool_error", "error", "refused", "limited", "unavailable", "timeout", "cancelled"]

CALLS = Counter("mcp_gateway_calls", "Requests of agents to servers.", ["profile", "server", "outcome"])
SECONDS = Histogram(
    "mcp_gateway_call_duration_seconds",
    "From a client's request until its reply.",
    ["profile", "server"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
)
REJECTED = Counter("mcp_gateway_rejected_requests", "HTTP requests that were not let in.", ["status"])
OPEN_CALLS = Gauge("mcp_gateway_open_calls", "Calls in flight.")
SESSIONS = Gauge("mcp_gateway_sessions", "Legacy sessions that this replica knows.")
SERVERS = Gauge("mcp_gateway_servers", "Servers, by the reason of their connection.", ["reason"])

_FLUSH_SECONDS = 0.1


class CallLog:
    """Writes the lines of `logs.JsonFormatter` in batches: through `logging`, a line costs as much as the call."""

    def __init__(self) -> None:
        self._lines = bytearray()  # not a list: each result of orjson takes 4 KiB, however short

    def add(self, line: dict[str, object]) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        try:
            self._lines += orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
        except TypeError:  # a lone surrogate in a name that the client sent
            self.add(
                {
                    key: ascii(value) if type(value) is str and not value.isascii() else value
                    for key, value in line.items()
                }
            )

    def flush(self) -> None:
        if self._lines:
            text, self._lines = self._lines.decode(), bytearray()
            sys.stderr.write(text)
            sys.stderr.flush()


class Meter:
    """The metrics of one server of one profile."""

    # With the local runner, several namespaces may have the same labels. The series last until none has them.
    _users: ClassVar[collections.Counter[tuple[str, str]]] = collections.Counter()

    def __init__(self, profile: str, server: str) -> None:
        self._labels = (profile, server)
        self._users[self._labels] += 1
        self._seconds: Histogram | None = None
        self._counters: dict[str, Counter] = {}

    def record(self, seconds: float, outcome: Outcome) -> None:
        profile, server = self._labels
        if self._seconds is None:
            self._seconds = SECONDS.labels(profile, server)
        if outcome not in self._counters:
            self._counters[outcome] = CALLS.labels(profile, server, outcome)
        self._counters[outcome].inc()
        self._seconds.observe(seconds)

    def retire(self) -> None:
        self._users[self._labels] -= 1
        if not self._users[self._labels]:
            del self._users[self._labels]
            SECONDS.remove(*self._labels)
            for outcome in get_args(Outcome):
                CALLS.remove(*self._labels, outcome)
        self._seconds, self._counters = None, {}
