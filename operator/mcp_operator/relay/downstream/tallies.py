"""Counts of calls, kept in memory. Every call adds to them, so they are plain numbers, summed only on demand."""

import time
from collections import deque
from collections.abc import Container

from mcp_operator.contract.usage import FAILURES, MINUTES_KEPT, OTHER, REFUSALS
from mcp_operator.relay import limits

TallyKey = tuple[str, str, str, str]  # server, method, name, outcome


class Tally:
    """The calls of one kind."""

    __slots__ = ("calls", "key", "last", "seconds")

    def __init__(self, key: TallyKey) -> None:
        self.key = key
        self.calls = 0
        self.seconds = 0.0
        self.last = 0.0


class Tallies(dict[TallyKey, Tally]):
    """A bounded number of tallies, by server, method, name and outcome."""

    def find(self, key: TallyKey) -> Tally:
        """Adds it if it is new. Past the limit, names are no longer told apart."""
        server, method, name, outcome = key
        most = limits.TALLIES // 4 if method == "resources/read" else limits.TALLIES  # URIs leave room for tools
        if name and len(self) >= most and key not in self:
            key = server, method, OTHER, outcome
        return self.get(key) or self.setdefault(key, Tally(key))


class CallerUsage:
    """What one McpAgent, or a profile's shared token, has called. No caller's counts crowd out another's."""

    def __init__(self) -> None:
        self.tallies = Tallies()
        # Each has the time, the seconds taken, the kind and the JWT's subject.
        self.recent: deque[tuple[float, float, Tally, str]] = deque(maxlen=limits.RECENT_CALLS)

    def keep_servers(self, servers: Container[str]) -> None:
        self.tallies = Tallies({key: each for key, each in self.tallies.items() if not key[0] or key[0] in servers})


class MinuteTally:
    __slots__ = ("calls", "end", "errors", "refused", "seconds")

    def __init__(self, now: float) -> None:
        self.end = (int(now) // 60 + 1) * 60
        self.calls = self.errors = self.refused = 0
        self.seconds = 0.0


class ServerUsage:
    """The calls to one server. They are counted apart from their callers', so that deleting an McpAgent lowers none."""

    def __init__(self) -> None:
        self.tools = Tallies()
        self.minutes: deque[MinuteTally] = deque(maxlen=MINUTES_KEPT)
        self._minute = MinuteTally(time.time() - 60)

    def add(self, key: TallyKey, now: float, seconds: float) -> None:
        _, method, _, outcome = key
        if now >= (minute := self._minute).end:
            self.minutes.append(minute := MinuteTally(now))
            self._minute = minute
        minute.calls += 1
        if outcome in REFUSALS:
            minute.refused += 1
        else:
            minute.seconds += seconds
            minute.errors += outcome in FAILURES
        if method == "tools/call":
            tally = self.tools.get(key) or self.tools.find(key)
            tally.calls += 1
            tally.seconds += seconds
