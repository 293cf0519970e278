"""Who is calling, what it may use, and how much of that it is using."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from mcp_operator.access.policy import NamedGrant, ServerAccess, grants_on
from mcp_operator.api.access import AccessRule, Grant
from mcp_operator.api.base import Body
from mcp_operator.relay.downstream.tallies import CallerUsage

log = logging.getLogger("mcp_operator.relay")

Claims = Mapping[str, Any]
Grants = Callable[[str], Sequence[NamedGrant]]
"""From a serverName to the rules that apply to it."""


class Principal:
    """A holder of rights and limits: an McpAgent, a profile's shared token, or a consumer of a shared server.

    It outlasts changes of configuration.
    """

    def __init__(self, profile: str, agent: str = "", grants: Grants | None = None) -> None:
        """Without `grants` it may use everything."""
        self.profile = profile
        self.agent = agent  # empty for the shared token
        self.namespace = ""  # of its profile
        self.consumer = ""  # the namespace, if it is one that a server is shared with
        self.restricted = grants is not None
        self.enabled = True
        self.version = 0  # counts changes of its access
        self.key = b""  # signs its task ids; the same on every replica
        self.owns: Callable[[Claims], bool] = lambda _: True  # whether a JWT with these claims still leads to it
        self.calls_per_minute: int | None = None
        self.max_open_calls: int | None = None
        self.open_calls = 0
        self.slots: dict[Hashable, int] = {}  # its open calls, by upstream session or by the server that they wait for
        self.streams = 0
        self.usage = CallerUsage()
        self._grants = grants or _everything
        self._access: dict[str, ServerAccess] = {}
        self._refusals = (0, 0)  # a second of time.monotonic, and how many of its calls were past a limit in it
        self._spent = 0.0
        self._spent_at = 0.0

    def on(self, server_name: str) -> ServerAccess:
        if (access := self._access.get(server_name)) is None:
            grants = self._grants(server_name) if self.enabled else ()
            access = self._access[server_name] = ServerAccess(server_name, grants)
        return access

    def set_access(self, enabled: bool, grants: Grants | None = None) -> None:
        self.enabled, self._grants = enabled, grants or self._grants
        self._access = {}
        self.version += 1

    def spend_call(self, now: float) -> float:
        """Counts a call and returns 0, or returns the seconds until one is allowed. A token bucket of one minute."""
        if not (limit := self.calls_per_minute):
            return 0
        self._spent = max(0.0, min(self._spent, limit) - (now - self._spent_at) * limit / 60)
        self._spent_at = now
        if self._spent + 1 > limit:
            return (self._spent + 1 - limit) * 60 / limit
        self._spent += 1
        return 0

    def count_refusal(self, now: float) -> int:
        """Returns how many of its calls have been past a limit in this second."""
        second, count = self._refusals
        self._refusals = int(now), count + 1 if second == int(now) else 1
        return self._refusals[1]

    def count_slot(self, slot: Hashable, change: int) -> None:
        if held := self.slots.pop(slot, 0) + change:
            self.slots[slot] = held

    @contextmanager
    def holding(self, slot: Hashable) -> Iterator[None]:
        """For a request that the gateway makes on its behalf."""
        self.count_slot(slot, 1)
        try:
            yield
        finally:
            self.count_slot(slot, -1)

    @property
    def usage_name(self) -> str:
        """In usage and metrics. A consumer may claim any agent's name, so all its agents count as one."""
        return f"namespace/{self.consumer}" if self.consumer else self.agent

    def __str__(self) -> str:
        if self.consumer:
            return f"the namespace {self.consumer}"
        return f"the McpAgent {self.agent}" if self.agent else "this caller"


@dataclass(frozen=True, slots=True)
class Caller:
    """Who sent a request. Equal callers are the same party, also after a token is rotated."""

    principal: Principal
    subject: str = ""  # a JWT's `sub`
    namespace: str = ""  # of a ServiceAccount, or of a consumer
    claims: Claims = field(default_factory=dict, compare=False, repr=False)
    claimed_agent: str = ""  # which of its McpAgents a consumer says is calling; not verified

    @property
    def profile(self) -> str:
        return self.principal.profile

    @property
    def agent(self) -> str:
        return self.principal.agent or self.claimed_agent

    @property
    def name(self) -> tuple[str, ...]:
        """The same on every replica."""
        return self.profile, self.agent, self.subject, self.namespace

    @property
    def is_cut_off(self) -> bool:
        return not self.principal.enabled or not self.principal.owns(self.claims)


def principal_to_evict(holders: Iterable[Principal], newcomer: Principal) -> Principal:
    """At a shared limit: whoever holds the most, if that is far more than the newcomer holds. Else the newcomer."""
    held = Counter(holders)
    largest = max(held, key=held.__getitem__, default=newcomer)
    return largest if held[largest] > 2 * held[newcomer] + 1 else newcomer


def agent_grants(agent: str, rules: Sequence[Body]) -> Grants:
    """A rule that this gateway doesn't understand, such as one with a field of a later release, grants nothing."""
    valid = {}
    for index, rule in enumerate(rules):
        try:
            valid[index] = AccessRule.model_validate(rule)
        except ValidationError:
            log.warning("access[%d] of the McpAgent %s is not understood, and grants nothing.", index, agent)
    return lambda server: grants_on(valid, server)


def _everything(server_name: str) -> Sequence[NamedGrant]:
    return [NamedGrant("sharedToken", Grant())]
