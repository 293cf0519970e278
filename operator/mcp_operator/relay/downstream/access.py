"""Access: whether a request may go to its server. Every route's requests are judged here, and nowhere else."""

from functools import partial

from mcp_operator.access.cel import Expression
from mcp_operator.relay.downstream import visibility
from mcp_operator.relay.downstream.backend import Backend
from mcp_operator.relay.downstream.call import Call, Denied, Target
from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.arguments import CALL_KEYS, judged_arguments
from mcp_operator.relay.protocol.frames import Json, RpcError, member, required
from mcp_operator.relay.upstream.pagination import LISTS
from mcp_operator.relay.upstream.session import UpstreamSession

TASK_METHODS = ("tasks/get", "tasks/result", "tasks/update", "tasks/cancel")
_SUBJECT_KEYS = frozenset(("name", "uri", "ref", "type", "_meta"))


def check_access(call: Call, target: Target, session: UpstreamSession | None) -> None:
    """Raises RpcError. It judges `call.params`, which is what the server gets.

    Without a session a tool's definition may be unknown. The pipeline then asks again once it has one.
    """
    check_rules(call, target, session)
    if call.method == "tools/call" and target.name is not None:
        _check_tool_policy(call, target.backend, target.name, session)
        if call.client.caller.principal.consumer:
            _check_shown_name(call, target.backend, target.name)


def check_rules(call: Call, target: Target, session: UpstreamSession | None) -> None:
    """The part of `check_access` that open calls are held to as well."""
    backend, caller = target.backend, call.client.caller
    whole = caller.principal.on(backend.name).whole
    if call.method == "tools/call":
        if not whole:
            _check_tool(call, backend, target.name or "", session)
    elif not whole or backend.filters.restricts:
        _check_other(caller, backend, call.method, call.params)


def check_resource(caller: Caller, backend: Backend, uri: str) -> None:
    if not caller.principal.on(backend.name).allows_resource(uri):
        raise _denied(caller, f"no rule grants the resource {uri[:200]!r} of {backend.name}")
    if not visibility.serves_resource(backend, uri):
        raise Denied(f"The resource {uri[:200]!r} of {backend.name} is not allowed by spec.resources.")


def _check_prompt(caller: Caller, backend: Backend, name: str) -> None:
    if not caller.principal.on(backend.name).allows_prompt(name):
        raise _denied(caller, f"no rule grants the prompt {name[:200]!r} of {backend.name}")
    if not visibility.serves_prompt(backend, name):
        raise Denied(f"The prompt {name[:200]!r} of {backend.name} is not allowed by spec.prompts.")


def _check_tool(call: Call, backend: Backend, tool: str, session: UpstreamSession | None) -> None:
    caller = call.client.caller
    access = caller.principal.on(backend.name)
    _refuse_case_variants(call.params, CALL_KEYS)
    catalog = session.catalog if session else backend.catalog(call.client)
    definition = catalog.tools.get(tool) if catalog else None
    if definition is None and not (session or backend.has_idle_catalog(call.client)) and access.names_tool(tool):
        return
    decision = access.judge_tool(tool, definition or {}, partial(_arguments, call.params), caller.claims)
    if not decision.granted:
        raise _denied(caller, decision.problem)


def _arguments(params: Json, when: Expression) -> Json:
    return judged_arguments(params, when.names, read_all=when.reads_all_arguments)


def _check_other(caller: Caller, backend: Backend, method: str, params: Json) -> None:
    access = caller.principal.on(backend.name)
    _refuse_case_variants(params, _SUBJECT_KEYS)
    if method == "completion/complete":
        _refuse_case_variants(params := member(params, "ref"), _SUBJECT_KEYS)
        method = {"ref/prompt": "prompts/get", "ref/resource": "resources/read"}.get(required(params, "type"), method)
    if method == "prompts/get":
        _check_prompt(caller, backend, required(params, "name"))
    elif method == "resources/read":
        check_resource(caller, backend, required(params, "uri"))
    elif method in LISTS or (method in TASK_METHODS and access.grants_tools):
        return  # a list is filtered on its way back, and a task's id has to be the caller's own
    elif not access.whole:
        raise _denied(caller, f"{method[:200]} needs a rule that grants all of {backend.name}")
    elif frames.fold_case(method).startswith(("resources/", "prompts/", "completion/")):
        raise Denied(f"The gateway can't apply spec.resources and spec.prompts of {backend.name} to this request.")


def _check_tool_policy(call: Call, backend: Backend, tool: str, session: UpstreamSession | None) -> None:
    if not backend.server or not (policy := backend.server.upstream.tools).restricts:
        return
    _refuse_case_variants(call.params, CALL_KEYS)
    if session and tool in session.catalog.served(policy):
        return
    catalog = session.catalog if session else backend.server.catalog if backend.has_idle_catalog(call.client) else None
    if not policy.allows(tool):
        problem = "is not allowed by spec.tools"
    elif not catalog or tool in catalog.served(policy):
        return
    elif tool in catalog.tools:
        problem = "is withheld until someone approves its definition"
    else:
        problem = "does not exist"
    raise RpcError(frames.INVALID_PARAMS, f"The tool {tool!r} of {backend.name} {problem}.")


def _refuse_case_variants(params: Json, keys: frozenset[str]) -> None:
    if frames.has_case_variant(params, keys):
        raise RpcError(frames.INVALID_PARAMS, "The parameters have two keys that differ only in case.")


def _check_shown_name(call: Call, backend: Backend, tool: str) -> None:
    """A consumer's rules know a renamed tool only by its new name, so its old one would get past them."""
    if backend.server and backend.server.upstream.tools.names.get(tool, tool) != call.request.name:
        raise RpcError(frames.INVALID_PARAMS, f"The tool {tool!r} of {backend.name} does not exist.")


def _denied(caller: Caller, problem: str) -> Denied:
    return Denied(f"Access is denied to {caller.principal}: {problem}.")
