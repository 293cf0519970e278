"""Many clients' requests on one transport. Each gets an id of the relay's own, by which replies are routed back.

A message that names no request goes to the only client with a call open, or to nobody.
"""

import asyncio
import random
import time
from importlib import metadata
from typing import Protocol

from mcp_operator.api.conditions import Reason
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.codec import parsed
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.transports.base import Transport, UpstreamError

# A server may not have noticed a cancellation yet, and what it then asks must not go to the next client.
_CANCEL_GRACE_SECONDS = 5.0


class Client(Protocol):
    """Whoever a request is sent for."""

    id: str  # of its session, if it has one


class Requester(Protocol):
    """A request that waits for its reply."""

    params: Json

    @property
    def client(self) -> Client | None:
        """None for the relay's own requests."""

    def finish(self, reply: Json) -> None: ...

    def fail(self, failure: UpstreamError) -> None: ...

    def notify(self, frame: Json) -> None: ...

    def ask(self, request: Json) -> None:
        """Raises RpcError if the client can't be asked."""


class OwnRequest:
    """A request of the relay itself, such as a handshake or a listing."""

    client = None

    def __init__(self) -> None:
        self.id = 0
        self.params: Json = {}
        self.outcome: asyncio.Future[Json | UpstreamError] = asyncio.get_running_loop().create_future()

    def finish(self, reply: Json | UpstreamError) -> None:
        if not self.outcome.done():
            self.outcome.set_result(reply)

    def fail(self, failure: UpstreamError) -> None:
        self.finish(failure)

    def notify(self, frame: Json) -> None:
        """Logs and progress are of no use to the relay."""

    def ask(self, request: Json) -> None:
        raise RpcError(frames.INVALID_REQUEST, "No client is calling, so there is nobody to ask.")

    async def result(self) -> Json:
        reply = await self.outcome
        if isinstance(reply, UpstreamError):
            raise reply
        try:
            reply = dict(parsed(reply))
        except ValueError:
            raise RpcError(frames.PARSE_ERROR, "Its answer is nested too deeply.") from None
        if "error" in reply:
            error = member(reply, "error")
            code = error.get("code")
            raise RpcError(code if isinstance(code, int) else 0, str(error.get("message")), error.get("data"))
        return member(reply, "result")


