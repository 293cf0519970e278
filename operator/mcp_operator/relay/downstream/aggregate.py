"""`/mcp`: all servers of a profile as one, for clients that never reload their file. A dead server hides nothing."""

import asyncio
import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakKeyDictionary

from mcp_operator.relay import limits
from mcp_operator.relay.downstream import visibility
from mcp_operator.relay.downstream.access import TASK_METHODS
from mcp_operator.relay.downstream.backend import Backend, settle
from mcp_operator.relay.downstream.call import Call, Target
from mcp_operator.relay.downstream.callers import Principal
from mcp_operator.relay.downstream.quotas import check_fair_share
from mcp_operator.relay.downstream.references import Origins, app_uris, linked_uris, task_holders
from mcp_operator.relay.downstream.routes import EVERYTHING, Route
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.downstream.task_ids import own_task_id
from mcp_operator.relay.downstream.tool_names import NameTable, NamingRules, prefixed_names
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.definitions import mend_prompt, mend_resource
from mcp_operator.relay.protocol.frames import Json, RpcError, member, required
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.upstream.handshake import ServerDescription
from mcp_operator.relay.upstream.multiplexer import IDENTITY
from mcp_operator.relay.upstream.pagination import LISTS, read_list

_LIST_SECONDS = 5.0
_TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
T = TypeVar("T")
Names = dict[str, tuple[Backend, str]]  # a name on /mcp -> its server, and its name there


@dataclass
class _Listing:
    """Whose each prompt and resource is, from a principal's last lists. A replica without them lists on a miss."""

    version: int
    prompts: Names = field(default_factory=dict)
    resources: dict[str, Backend] = field(default_factory=dict)
    templates: dict[str, Backend] = field(default_factory=dict)

    def owner(self, uri: str) -> Backend | None:
        if found := self.resources.get(uri) or self.templates.get(uri):
            return found
        stems = {template.partition("{")[0]: each for template, each in self.templates.items()}
        return stems.get(max((stem for stem in stems if uri.startswith(stem)), key=len, default=uri))


