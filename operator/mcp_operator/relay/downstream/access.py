"""Access: whether a request may go to its server. Every route's requests are judged here, and nowhere else."""

from mcp_operator.relay.downstream.call import Call, Target
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import RpcError
from mcp_operator.relay.upstream.session import UpstreamSession

_CALL_KEYS = frozenset(("name", "arguments", "_meta"))


def check_access(call: Call, target: Target, session: UpstreamSession | None) -> None:
    """Raises RpcError. It judges `call.params`, which is what the server gets.

    Without a session only the tool's name can be judged. The pipeline then asks again once it has one.
    """
    backend, tool = target
    if call.method != "tools/call" or tool is None or not backend.server:
        return
    policy = backend.server.upstream.tools
    if not policy.restricts:
        return
    if frames.has_twin(call.params, _CALL_KEYS):
        raise RpcError(frames.INVALID_PARAMS, "The parameters have two keys that differ only in case.")
    if session and tool in session.catalog.served(policy):
        return
    if not policy.allows(tool):
        problem = "is not allowed by spec.tools"
    elif not session:
        return
    elif tool in session.catalog.tools:
        problem = "is withheld until someone approves its definition"
    else:
        problem = "does not exist"
    raise RpcError(frames.INVALID_PARAMS, f"The tool {tool!r} of {backend.name} {problem}.")
