"""Whether the operator is running, as far as this caller can tell. Statuses are only as recent as its last run."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.profile import McpProfile
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import LEASES
from mcp_operator.kube.leader_election import LEASE_SECONDS
from mcp_operator.kube.lease import is_held
from mcp_operator.kube.scope import ALL, NamespaceScope
from mcp_operator.manage.pods import gateway_url, runs_in_pods

CONNECT_SECONDS = 3
POLL_SECONDS = 0.5
USUAL_NAMESPACE = names.MANAGER  # of an install, where the chart lets everyone read the Lease

_OUTDATED = "Statuses may be out of date."


@dataclass(frozen=True)
class OperatorState:
    """What is known of the operator, with a message for the user."""

    state: Literal["running", "stopped", "unknown"]
    message: str
    command: str = ""  # the one to run next
    likely_stopped: bool = False  # unknown, but a usual install would have been seen


async def operator_state(kube: KubeClient, namespace: str, profiles: Sequence[McpProfile]) -> OperatorState:
    """The state of the operator that serves `namespace`, or of any operator if that is empty.

    An operator with --leader-elect renews a Lease. The local runner usually has none, but it serves the gateway of each
    of the namespace's `profiles` from its own process.
    """
    leases, saw_all = await _read_leases(kube, namespace)
    if held := await _held(kube, leases):
        return OperatorState("running", f"The operator renews its Lease in namespace {_namespace_of(held[0])}.")
    served = [profile for profile in profiles if profile.status.gateway]
    if served and not runs_in_pods(served[0]):
        return await _local_runner_state(gateway_url(served[0]))
    if leases:
        where = _namespace_of(leases[0])
        message = f"The operator is not running: nothing renews its Lease in namespace {where}. {_OUTDATED}"
        return OperatorState("stopped", message, f"kubectl get pods -n {where}")
    cause = "it has no Lease" if saw_all else "you may not read its Lease"
    message = f"It is unknown whether the operator is running, because {cause}. {_OUTDATED}"
    return OperatorState("unknown", message, likely_stopped=saw_all and bool(served))


async def wait_for_renewal(kube: KubeClient, namespace: str) -> None:
    """Waits until a held Lease is renewed or runs out, because one whose holder has just gone still looks held."""
    previous: set[str] = set()
    for _ in range(int(LEASE_SECONDS / POLL_SECONDS)):
        leases, _saw_all = await _read_leases(kube, namespace)
        versions = {lease["metadata"]["resourceVersion"] for lease in await _held(kube, leases)}
        if not versions or (previous and versions - previous):
            return
        previous = versions
        await asyncio.sleep(POLL_SECONDS)


async def _held(kube: KubeClient, leases: list[Body]) -> list[Body]:
    if not leases:
        return []
    now = await kube.server_time()
    return [lease for lease in leases if is_held(lease, now)]


async def _read_leases(kube: KubeClient, namespace: str) -> tuple[list[Body], bool]:
    """The operators' Leases that the caller may read, and whether it may read those of every namespace."""
    leases: list[Body] = []
    for where in dict.fromkeys([ALL, namespace, kube.cluster_config.namespace, USUAL_NAMESPACE]):
        try:
            found = await kube.list_all(LEASES, where, fields=f"metadata.name={names.MANAGER}")
        except ApiError as error:
            if error.status != 403:
                raise
            continue
        leases += [lease for lease in found if _serves(lease, namespace)]
        if where == ALL:
            return leases, True
    return leases, False


def _serves(lease: Body, namespace: str) -> bool:
    patterns = lease["metadata"].get("annotations", {}).get(names.NAMESPACES, "*")  # 0.1.0 doesn't list them
    return namespace == ALL or namespace in NamespaceScope(tuple(patterns.split(",")))


def _namespace_of(lease: Body) -> str:
    return str(lease["metadata"]["namespace"])


async def _local_runner_state(url: str) -> OperatorState:
    address = urlsplit(url)
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(address.hostname, address.port), CONNECT_SECONDS)
    except OSError as error:
        message = (
            f"The local runner doesn't answer at {address.netloc}. {_OUTDATED} "
            "Start `mcp-operator run --runner local`, or ask on the machine where it runs."
        )
        refused = isinstance(error, ConnectionRefusedError)
        return OperatorState("stopped" if refused else "unknown", message, likely_stopped=not refused)
    writer.close()
    return OperatorState("running", f"The local runner answers at {address.netloc}.")
