"""One remote server that is shared with many namespaces. It yields its targets as those in trials.py do."""

import time
from collections import Counter

from benchmarks.report import progress
from benchmarks.scale.fleet import NAMESPACE, fleet_of, is_true
from benchmarks.scale.trials import rest, spread
from tests.support.conditions import wait_for
from tests.support.kube import manifest
from tests.support.servers import TOOL_NAMES

OWNER = "server-0"
ALL_NAMESPACES = ""


def trials(count, rest_seconds):
    with fleet_of(1) as fleet:
        teams = [f"team-{number}" for number in range(count)]
        progress(f"Creating {count} namespaces, each with a profile")
        fleet.create_all(manifest("Namespace", team) for team in teams)
        fleet.create_all(_in_each(teams, "McpProfile", "default", {}))
        fleet.kube.patch("McpServer", OWNER, {"spec": {"share": [{"namespaces": ["team-*"]}]}})
        operator = fleet.operator(namespaces=["*"]).start()
        wait_for(fleet.kube, OWNER)

        borrowed = _writes_for(fleet, operator, teams, "shared", {"serverRef": {"namespace": NAMESPACE, "name": OWNER}})
        seconds = [_edit(fleet, operator, count, denied) for denied in (1, 2, 3)]
        fleet.writes_once_quiet(operator.account.user, quiet=6)
        [(_, at_rest, is_quiet)] = rest(fleet, operator, rest_seconds)
        plain = _writes_for(fleet, operator, teams, "plain", {"url": fleet.remote.url})

    subject = f"One server shared with {count} namespaces"
    measured = f"{borrowed:.2f}, against {plain:.2f} for a remote server of each one's own"
    yield f"{subject}: at most 3 writes for each", measured, borrowed <= 3
    yield f"{subject}: no write at rest", at_rest, is_quiet
    yield f"{subject}: an edit reaches all their statuses in under 5 s", spread(seconds), max(seconds) < 5


def _in_each(teams, kind, name, spec):
    return (manifest(kind, name, spec=spec) | {"metadata": {"name": name, "namespace": team}} for team in teams)


def _writes_for(fleet, operator, teams, name, spec):
    """For each namespace, from the creation of one McpServer in each until the operator is quiet."""

    def is_ready(server):
        return server["metadata"]["name"] == name and is_true(server, "Ready")

    before = fleet.writes_once_quiet(operator.account.user, quiet=6)
    with fleet.clock("McpServer", is_ready, len(teams), ALL_NAMESPACES) as wait:
        fleet.create_all(_in_each(teams, "McpServer", name, spec))
        wait(operator.child)
    after = fleet.writes_once_quiet(operator.account.user, quiet=6)
    progress(f"{name}: {dict(Counter(f'{each.verb} {each.resource}' for each in operator.writes()[before:]))}")
    return (after - before) / len(teams)


def _edit(fleet, operator, count, denied):
    """The owner denies one more tool."""

    def has_followed(server):
        return "serverRef" in server["spec"] and server["status"].get("tools") == TOOL_NAMES[denied:]

    fleet.writes_once_quiet(operator.account.user, quiet=2)
    with fleet.clock("McpServer", has_followed, count, ALL_NAMESPACES) as wait:
        started = time.monotonic()
        fleet.kube.patch("McpServer", OWNER, {"spec": {"tools": {"deny": TOOL_NAMES[:denied]}}})
        return wait(operator.child) - started
