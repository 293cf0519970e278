"""What is served at one URL.

The gateway answers the handshake, the tool list and subscriptions itself, so they work while a server is down and never
collide on a shared one. For every other request a route only finds the target, and the pipeline does the rest.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from functools import partial

from mcp_operator.relay.downstream import eras, visibility
from mcp_operator.relay.downstream.access import check_resource
from mcp_operator.relay.downstream.backend import Backend, settle
from mcp_operator.relay.downstream.call import Call, Target
from mcp_operator.relay.downstream.callers import Caller, Principal
from mcp_operator.relay.downstream.listeners import Listener
from mcp_operator.relay.downstream.quotas import check_fair_share
from mcp_operator.relay.downstream.replies import Broadcast
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.downstream.task_ids import restored_answer, sign_in_frame
from mcp_operator.relay.protocol import frames, headers
from mcp_operator.relay.protocol.frames import Json, RpcError, member, required
from mcp_operator.relay.upstream.handshake import ServerDescription
from mcp_operator.relay.upstream.multiplexer import IDENTITY
from mcp_operator.relay.upstream.pagination import LISTS
from mcp_operator.relay.upstream.supervisor import Recipients, UpstreamSupervisor

# For a server that isn't known yet: a client can't learn of a capability after its handshake.
EVERYTHING: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_LEGACY_ONLY = ("initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
_MODERN_ONLY = ("server/discover", "subscriptions/listen")
_OF_A_SESSION = ("notifications/roots/list_changed", frames.PROGRESS, frames.TASK_STATUS)
_OWN = frozenset((*_LEGACY_ONLY, *_MODERN_ONLY, "tools/list"))


class Route(ABC):
    """The servers behind one URL, and the clients that listen to them."""

    def __init__(self) -> None:
        self.backends: list[Backend] = []
        self.listeners: set[Listener] = set()
        self.version = 0  # counts changes of the tools
        self._callbacks: dict[UpstreamSupervisor, Callable[[Json, Recipients], None]] = {}

    @abstractmethod
    def description(self, client: ClientSession) -> ServerDescription: ...

    @abstractmethod
    def list_tools(self, client: ClientSession) -> Json: ...

    @abstractmethod
    def find_tool(self, client: ClientSession, name: str) -> Target | None: ...

    @abstractmethod
    async def owner(self, client: ClientSession, uri: str) -> Backend: ...

    @abstractmethod
    async def serve_other(self, call: Call) -> None:
        """`serve`, for the methods that routes treat differently."""

    def bind(self, backends: list[Backend]) -> None:
        if backends == self.backends:
            return
        self._remove_callbacks()
        self.backends = backends
        self._callbacks = {each.server: partial(self._broadcast, each) for each in backends if each.server}
        for server, callback in self._callbacks.items():
            server.audience.add(callback)
        self.version += 1
        self.announce_changes()

    def announce_changes(self, principals: Collection[Principal] | None = None) -> None:
        """Tells their clients, or all clients, to list everything again."""
        for broadcast in (Broadcast(frames.message(method)) for method in frames.LIST_CHANGES):
            for listener in list(self.listeners):
                if principals is None or listener.client.caller.principal in principals:
                    listener.notify(broadcast)

    def version_for(self, caller: Caller) -> int:
        """Grows whenever the caller's tools may have changed."""
        return self.version + caller.principal.version

    def allows_message(self, caller: Caller, server: object, frame: Json) -> bool:
        """Whether the caller gets this message of its own upstream session, whose task ids it signs."""
        backend = self._backend_of(server)
        if not backend or not visibility.sees_notification(caller, backend, frame, is_own_session=True):
            return False
        sign_in_frame(caller, backend.name, frame)
        return True

    def filter_answer(self, caller: Caller, server: object, answer: Json) -> Json:
        backend = self._backend_of(server)
        return restored_answer(caller, backend.name if backend else "", answer)

    def close(self) -> None:
        self._remove_callbacks()
        for listener in list(self.listeners):  # one in a tunnel leaves at once
            listener.end()

    def replacement(self, backend: Backend) -> Backend | None:
        """The backend that has taken this one's serverName, as after an update."""
        return next((each for each in self.backends if each.name == backend.name and each is not backend), None)

    def usable(self, caller: Caller) -> list[Backend]:
        return [each for each in self.backends if visibility.may_use(caller, each)]

    def find_target(self, call: Call) -> Target | None:
        """The target of a call to a known tool, whose name it rewrites to the server's. None leaves it to `serve`."""
        name = call.params.get("name")
        if call.method != "tools/call" or type(name) is not str or not (target := self.find_tool(call.client, name)):
            return None
        call.params["name"] = target.name
        return target

    async def serve(self, call: Call) -> None:
        """Answers the request, or sets its target. Raises RpcError or UpstreamError."""
        if call.method == "tools/call":
            if type(call.params.get("name")) is not str:
                raise RpcError(frames.INVALID_PARAMS, "tools/call needs the name of a tool.")
            await settle([backend.unsettled(call.client) for backend in self.usable(call.client.caller)])
            call.target = self.find_target(call)
            if not call.target:
                raise RpcError(frames.INVALID_PARAMS, f"There is no tool {call.request.name!r} in this profile.")
        elif call.method not in _OWN:
            await self.serve_other(call)
        elif call.method in (_LEGACY_ONLY if call.client.modern else _MODERN_ONLY):
            raise RpcError(frames.METHOD_NOT_FOUND, f"{call.method} is not part of this protocol version.")
        elif call.method == "subscriptions/listen":
            await self._listen(call)
        else:
            call.succeed(await self._answer(call))

    async def prepare_initialize(self, client: ClientSession) -> None:  # noqa: B027
        """May wait briefly for what `description` needs."""

    async def settle_tools(self, client: ClientSession) -> None:
        """Waits briefly for the tool lists that are being fetched."""
        await settle([backend.unsettled(client) for backend in self.usable(client.caller)])
        await settle([backend.open_for_listing(client) for backend in self.usable(client.caller)])

    def notify(self, client: ClientSession, frame: Json) -> None:
        """A client's notification. A shared server is not told what concerns one client's own session."""
        for each in self.backends if frame["method"] != "notifications/initialized" else ():
            access = client.caller.principal.on(each.name)
            of_own_session = frame["method"] in _OF_A_SESSION and each.has_own_session(client)
            if not (access.whole or (access.grants_anything and of_own_session)):
                continue
            if connection := each.connection_for_notification(client, frame["method"]):
                connection.transport.send(frame, client.id)

    def mirrors(self, client: ClientSession, name: object) -> headers.Mirrors:
        target = self.find_tool(client, name) if type(name) is str else None
        catalog = target and visibility.may_use(client.caller, target.backend) and target.backend.catalog(client)
        return catalog.mirrors(target.name) if target and target.name and catalog else ()

    def versions(self) -> list[str]:
        """A PerClient process needs sessions. Clients that know both eras fall back when the modern one is absent."""
        if any(server.needs_legacy_sessions for server in _servers(self.backends)):
            return list(frames.LEGACY_VERSIONS)
        return [frames.MODERN_VERSION]

    async def _answer(self, call: Call) -> Json:
        params, client = call.params, call.client
        match call.method:
            case "initialize":
                asked = params.get("protocolVersion")
                version = asked if asked in frames.LEGACY_VERSIONS else frames.LEGACY_VERSIONS[-1]
                client.initialize(version, member(params, "capabilities"))
                await self.prepare_initialize(client)
                description = self.description(client)
                known = {
                    "protocolVersion": version,
                    "capabilities": description.capabilities,
                    "serverInfo": description.info,
                }
                return description.extras | known
            case "server/discover":
                description = self.description(client)
                capabilities = {key: value for key, value in description.capabilities.items() if key != "tasks"}
                known = {"supportedVersions": self.versions(), "capabilities": capabilities}
                return description.extras | known | {"_meta": {frames.SERVER_INFO_KEY: description.info}}
            case "tools/list":
                await self.settle_tools(client)
                client.listed = self.version_for(client.caller)
                listed = self.list_tools(client)
                if call.reply.to_gateway:  # which compares the digests of the server's own definitions
                    return listed | {"tools": list(self.backends[0].tools(client).values())}
                if client.modern or client.caller.principal.consumer:  # whose own gateway adapts them to the era
                    return listed
                return listed | {"tools": list(map(eras.tool_for_legacy, listed["tools"]))}
            case "logging/setLevel":
                if params.get("level") not in frames.LOG_LEVELS:
                    raise RpcError(frames.INVALID_PARAMS, f"The level must be one of {', '.join(frames.LOG_LEVELS)}.")
                client.level = params["level"]
            case "resources/subscribe" if client.id:
                await self._subscribe(client, required(params, "uri"))
            case "resources/unsubscribe" if end := client.uris.pop(required(params, "uri"), None):
                end()
        return {}

    async def _listen(self, call: Call) -> None:
        wanted, client = member(call.params, "notifications"), call.client
        granted: Json = {key: True for key in frames.LIST_CHANGES.values() if wanted.get(key) is True}
        for uri in frames.array(wanted, "resourceSubscriptions"):
            await self._subscribe(client, str(uri))
        if client.uris:
            granted["resourceSubscriptions"] = list(client.uris)
        Listener(self.listeners, client, call.reply, granted, call.id)

    async def _subscribe(self, client: ClientSession, uri: str) -> None:
        owner = await self.owner(client, uri)
        check_resource(client.caller, owner, uri)
        principal, session = client.caller.principal, owner.ready_session(client)
        check_fair_share(principal, owner, session)
        with principal.holding(session or owner.server):
            await owner.subscribe(client, uri)

    def _backend_of(self, server: object) -> Backend | None:
        return next((each for each in self.backends if each.server is server), None)

    def _remove_callbacks(self) -> None:
        for server, callback in self._callbacks.items():
            server.audience.discard(callback)

    def _broadcast(self, source: Backend, notification: Json, recipients: Recipients = None) -> None:
        if notification["method"] == frames.TOOLS_CHANGED:
            self.version += 1
        broadcast = Broadcast(notification)
        for listener in list(self.listeners):
            client = listener.client
            is_for_it = recipients is None or recipients(client)
            if is_for_it and visibility.sees_notification(client.caller, source, notification, recipients is not None):
                listener.notify(broadcast)


