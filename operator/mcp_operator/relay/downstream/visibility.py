"""What a caller may see of a server: the server's own filters, narrowed by the caller's rules."""

from collections.abc import Callable

from mcp_operator.api.globs import passes, uri_passes
from mcp_operator.relay.downstream.backend import Backend
from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, member

# The key of a list's items -> the member that names an item.
LABELS = {"prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}


def may_use(caller: Caller, backend: Backend) -> bool:
    return caller.principal.on(backend.name).grants_anything


def visible_tools(client: ClientSession, backend: Backend) -> dict[str, Json]:
    """The definitions that the client gets, by the names in them."""
    definitions = backend.shown_tools(client).definitions
    if client.caller.principal.on(backend.name).whole:
        return definitions
    sees = tool_filter(client, backend)
    return {name: tool for name, tool in definitions.items() if sees(name)}


def tool_filter(client: ClientSession, backend: Backend) -> Callable[[str], bool]:
    """Whether the client sees the tool that is shown under a name. It keeps to this moment, so a thread may call it."""
    access = client.caller.principal.on(backend.name)
    if access.whole or not access.grants_tools:
        return lambda _: bool(access.whole)
    own, judged = backend.shown_tools(client).own_names, backend.tools(client)
    return lambda name: name in own and access.lists_tool(own[name], judged[own[name]])


def serves_resource(backend: Backend, uri: str) -> bool:
    return uri_passes(uri, backend.filters.resources.allow, backend.filters.resources.deny)


def serves_prompt(backend: Backend, name: str) -> bool:
    return passes(name, backend.filters.prompts.allow, backend.filters.prompts.deny)


def sees_resource(caller: Caller, backend: Backend, uri: str) -> bool:
    return serves_resource(backend, uri) and caller.principal.on(backend.name).allows_resource(uri)


def sees_prompt(caller: Caller, backend: Backend, name: str) -> bool:
    return serves_prompt(backend, name) and caller.principal.on(backend.name).allows_prompt(name)


def may_list(caller: Caller, backend: Backend, capability: str) -> bool:
    """Whether the server's `prompts` or `resources` may hold anything for the caller."""
    access = caller.principal.on(backend.name)
    return access.grants_prompts if capability == "prompts" else access.grants_resources


def visible_items(caller: Caller, backend: Backend, key: str, items: list[object]) -> list[Json]:
    """Of a list of prompts, resources or templates. A template is judged by its text, as if it were a URI."""
    sees: Callable[[Caller, Backend, str], bool] = sees_prompt if key == "prompts" else sees_resource
    named = (item for item in items if isinstance(item, dict) and isinstance(item.get(LABELS[key]), str))
    return [item for item in named if sees(caller, backend, item[LABELS[key]])]


def sees_notification(caller: Caller, backend: Backend, frame: Json, is_own_session: bool) -> bool:
    """For one that belongs to no call. A shared session's logs may be about anything, and need a whole grant."""
    if frame["method"] == frames.RESOURCE_UPDATED:
        return sees_resource(caller, backend, str(member(frame, "params").get("uri")))
    access = caller.principal.on(backend.name)
    return access.grants_anything if is_own_session or frame["method"] in frames.LIST_CHANGES else bool(access.whole)
