"""The consumer's side: from a `serverRef` to the owner's gateway. No message tells more than the share does."""

from mcp_operator.access.policy import is_shared_with
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.reasons import meaning_of
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import HttpTarget
from mcp_operator.contract.sharing import share_token
from mcp_operator.controller.result import Waiting
from mcp_operator.controller.state import StateStore
from mcp_operator.controller.status.connection import ConnectionStatus
from mcp_operator.plan.namespace import Refusal


def share_target(server: McpServer, state: StateStore) -> HttpTarget | Refusal | Waiting | None:
    """None for a server with no serverRef."""
    if not (ref := server.spec.server_ref):
        return None
    owner = _owner(server, state)
    if not owner:
        return Refusal(
            Reason.NOT_SHARED,
            f"No McpServer {ref} is shared with the namespace {server.namespace}. "
            "Check spec.serverRef, or ask its owner to add this namespace to its spec.share.",
        )
    if not owner.spec.enabled:
        return Refusal(Reason.NOT_SHARED, f"The McpServer {ref} has been disabled by its owner.")
    if not (endpoint := state.shares.endpoint(owner)):
        return Waiting(f"the McpServer {ref}")
    if not endpoint.url:
        return Refusal(Reason.UNREACHABLE, f"No gateway of its own namespace serves {ref}. Ask its owner.")
    headers = {"Authorization": f"Bearer {share_token(endpoint.key, server.namespace)}"}
    return HttpTarget(kind="streamable-http", url=endpoint.url, headers=headers, direct=True, is_share=True)


def owner_outage(server: McpServer, state: StateStore) -> ConnectionStatus | None:
    """The owner's gateway goes on listing the tools of a server that is down. Only the reason is passed on."""
    owner = _owner(server, state)
    serving = owner and owner.status.condition(ConditionType.SERVING)
    if not serving or serving.status != "False" or not meaning_of(serving.reason).failed:
        return None
    message = f"{server.spec.server_ref} is not serving in its own namespace ({serving.reason}). Ask its owner."
    return ConnectionStatus(Reason.UNREACHABLE, message)


def _owner(server: McpServer, state: StateStore) -> McpServer | None:
    ref = server.spec.server_ref
    owner = state.servers.get(ref.namespace, ref.name) if ref else None
    if not owner or owner.metadata.deletion_timestamp:
        return None
    return owner if is_shared_with(owner.spec.share, server.namespace) else None
