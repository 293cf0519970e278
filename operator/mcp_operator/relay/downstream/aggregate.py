"""`/mcp`: all servers of a profile as one, for clients that never reload their file. A dead server hides nothing."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Iterable

from mcp_operator.relay.downstream.backend import Backend, settle
from mcp_operator.relay.downstream.call import Call, Target
from mcp_operator.relay.downstream.routes import EVERYTHING, LISTS, Route, required
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.upstream.handshake import ServerDescription, read_list
from mcp_operator.relay.upstream.multiplexer import IDENTITY

_LONGEST_NAME = 64
_LIST_SECONDS = 5.0
Names = dict[str, tuple[Backend, str]]  # a name on /mcp -> its server, and its name there


def prefixed_names(pairs: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """`<serverName>__<name>`, shortened with a hash where that is too long or could mean two things."""
    plain = {pair: "__".join(pair) for pair in pairs}
    uses = Counter(plain.values())
    hashed = {pair: _hashed(pair) for pair, name in plain.items() if len(name) > _LONGEST_NAME or uses[name] > 1}
    taken = set(hashed.values())
    return {pair: hashed.get(pair) or (_hashed(pair) if name in taken else name) for pair, name in plain.items()}


def _hashed(pair: tuple[str, str]) -> str:
    digest = hashlib.sha256(frames.encode(pair)).hexdigest()[:12]
    return f"{'__'.join(pair)[: _LONGEST_NAME - len(digest) - 1]}_{digest}"


class AggregateRoute(Route):
    def __init__(self) -> None:
        super().__init__()
        self._tools: Names = {}
        self._indexed = -1
        # From the last listing. A replica that hasn't listed yet does so on a miss.
        self._prompts: Names = {}
        self._resources: dict[str, Backend] = {}
        self._templates: dict[str, Backend] = {}

    def bind(self, backends: list[Backend]) -> None:
        if backends != self.backends:
            self._prompts, self._resources, self._templates = {}, {}, {}
        super().bind(backends)

    def description(self) -> ServerDescription:
        return ServerDescription("", IDENTITY, EVERYTHING, {})

    def list_tools(self, client: ClientSession) -> Json:
        names = self._tool_names(client)
        return {"tools": [each.tools(client)[name] | {"name": prefixed} for prefixed, (each, name) in names.items()]}

    def find_tool(self, client: ClientSession, name: str) -> Target | None:
        if found := self._tool_names(client).get(name):
            return Target(*found)
        # The server that the prefix names can say why the tool isn't listed.
        owners = [each for each in self.backends if name.startswith(f"{each.name}__")]
        return Target(owners[0], name[len(owners[0].name) + 2 :]) if len(owners) == 1 else None

    async def owner(self, client: ClientSession, uri: str) -> Backend:
        if not self._known_owner(uri):
            await asyncio.gather(self._list(client, "resources/list"), self._list(client, "resources/templates/list"))
        if found := self._known_owner(uri):
            return found
        code = frames.INVALID_PARAMS if client.modern else frames.RESOURCE_NOT_FOUND
        raise RpcError(code, "No server of this profile lists that resource.", {"uri": uri})

    async def serve_other(self, call: Call) -> None:
        if call.method in LISTS:
            call.succeed({LISTS[call.method][1]: await self._list(call.client, call.method)})
            return
        if call.method not in ("prompts/get", "resources/read", "completion/complete"):
            raise RpcError(frames.METHOD_NOT_FOUND, f"{call.method} names no server. Use /servers/<serverName>/mcp.")
        subject = member(call.params, "ref") if call.method == "completion/complete" else call.params
        if call.method == "prompts/get" or subject.get("type") == "ref/prompt":
            call.target = Target(*await self._find_prompt(call.client, required(subject, "name")))
            subject["name"] = call.target.name
        else:
            uri = required(subject, "uri")
            call.target = Target(await self.owner(call.client, uri), uri)

    def _tool_names(self, client: ClientSession) -> Names:
        if client.on_end:  # it has processes of its own, whose tools may differ
            return self._prefixed((each, name) for each in self.backends for name in each.tools(client))
        if self._indexed != self.version:
            self._tools = self._prefixed((each, name) for each in self.backends for name in each.tools(None))
            self._indexed = self.version
        return self._tools

    @staticmethod
    def _prefixed(items: Iterable[tuple[Backend, str]]) -> Names:
        by_pair = {(each.name, name): (each, name) for each, name in items}
        return {prefixed: by_pair[pair] for pair, prefixed in prefixed_names(by_pair).items()}

    async def _find_prompt(self, client: ClientSession, name: str) -> tuple[Backend, str]:
        if name not in self._prompts:
            await self._list(client, "prompts/list")
        if name not in self._prompts:
            raise RpcError(frames.INVALID_PARAMS, f"There is no prompt {name!r} in this profile.")
        return self._prompts[name]

    def _known_owner(self, uri: str) -> Backend | None:
        if found := self._resources.get(uri) or self._templates.get(uri):
            return found
        stems = {template.partition("{")[0]: each for template, each in self._templates.items()}
        return stems.get(max((stem for stem in stems if uri.startswith(stem)), key=len, default=uri))

    async def _list(self, client: ClientSession, method: str) -> list[Json]:
        capability, key = LISTS[method]
        await settle([each.unsettled(None) for each in self.backends])
        offering = [each for each in self.backends if each.offers(capability)]
        lists = await asyncio.gather(*(_items(each, client, method, key) for each in offering))
        label = {"prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}[key]
        found = {
            (each, item[label]): item
            for each, items in zip(offering, lists, strict=True)
            for item in items
            if isinstance(item, dict) and isinstance(item.get(label), str)
        }
        if key == "prompts":
            self._prompts = self._prefixed(found)
            return [found[pair] | {"name": prefixed} for prefixed, pair in self._prompts.items()]
        owners: dict[str, Backend] = {}
        for each, uri in found:
            owners.setdefault(uri, each)  # a URI can't be renamed, as results refer to it
        if key == "resources":
            self._resources = owners
        else:
            self._templates = owners
        return [found[each, uri] for uri, each in owners.items()]


async def _items(source: Backend, client: ClientSession, method: str, key: str) -> list[object]:
    if not (connection := source.connection_for_listing(client)):
        return []
    try:
        async with asyncio.timeout(_LIST_SECONDS):
            return (await read_list(connection, method, key))[0]
    except (RpcError, UpstreamError, TimeoutError):
        return []