class ServerRoute(Route):
    """`/servers/<serverName>/mcp`: one server, with no prefix on its names."""

    async def prepare_initialize(self, client: ClientSession) -> None:
        for only in self.usable(client.caller):
            await only.learn_legacy_description(client)

    def description(self, client: ClientSession) -> ServerDescription:
        only, caller = self.backends[0], client.caller
        known = only.description(client)
        if not known or not visibility.may_use(caller, only):
            return ServerDescription("", IDENTITY | {"name": only.name}, EVERYTHING, {})
        capabilities = known.capabilities | {"tools": member(known.capabilities, "tools") | {"listChanged": True}}
        if caller.principal.restricted or only.filters.restricts:  # what it may see can change at any time
            offered = [key for key in ("prompts", "resources") if key in capabilities]
            capabilities |= {key: member(capabilities, key) | {"listChanged": True} for key in offered}
        if "tasks" in capabilities and not (self._is_per_client() and caller.principal.on(only.name).whole):
            capabilities["tasks"] = {
                key: value for key, value in member(capabilities, "tasks").items() if key != "list"
            }
        return ServerDescription(
            known.version, {"name": only.name, "version": ""} | known.info, capabilities, known.extras
        )

    def list_tools(self, client: ClientSession) -> Json:
        only = self.backends[0]
        catalog = only.catalog(client) if visibility.may_use(client.caller, only) else None
        ours = ("resultType", "ttlMs", "cacheScope")  # the gateway may withdraw a tool at any moment
        extras = {key: value for key, value in catalog.extras.items() if key not in ours} if catalog else {}
        return extras | {"tools": list(visibility.visible_tools(client, only).values())}

    def find_tool(self, client: ClientSession, name: str) -> Target | None:
        only = self.backends[0]
        return Target(only, only.own_tool_name(client, name))

    async def owner(self, client: ClientSession, uri: str) -> Backend:
        return self.backends[0]

    async def serve_other(self, call: Call) -> None:
        only, caller = self.backends[0], call.client.caller
        if call.method in LISTS:
            capability, key = LISTS[call.method]
            if not visibility.may_list(caller, only, capability):
                call.succeed({key: []})
                return
            await settle([only.unsettled(None)])
            if (kept := only.idle_list(call.method)) is not None and "cursor" not in call.params:
                call.succeed({key: visibility.visible_items(caller, only, key, kept)})
                return
            call.on_result = _filter_list
            # A client that connected while the server was down has been promised every list.
            if not only.offers(capability) and not (call.client.modern and only.server and only.server.connection):
                call.succeed({key: []})
                return
        elif call.method == "tasks/list" and not only.has_own_session(call.client):
            raise RpcError(frames.METHOD_NOT_FOUND, "On a shared server, tasks/list would show other clients' tasks.")
        name = call.request.name
        call.target = Target(only, name if type(name) is str else None)

    def _is_per_client(self) -> bool:
        return any(server.per_client for server in _servers(self.backends))


def _filter_list(call: Call, result: Json) -> None:
    assert call.target
    backend, caller, key = call.target.backend, call.client.caller, LISTS[call.method][1]
    if key in result and (backend.filters.restricts or not caller.principal.on(backend.name).whole):
        try:
            result[key] = visibility.visible_items(caller, backend, key, frames.array(result, key))
        except RpcError:  # nested too deeply to be judged
            result[key] = []


def _servers(backends: Iterable[Backend]) -> list[UpstreamSupervisor]:
    return [each.server for each in backends if each.server]
