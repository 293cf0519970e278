"""`/search/mcp`: like `/mcp`, but it lists only a tool that finds tools and a tool that calls them.

`call_tool` is unwrapped into the call that it stands for before the pipeline judges it. So that call is checked,
counted, logged and relayed once, exactly as on `/mcp`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mcp_operator.api.conditions import name_some
from mcp_operator.api.names import AGGREGATE_SERVER_NAME
from mcp_operator.relay.downstream import visibility
from mcp_operator.relay.downstream.aggregate import AggregateRoute
from mcp_operator.relay.downstream.backend import settle
from mcp_operator.relay.downstream.call import Call, Denied, Target
from mcp_operator.relay.downstream.callers import Principal
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames, headers
from mcp_operator.relay.protocol.codec import is_object
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.upstream.handshake import ServerDescription
from mcp_operator.search.query import DEFAULT_LIMIT, MAX_QUERY, Match, QueryTooLongError
from mcp_operator.search.worker import SearchWorker

_MAX_LIMIT = 50
_NAMED_SERVERS = 30
_CLIENTS_PREFIX = f"mcp__{AGGREGATE_SERVER_NAME}__"

FIND_TOOLS: Json = {
    "name": "find_tools",
    "description": (
        "Searches the many tools that are available but not listed here. Returns their definitions, best first. "
        "Search before you conclude that there is no tool for a task, then run one with call_tool."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "query": {
                "type": "string",
                "maxLength": MAX_QUERY,
                "description": "A few words for what the tool does, such as 'create github issue', or its name.",
            },
            "limit": {"type": "integer", "minimum": 1, "maximum": _MAX_LIMIT, "default": DEFAULT_LIMIT},
        },
        "required": ["query"],
    },
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}
CALL_TOOL: Json = {
    "name": "call_tool",
    "description": "Runs a tool that find_tools returned, and returns its result.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The tool's name, as find_tools gave it."},
            "arguments": {
                "type": "object",
                "additionalProperties": True,
                "description": "The tool's arguments, following its inputSchema.",
            },
        },
        "required": ["name"],
    },
}


class BadArguments(Denied):
    """A mistake in a call of one of the two tools. The model is shown it, and can try again."""


class _Scope(NamedTuple):
    """What one caller's search covers, by serverName."""

    version: int
    tools: dict[str, tuple[Json, ...]]
    filters: dict[str, Callable[[str], bool]]

    def shows(self, match: Match) -> bool:
        return self.filters[match.server](match.tool["name"])


class SearchRoute(AggregateRoute):
    """Answers `find_tools` itself, and routes `call_tool` as `/mcp` routes a call."""

    def __init__(self) -> None:
        super().__init__()
        self._worker = SearchWorker()
        self._scopes: WeakKeyDictionary[Principal, _Scope] = WeakKeyDictionary()

    def description(self, client: ClientSession) -> ServerDescription:
        """Names some of the servers. Their own instructions may be as long as their tool lists, and are left out."""
        servers = tuple(each.name for each in self.usable(client.caller) if each.server)
        hint = f"Use find_tools to find the tools of these servers: {name_some(servers, _NAMED_SERVERS)}."
        return replace(super().description(client), extras={"instructions": hint} if servers else {})

    async def settle_tools(self, client: ClientSession) -> None:
        """Its own list waits for no server."""

    def list_tools(self, client: ClientSession) -> Json:
        return {"tools": [FIND_TOOLS, CALL_TOOL]}

    def mirrors(self, client: ClientSession, name: object) -> headers.Mirrors:
        return ()  # a client writes headers for the listed tool, and neither has any

    def find_target(self, call: Call) -> Target | None:
        call.on_result = self._note_references
        if call.method != "tools/call" or call.params.get("name") != CALL_TOOL["name"]:
            return None
        name, arguments = _inner_call(member(call.params, "arguments"))
        if target := self.find_tool(call.client, name):
            call.params.update(name=target.name, arguments=arguments)
        return target

    async def serve(self, call: Call) -> None:
        if call.method != "tools/call":
            await super().serve(call)
        elif call.params.get("name") == FIND_TOOLS["name"]:
            found = {"tools": await self._find(call.client, *_search_terms(member(call.params, "arguments")))}
            text = frames.encode(found).decode()
            call.succeed({"content": [{"type": "text", "text": text}], "structuredContent": found})
        elif call.params.get("name") == CALL_TOOL["name"]:
            await settle([backend.unsettled(call.client) for backend in self.usable(call.client.caller)])
            call.target = self.find_target(call)
            if not call.target:
                name = call.params["arguments"]["name"]
                raise BadArguments(f"There is no tool {name[:200]!r}. Use a name that find_tools returned.")
        else:
            raise RpcError(frames.INVALID_PARAMS, "This route has only the tools find_tools and call_tool.")

    async def _find(self, client: ClientSession, query: str, limit: int) -> list[Json]:
        scope = await self._scope(client)
        try:
            matches = await self._worker.search(scope.tools, query, limit, scope.shows)
        except QueryTooLongError as error:
            raise BadArguments(str(error)) from None
        # Tools and access may have changed meanwhile, so what is returned is looked up again.
        names = self._name_table(client)
        best = [(match.server, match.tool["name"]) for match in matches]
        if exact := names.find(query.strip().removeprefix(_CLIENTS_PREFIX)):
            server, own = exact
            best[:0] = [(server, name) for name, tool in names.tools[server].items() if tool == own]
        found = (
            (server, self._definition(client, server, name))
            for server, name in dict.fromkeys(best)
            if name in names.tools.get(server, ())
        )
        return [tool | {"name": names.listed(server, tool["name"])} for server, tool in found if tool][:limit]

    async def _scope(self, client: ClientSession) -> _Scope:
        """Kept until tools or access change, since going through hundreds of servers takes as long as the search."""
        caller = client.caller
        is_shared = not any(each.server and each.server.lists_differ for each in self.backends)
        if is_shared and (kept := self._scopes.get(caller.principal)) and kept.version == self.version_for(caller):
            return kept
        await super().settle_tools(client)
        scope = _Scope(
            self.version_for(caller),
            {each.name: each.shown_tools(client).in_order for each in self.backends},
            {each.name: visibility.tool_filter(client, each) for each in self.backends},
        )
        if not self._has_own_tools(client):
            self._scopes[caller.principal] = scope
        return scope

    def _definition(self, client: ClientSession, server: str, name: str) -> Json | None:
        backend = self._named(server)
        if not backend or not visibility.tool_filter(client, backend)(name):
            return None
        return backend.shown_tools(client).definitions.get(name)


def _inner_call(given: Json) -> tuple[str, object]:
    name, arguments = given.get("name"), given.get("arguments")
    if type(name) is not str:
        raise BadArguments("call_tool needs `name`: the name of a tool that find_tools returned.")
    if given.keys() - {"name", "arguments"} or not (arguments is None or is_object(arguments)):
        raise BadArguments("Put all of the tool's arguments in `arguments`, as a JSON object.")
    return name, {} if arguments is None else arguments


def _search_terms(given: Json) -> tuple[str, int]:
    query, limit = given.get("query"), given.get("limit")
    if type(query) is not str or not query.strip():
        raise BadArguments("find_tools needs `query`: a few words for what the tool does.")
    if limit is not None and (isinstance(limit, bool) or limit not in range(1, _MAX_LIMIT + 1)):
        raise BadArguments(f"`limit` must be a whole number from 1 to {_MAX_LIMIT}.")
    return query, int(limit or DEFAULT_LIMIT)