class AggregateRoute(Route):
    def __init__(self) -> None:
        super().__init__()
        self._by_name: dict[str, Backend] = {}
        self._names = NameTable({}, NamingRules())
        self._named_version = -1
        self._listings: WeakKeyDictionary[Principal, _Listing] = WeakKeyDictionary()
        self._links = Origins()
        self._tasks = Origins()
        self._renamed_tasks = Origins()

    def bind(self, backends: list[Backend]) -> None:
        if backends != self.backends:
            self._listings.clear()
            self._by_name = {each.name: each for each in backends}
        super().bind(backends)

    def set_naming(self, rules: NamingRules) -> None:
        if rules != self._names.rules:
            self._names = NameTable({}, rules)
            self.version += 1
            self.announce_changes()

    def description(self, client: ClientSession) -> ServerDescription:
        known = self._descriptions(client)
        offered = [each.capabilities for each in known.values()]
        capabilities = dict(EVERYTHING)
        if extensions := {key: value for each in offered for key, value in member(each, "extensions").items()}:
            capabilities["extensions"] = extensions
        if tasks := {key: value for each in offered for key, value in member(each, "tasks").items() if key != "list"}:
            capabilities["tasks"] = tasks
        instructions = "\n\n".join(
            f"# {name} (its tools and prompts are named {name}__<name>)\n\n{text[: limits.INSTRUCTIONS_LENGTH]}"
            for name, each in known.items()
            if isinstance(text := each.extras.get("instructions"), str) and text.strip()
        )
        return ServerDescription("", IDENTITY, capabilities, {"instructions": instructions} if instructions else {})

    def list_tools(self, client: ClientSession) -> Json:
        names = self._name_tools(client)
        shown = ((each.name, visibility.visible_tools(client, each)) for each in self.backends)
        tools = (tool | {"name": names.listed(server, name)} for server, tools in shown for name, tool in tools.items())
        return {"tools": list(tools)}

    def find_target(self, call: Call) -> Target | None:
        call.on_result = self._note_references
        return super().find_target(call)

    def find_tool(self, client: ClientSession, name: str) -> Target | None:
        if found := self._name_table(client).find(name):
            return Target(self._by_name[found[0]], found[1])
        backend, shown = self._by_prefix(name) or (None, None)
        return Target(backend, backend.own_tool_name(client, shown or "")) if backend else None

    async def owner(self, client: ClientSession, uri: str) -> Backend:
        if found := self._named(self._links.in_session(client, uri)) or self._listing(client).resources.get(uri):
            return found
        if (
            found := self._app_owner(client, uri)
            or self._named(self._links.find(client, uri))
            or self._listing(client).owner(uri)
        ):
            return found
        await asyncio.gather(self._list(client, "resources/list"), self._list(client, "resources/templates/list"))
        offering = [each for each in self.usable(client.caller) if each.offers("resources")]
        granting = [each for each in offering if client.caller.principal.on(each.name).allows_resource(uri)]
        if found := self._listing(client).owner(uri) or _only(granting or offering):
            return found
        code = frames.INVALID_PARAMS if client.modern else frames.RESOURCE_NOT_FOUND
        raise RpcError(code, "No server of this profile lists that resource, or has linked to it.", {"uri": uri})

    async def serve_other(self, call: Call) -> None:
        if call.method in LISTS:
            call.succeed({LISTS[call.method][1]: await self._list(call.client, call.method)})
            return
        if call.method in TASK_METHODS:
            backend, call.params["taskId"] = self._find_task(call.client, required(call.params, "taskId"))
            call.target = Target(backend, None)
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

    def _descriptions(self, client: ClientSession) -> dict[str, ServerDescription]:
        return {each.name: known for each in self.usable(client.caller) if (known := each.description(client))}

    def _listing(self, client: ClientSession) -> _Listing:
        principal = client.caller.principal
        if principal not in self._listings or self._listings[principal].version != principal.version:
            self._listings[principal] = _Listing(principal.version)
        return self._listings[principal]

    def _by_prefix(self, name: str) -> Target | None:
        """The server that the prefix names can say why a tool or prompt isn't listed."""
        owners = [each for each in self.backends if name.startswith(f"{each.name}__")]
        return Target(owners[0], name[len(owners[0].name) + 2 :]) if len(owners) == 1 else None

    def _named(self, server_name: str | None) -> Backend | None:
        return self._by_name.get(server_name or "")

    def _note_references(self, call: Call, result: Json) -> None:
        """A task keeps its id, unless its caller has the same id from another server. It then gets the prefix."""
        assert call.target
        client, server = call.client, call.target.backend.name
        with contextlib.suppress(RpcError):  # nested too deeply to look into
            for uri in itertools.islice(linked_uris(result), limits.REFERENCES):
                self._links.add(client, uri, server)
            for holder in task_holders(result):
                prefixed = f"{server}__{holder['taskId']}"
                is_taken = self._tasks.find(client, holder["taskId"]) not in (None, server)
                if is_taken or self._renamed_tasks.find(client, prefixed):
                    holder["taskId"] = prefixed
                    self._renamed_tasks.add(client, prefixed, server)
                else:
                    self._tasks.add(client, holder["taskId"], server)

    def _find_task(self, client: ClientSession, task_id: str) -> tuple[Backend, str]:
        if found := self._named(self._renamed_tasks.find(client, task_id)):
            return found, task_id.removeprefix(f"{found.name}__")
        if found := self._named(self._tasks.find(client, task_id)):
            return found, task_id
        if client.caller.principal.restricted:
            for each in self.backends:
                if own_task_id(client.caller, each.name, task_id) is not None:
                    return each, task_id
        offering = [name for name, each in self._descriptions(client).items() if _offers_tasks(each.capabilities)]
        if found := self._named(_only(offering)):
            return found, task_id
        problem = "This gateway does not know which server has that task. Ask at /servers/<serverName>/mcp."
        raise RpcError(frames.INVALID_PARAMS, problem)

    def _app_owner(self, client: ClientSession, uri: str) -> Backend | None:
        tools = (
            (each, tool)
            for each in self.usable(client.caller)
            for tool in each.tools(client).values()
            if "_meta" in tool
        )
        return next((each for each, tool in tools if uri in app_uris(tool)), None)

    def _has_own_tools(self, client: ClientSession) -> bool:
        return any(
            each.server and each.server.lists_differ and each.catalog(client) is not each.catalog(None)
            for each in self.backends
        )

    def _name_table(self, client: ClientSession) -> NameTable:
        is_current = self._named_version == self.version and not self._has_own_tools(client)
        return self._names if is_current else self._name_tools(client)

    def _name_tools(self, client: ClientSession) -> NameTable:
        """Names every served tool, whoever may use it, so that all callers have the same name for a tool."""
        tools = {each.name: each.shown_tools(client).own_names for each in self.backends}
        if tools != self._names.tools:
            self._names = NameTable(tools, self._names.rules)
        self._named_version = -1 if self._has_own_tools(client) else self.version
        return self._names

    @staticmethod
    def _prefixed(items: Iterable[tuple[Backend, str]]) -> Names:
        by_pair = {(each.name, name): (each, name) for each, name in items}
        return {prefixed: by_pair[pair] for pair, prefixed in prefixed_names(by_pair).items()}

    async def _find_prompt(self, client: ClientSession, name: str) -> tuple[Backend, str]:
        if name not in self._listing(client).prompts:
            await self._list(client, "prompts/list")
        if found := self._listing(client).prompts.get(name):
            return found
        backend, own = self._by_prefix(name) or (None, None)
        if backend and own and not visibility.sees_prompt(client.caller, backend, own):
            return backend, own  # for the refusal that names what is missing
        raise RpcError(frames.INVALID_PARAMS, f"There is no prompt {name!r} in this profile.")

    async def _list(self, client: ClientSession, method: str) -> list[Json]:
        capability, key = LISTS[method]
        listable = [each for each in self.backends if visibility.may_list(client.caller, each, capability)]
        await settle([each.unsettled(None) for each in listable])
        offering = [each for each in listable if each.offers(capability)]
        lists = await asyncio.gather(*(_items(each, client, method, key) for each in offering))
        label, listing = visibility.LABELS[key], self._listing(client)
        found = {
            (each, item[label]): item
            for each, items in zip(offering, lists, strict=True)
            for item in visibility.visible_items(client.caller, each, key, items)
        }
        if key == "prompts":
            listing.prompts = self._prefixed(found)
            return [mend_prompt(found[pair]) | {"name": prefixed} for prefixed, pair in listing.prompts.items()]
        owners: dict[str, Backend] = {}
        for each, uri in found:
            owners.setdefault(uri, each)  # a URI can't be renamed, as results refer to it
        if key == "resources":
            listing.resources = owners
        else:
            listing.templates = owners
        return [mend_resource(found[each, uri], uri) for uri, each in owners.items()]


def _only(candidates: list[T]) -> T | None:
    """With several, a guess would show one server what was meant for another."""
    return candidates[0] if len(candidates) == 1 else None


def _offers_tasks(capabilities: Json) -> bool:
    return "tasks" in capabilities or _TASKS_EXTENSION in member(capabilities, "extensions")


async def _items(source: Backend, client: ClientSession, method: str, key: str) -> list[object]:
    if not (connection := source.connection_for_listing(client)):
        return source.idle_list(method) or []
    principal = client.caller.principal
    try:
        check_fair_share(principal, source, connection)
        with principal.holding(connection):
            async with asyncio.timeout(_LIST_SECONDS):
                return (await read_list(connection, method, key))[0]
    except (RpcError, UpstreamError, TimeoutError):
        return source.idle_list(method) or []