class Multiplexer:
    """Routes one transport's messages to the requests that they belong to."""

    shared = True  # by several clients

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.modern = False
        self.capabilities: Json = {}  # that the relay's own modern requests declare
        self.failure: UpstreamError | None = None
        self.pending: dict[int, Requester] = {}
        self.blockers: set[int] | None = None  # the calls that were open when the server fell silent
        # Not from 1: two replicas may speak to one bridge in the same agent's name.
        self._last_id = random.randrange(1 << 29)
        self._cancelled: dict[Client, float] = {}

    def send(self, request: Json, requester: Requester) -> int:
        """Raises the UpstreamError that ended the connection."""
        if self.failure:
            raise self.failure.with_traceback(None)
        request["id"] = request_id = self._last_id = self._last_id + 1
        meta = member(member(request, "params"), "_meta")
        if "progressToken" in meta:
            meta["progressToken"] = request_id
        self.pending[request_id] = requester
        client = requester.client
        self.transport.send(request, client.id if client else None)
        return request_id

    def cancel(self, request_id: int) -> None:
        if requester := self.pending.pop(request_id, None):
            client = requester.client
            self.transport.cancel(request_id, client.id if client else None)
            if client:
                self._forget_old_cancellations()
                self._cancelled.pop(client, None)
                self._cancelled[client] = time.monotonic() + _CANCEL_GRACE_SECONDS

    def begin(self, method: str, params: Json, request: OwnRequest | None = None) -> OwnRequest:
        request = request or OwnRequest()
        if self.modern:
            params = params | {"_meta": own_envelope(self.capabilities)}
        request.id = self.send(frames.message(method, params), request)
        return request

    async def request(self, method: str, params: Json) -> Json:
        """A request of the relay's own. Raises RpcError or UpstreamError."""
        request = self.begin(method, params)
        try:
            return await request.result()
        finally:
            self.cancel(request.id)

    @property
    def busy(self) -> bool:
        return any(requester.client for requester in self.pending.values())

    def awaits(self, request_id: int) -> bool:
        return request_id in self.pending

    def receive(self, frame: Json, origin: int | None = None) -> bool:
        method, frame_id = frame.get("method"), frame.get("id")
        self.blockers = None
        if method is None:
            if "id" not in frame or ("result" not in frame and "error" not in frame):
                return False
            if type(frame_id) is int and (requester := self.pending.pop(frame_id, None)):
                requester.finish(frame)
        elif type(method) is not str or "jsonrpc" not in frame:
            return False  # a JSON log line
        elif frames.is_id(frame_id):
            self._route_server_request(frame, origin)
        else:
            self._route_notification(frame, origin)
        return True

    def fail(self, request_id: int, failure: UpstreamError) -> None:
        if requester := self.pending.pop(request_id, None):
            requester.fail(failure)

    def on_disconnect(self, failure: UpstreamError) -> None:
        self.failure = self.failure or failure
        while self.pending:
            self.pending.popitem()[1].fail(self.failure)

    def shut(self) -> None:
        self.on_disconnect(
            UpstreamError(Reason.CONNECTING, "The connection to the server was closed before it answered.")
        )

    async def close(self) -> None:
        self.shut()
        await self.transport.close()

    def announce(self, notification: Json) -> None:
        """A notification that belongs to no call."""
        raise NotImplementedError

    def ask_outside_call(self, request: Json) -> None:
        raise RpcError(
            frames.INVALID_REQUEST,
            "This server is shared, and the gateway can't tell which client the request is for. "
            "Set spec.sessions to PerClient.",
        )

    def _route_server_request(self, request: Json, origin: int | None) -> None:
        try:
            if request["method"] == "ping":
                self.transport.send({"jsonrpc": "2.0", "id": request["id"], "result": {}})
            elif (requesters := self._sole_client(origin, self._task_of(request))) and (
                self.shared or requesters[-1].client
            ):
                requesters[-1].ask(request)
            else:
                self.ask_outside_call(request)
        except RpcError as error:
            self.transport.send(error.frame(request["id"]))

    def _route_notification(self, frame: Json, origin: int | None) -> None:
        method, params = frame["method"], member(frame, "params")
        subscription = member(params, "_meta").pop(frames.SUBSCRIPTION_KEY, None)
        if method in frames.LIST_CHANGES or method == frames.RESOURCE_UPDATED:
            self.announce(frame)
        elif method in (frames.PROGRESS, frames.ACKNOWLEDGED):
            request_id = params.get("progressToken", subscription or origin)
            if type(request_id) is int and (requester := self.pending.get(request_id)):
                requester.notify(frame)
        elif method == frames.CANCELLED and self.modern:  # how it ends a subscription over stdio
            request_id = params.get("requestId")
            if type(request_id) is int and (requester := self.pending.get(request_id)) and not requester.client:
                self.fail(request_id, UpstreamError(Reason.PROTOCOL_ERROR, "The server ended the subscription."))
        elif method == frames.CANCELLED:  # of a server request, which only the call that holds it will recognise
            for requester in list(self.pending.values()):
                requester.notify(frame)
        elif requesters := self._sole_client(origin, task := self._task_of(frame)):
            requesters[-1].notify(frame)
        elif origin is None and task is None and not (self.shared and (self.busy or self._cancelled)):
            self.announce(frame)

    def _task_of(self, frame: Json) -> object:
        """A task outlasts the call that began it, so whoever happens to be calling may not be its owner."""
        params = member(frame, "params")
        if frame["method"] != frames.TASK_STATUS:
            params = member(member(params, "_meta"), frames.RELATED_TASK_KEY)
        return params.get("taskId") if self.shared else None

    def _sole_client(self, origin: int | None, task: object) -> list[Requester]:
        """The calls that a frame may belong to, provided that they are all one client's, or all name its task."""
        if origin is not None:
            return [self.pending[origin]] if origin in self.pending else []
        self._forget_old_cancellations()
        requesters = [requester for requester in self.pending.values() if requester.client]
        if task is not None:
            return [requester for requester in requesters if requester.params.get("taskId") == task]
        return requesters if len({requester.client for requester in requesters} | self._cancelled.keys()) == 1 else []

    def _forget_old_cancellations(self) -> None:
        now = time.monotonic()
        while self._cancelled and self._cancelled[oldest := next(iter(self._cancelled))] < now:
            del self._cancelled[oldest]


def own_version() -> str:
    try:
        return metadata.version("mcp-operator")
    except metadata.PackageNotFoundError:  # the bridge that is copied into a server's own image
        return "unknown"


IDENTITY = {"name": "mcp-operator", "version": own_version()}


def own_envelope(capabilities: Json) -> Json:
    return {
        frames.VERSION_KEY: frames.MODERN_VERSION,
        frames.CAPABILITIES_KEY: capabilities,
        frames.CLIENT_INFO_KEY: IDENTITY,
    }
