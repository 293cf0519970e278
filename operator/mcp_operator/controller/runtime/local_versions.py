"""`updateStrategy: Verified` for the local runner, whose servers are processes that end with the operator.

The last version that served is kept in a Secret, so that a restarted operator starts it again beside its candidate.
"""

from mcp_operator.api import names
from mcp_operator.api.conditions import Reason
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import UNPACK_ERRORS, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.controller.ownership import owned_by
from mcp_operator.controller.runtime.versions import Versions, has_given_up
from mcp_operator.kube.data import encode_data, is_own, secret_data
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.reference_cache import NamespacedObjects

SERVING_KEY = "serving.json.gz"


async def verified_versions(
    server: McpServer, current: Upstream, serving: Upstream | None, report: Report | None, objects: NamespacedObjects
) -> Versions:
    """`serving` is what the gateway routes to, if anything, and `report` is the gateway's report on that."""
    name = names.server_workload(server.name)
    found = await objects.get(SECRETS, name)
    is_ours = found is None or is_own(found)
    kept = _unpack(secret_data(found).get(SERVING_KEY, b"")) if is_ours else None
    if serving and report and report.reason == Reason.CONNECTED and not (kept and kept.same_connection(serving)):
        kept = serving
        if is_ours:
            data = encode_data({SERVING_KEY: kept.pack()})
            await objects.save(SECRETS, found, {"metadata": owned_by(server, name, "server", found), "data": data})
    previous = serving or kept
    if not previous or previous.same_connection(current) or has_given_up(report):
        return Versions(current)
    never_worked = report and report.reason != Reason.CONNECTING and not (kept and kept.same_connection(previous))
    return Versions(current) if never_worked else Versions(current, previous.with_settings_of(current))


def _unpack(packed: bytes) -> Upstream | None:
    try:
        return Upstream.unpack(packed)
    except UNPACK_ERRORS:
        return None


async def forget_version(server: McpServer, objects: NamespacedObjects) -> None:
    """A server that is new to the operator has nothing stored, which spares a request."""
    is_new = server.status.observed_generation < 1 or server.metadata.generation == 1
    if is_new and server.spec.update_strategy != "Verified":
        return
    found = await objects.get(SECRETS, names.server_workload(server.name))
    if found and is_own(found) and SERVING_KEY in found.get("data", {}):
        await objects.delete(SECRETS, found)
