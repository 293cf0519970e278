"""Streamable HTTP towards clients, in both eras."""

import contextlib
from collections.abc import Sequence

import aiohttp
from aiohttp import web

from mcp_operator.relay import limits
from mcp_operator.relay.downstream import validation
from mcp_operator.relay.downstream.call import Call, ExitHook
from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.downstream.listeners import Listener
from mcp_operator.relay.downstream.pipeline import Pipeline
from mcp_operator.relay.downstream.rejection import Rejection
from mcp_operator.relay.downstream.replies import HttpReply, Outbox
from mcp_operator.relay.downstream.routes import Route
from mcp_operator.relay.downstream.server_requests import PendingServerRequests
from mcp_operator.relay.downstream.sessions import ClientSession, SessionStore
from mcp_operator.relay.downstream.uploads import read_upload
from mcp_operator.relay.protocol import frames, headers
from mcp_operator.relay.protocol.frames import Json, RpcError, ensure, member
from mcp_operator.relay.transports.http_pool import HttpPool
from mcp_operator.relay.upstream.handshake import ANY_AGENT

_LISTEN = "subscriptions/listen"
_FORWARDED = "Mcp-Operator-Forwarded"
_REPLICA_GONE = "The gateway replica that asked is gone. Call again."


class Endpoint:
    """Turns HTTP requests into calls for the pipeline, and serves sessions' streams."""

    def __init__(self, pool: HttpPool, exit_hooks: Sequence[ExitHook]) -> None:
        self.outbox = Outbox()
        self.sessions = SessionStore()
        self.server_requests = PendingServerRequests()
        self.pipeline = Pipeline(self.server_requests, exit_hooks)
        self.streams: dict[HttpReply, tuple[web.BaseRequest, Caller]] = {}
        self._pool = pool

    async def serve(self, route: Route, caller: Caller, request: web.BaseRequest) -> web.StreamResponse:
        """Raises Rejection."""
        if request.method != "POST":
            return await self._serve_session(route, caller, request)
        body, lease = await read_upload(request, caller, self.outbox.budget)
        call = None
        try:
            frame = _parse(body)
            if "method" not in frame:
                if holder := self.server_requests.holder(frame["id"]):
                    return await self._forward_to_replica(holder, request, body)
                if self.server_requests.is_foreign(str(frame["id"]), caller):
                    raise Rejection(403, "That request was put to another caller.")
                self.server_requests.answer(str(frame["id"]), frame, caller)
                return web.Response(status=202)
            if "id" not in frame:
                self._notify(route, self._legacy_client(route, caller, request), frame)
                return web.Response(status=202)
            client = self._client(route, caller, request, frame)
            if client.modern and (holder := self.server_requests.holder(frame["params"].get("requestState"))):
                return await self._forward_to_replica(holder, request, body)
            if lease and frame["method"] == _LISTEN:  # it would hold its part of the budget for as long as it listens
                raise Rejection(413, f"A {_LISTEN} request may have at most {limits.SMALL_BYTES // 1024} KiB.")
            del body
            call, reply = self._open_call(request, frame, client)
            return await self._run_call(route, call, reply)
        finally:
            if lease and call and not call.done:
                call.lease = lease
            elif lease:
                lease.release()

    def _client(self, route: Route, caller: Caller, request: web.BaseRequest, frame: Json) -> ClientSession:
        sent = request.headers
        if validation.is_modern(frame, sent.get(headers.VERSION)) and not _is_initialize(frame):
            try:
                client = validation.modern_client(caller, frame, sent)
                if frame["method"] == "tools/call" and (mirrors := route.mirrors(client, frame["params"].get("name"))):
                    validation.check_mirrors(mirrors, member(frame["params"], "arguments"), sent)
            except RpcError as error:
                raise Rejection(400, error, frame["id"]) from None
            return client
        if frame["method"] == "initialize":
            try:
                return self.sessions.create(route, caller, member(member(frame, "params"), "capabilities"))
            except RpcError as error:
                raise Rejection(503, error) from None
        return self._legacy_client(route, caller, request)

    def _legacy_client(self, route: Route, caller: Caller, request: web.BaseRequest) -> ClientSession:
        session_id = request.headers.get(headers.SESSION)
        return self._session(route, caller, session_id) if session_id else ClientSession(caller, "", ANY_AGENT)

    def _session(self, route: Route, caller: Caller, session_id: str) -> ClientSession:
        try:
            client = self.sessions.find(route, caller, session_id)
        except RpcError as error:
            raise Rejection(503, error) from None
        if client is None:
            raise Rejection(404, "The session has ended, or is another caller's. Start a new one with `initialize`.")
        return client

    def _open_call(self, request: web.BaseRequest, frame: Json, client: ClientSession) -> tuple[Call, HttpReply]:
        if "traceparent" in request.headers:
            _carry_trace(request, frame)
        if frame["method"] == _LISTEN:
            reply = self._open_stream(request, client.caller)
        else:
            reply = HttpReply(self.outbox, request, client.caller, is_stream=False)
        if frame["method"] == "initialize":
            reply.headers = reply.headers | {headers.SESSION: client.id}
        return self.pipeline.open_call(frame, client, reply), reply

    async def _run_call(self, route: Route, call: Call, reply: HttpReply) -> web.StreamResponse:
        client = call.client
        try:
            if rest := self.pipeline.submit(route, call):
                await rest
            return await reply.respond()
        finally:
            reply.drop()
            self._close_stream(reply)
            # An earlier call may have taken this request over. A later one in the session may have the same id.
            if (unfinished := client.calls.get(call.id) if call.done else call) and unfinished.reply is reply:
                unfinished.on_response_closed()
            if client.uris and not client.id:
                client.unsubscribe_all()

    def _notify(self, route: Route, client: ClientSession, frame: Json) -> None:
        if frame["method"] == frames.CANCELLED:
            request_id = member(frame, "params").get("requestId")
            if frames.is_id(request_id) and (call := client.calls.get(request_id)):
                call.cancel()
        elif not frame["method"].startswith("notifications/"):
            # A lax server would run a tools/call that has no id, past every policy.
            raise Rejection(400, "A request needs an id, and a notification's method starts with notifications/.")
        else:
            route.notify(client, frame)

    async def _serve_session(self, route: Route, caller: Caller, request: web.BaseRequest) -> web.StreamResponse:
        if request.method not in ("GET", "DELETE") or headers.SESSION not in request.headers:
            raise Rejection(405, "This is an MCP endpoint: POST to it. GET and DELETE need an Mcp-Session-Id.")
        client = self._session(route, caller, request.headers[headers.SESSION])
        if request.method == "DELETE":
            self.sessions.end(route, client)
            return web.Response()
        reply = self._open_stream(request, caller)
        try:
            reply.begin_stream()
            Listener(route.listeners, client, reply)
            if client.listed not in (None, route.version_for(caller)):
                reply.send(frames.message(frames.TOOLS_CHANGED))
            return await reply.respond()
        finally:
            reply.drop()
            self._close_stream(reply)

    def _open_stream(self, request: web.BaseRequest, caller: Caller) -> HttpReply:
        if len(self.streams) >= limits.STREAMS:
            raise Rejection(503, f"The gateway has reached its limit of {limits.STREAMS} open streams.")
        principal = caller.principal
        if principal.restricted and principal.streams >= limits.STREAMS - len(self.streams):
            raise Rejection(503, f"The limit of {principal.streams} open streams for {principal} is reached.")
        reply = HttpReply(self.outbox, request, caller, is_stream=True)
        self.streams[reply] = request, caller
        principal.streams += 1
        return reply

    def _close_stream(self, reply: HttpReply) -> None:
        if opened := self.streams.pop(reply, None):
            opened[1].principal.streams -= 1

    async def _forward_to_replica(self, address: str, request: web.BaseRequest, body: bytes) -> web.StreamResponse:
        """Passes an answer to the replica whose server request it answers."""
        if _FORWARDED in request.headers:
            raise Rejection(410, _REPLICA_GONE)
        kept = ("authorization", "content-type", "accept", "mcp-", *headers.TRACE)
        sent = {name: value for name, value in request.headers.items() if name.lower().startswith(kept)}
        response = web.StreamResponse()
        try:
            url, timeout = f"http://{address}{request.raw_path}", aiohttp.ClientTimeout(sock_connect=5)
            theirs = await self._pool.http.post(url, data=body, headers=sent | {_FORWARDED: "1"}, timeout=timeout)
        except (aiohttp.ClientError, OSError):
            raise Rejection(410, _REPLICA_GONE) from None
        with contextlib.closing(theirs), contextlib.suppress(aiohttp.ClientError, OSError):
            response.set_status(theirs.status)
            response.content_type = theirs.content_type
            await response.prepare(request)
            async for chunk in theirs.content.iter_any():
                await response.write(chunk)
        return response


def _parse(body: bytes) -> Json:
    try:
        return validation.parse(body)
    except RpcError as error:
        raise Rejection(400, error) from None


def _is_initialize(frame: Json) -> bool:
    """Some clients put the version that they prefer in the header of `initialize`."""
    return frame["method"] == "initialize" and "protocolVersion" in member(frame, "params")


def _carry_trace(request: web.BaseRequest, frame: Json) -> None:
    """Into `_meta`, where MCP keeps it, and which is the only way to a stdio server."""
    meta = ensure(ensure(frame, "params"), "_meta")
    if "traceparent" not in meta:
        meta.update({name: request.headers[name] for name in headers.TRACE if name in request.headers})
