"""Binds a server's task ids to the agent that they were given to.

The agent sees the id with a signature after it, which any replica can check without having seen the task. The shared
token may use everything, so its ids pass unchanged.
"""

import hmac

from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member

_SIGNATURE_BYTES = 12


def sign_task_ids(caller: Caller, server_name: str, message: Json, is_about_task: bool) -> None:
    """In a result, or in the params of a server's notification or request."""
    holders = [member(message, "task"), member(member(message, "_meta"), frames.RELATED_TASK_KEY)]
    if is_about_task:
        holders.append(message)
    if is_about_task and "tasks" in message:
        message["tasks"] = frames.array(message, "tasks")
        holders += message["tasks"]
    for holder in holders:
        if type(holder) is dict and type(task_id := holder.get("taskId")) is str:
            holder["taskId"] = f"{task_id}.{_signature(caller, server_name, task_id)}"


def sign_in_frame(caller: Caller, server_name: str, frame: Json) -> None:
    """For a server's notification or request."""
    if caller.principal.restricted:
        sign_task_ids(caller, server_name, member(frame, "params"), "tasks" in frame["method"].split("/"))


def own_task_id(caller: Caller, server_name: str, signed: object) -> str | None:
    """The server's id for it, if this caller was given the task by this server."""
    task_id, _, signature = signed.rpartition(".") if type(signed) is str else ("", "", "")
    is_own = signature.isascii() and hmac.compare_digest(signature, _signature(caller, server_name, task_id))
    return task_id if is_own else None


def restore_task_ids(caller: Caller, server_name: str, message: Json, is_about_task: bool) -> None:
    """In the params of a client's request. Raises RpcError for another caller's task."""
    meta = member(message, "_meta")
    holders = [member(meta, frames.RELATED_TASK_KEY)] if frames.RELATED_TASK_KEY in meta else []
    for holder in [*holders, message] if is_about_task else holders:
        task_id = own_task_id(caller, server_name, holder.get("taskId"))
        if task_id is None or sum(frames.fold_case(key) == "taskid" for key in holder) > 1:
            raise RpcError(frames.INVALID_PARAMS, f"{server_name} has given this caller no task of that id.")
        holder["taskId"] = task_id


def restored_answer(caller: Caller, server_name: str, answer: Json) -> Json:
    """A client's answer to a server's request, or an error in its place if it names another caller's task."""
    try:
        if caller.principal.restricted:
            restore_task_ids(caller, server_name, member(answer, "result"), False)
    except RpcError as error:
        return error.frame()
    return answer


def _signature(caller: Caller, server_name: str, task_id: str) -> str:
    signed = frames.encode(("task", caller.name, server_name, task_id))
    return hmac.digest(caller.principal.key, signed, "sha256")[:_SIGNATURE_BYTES].hex()
