"""Streamable HTTP, in both eras: a POST for each frame, answered with JSON or with a stream of events.

A request is sent a second time only if it changes nothing, or if the server's answer shows that it did not run.
"""

import asyncio
import contextlib
import itertools
import time

import aiohttp

from mcp_operator.api.conditions import Reason
from mcp_operator.relay import limits
from mcp_operator.relay.protocol import headers
from mcp_operator.relay.protocol.frames import MODERN_VERSION, VERSION_KEY, Json, encode, member, message
from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports.base import Transport, UpstreamError, UpstreamRefusal
from mcp_operator.relay.transports.diagnosis import NETWORK_ERRORS, not_mcp
from mcp_operator.relay.transports.event_stream import EVENTS, EventStream, is_stream
from mcp_operator.relay.transports.http_client import HttpClient, HttpRefusal
from mcp_operator.relay.transports.lost_session import suggests_lost_session
from mcp_operator.relay.transports.refusals import report_refusal
from mcp_operator.relay.transports.server_messages import NOT_JSON, is_reply, read_frames

_POST = {"Content-Type": "application/json", "Accept": f"application/json, {EVENTS}"}
_INITIALIZED = "notifications/initialized"
_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")
_READ_ONLY = frozenset({"server/discover", "initialize", "ping", *_LISTS})
_FAILURES = (UpstreamError, *NETWORK_ERRORS)
_FIRST_OWN_ID = 2**31 - 2**20  # above the receiver's ids, and within a 32-bit integer

_DELETE_SECONDS = 1
_NOTIFY_SECONDS = 30
_CHECK_SECONDS = 10
_OPEN_STREAM_SECONDS = 0.25  # some servers send the headers of the GET stream only with its first event
_RESUME_SECONDS = 1.0
_RESUME_ATTEMPTS = 3

# What came of a POST: the reply, an HTTP error, or None if the server accepted the request and will reply elsewhere.
Answer = Json | HttpRefusal | None


class StreamableHttpTransport(Transport):
    def __init__(self, remote: HttpClient) -> None:
        self._remote = remote
        self._session_id = ""
        self._generation = 0  # counts the sessions that were lost and replaced
        self._initialize: Json = {}
        self._own_ids = itertools.count(_FIRST_OWN_ID)
        self._recovery: asyncio.Task[UpstreamError | None] | None = None
        self._tasks = Tasks()
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._deferred: set[int] = set()  # requests whose replies are to come on the GET stream
        self._listening: asyncio.Task[None] | None = None
        self._stream_answered = asyncio.Event()

    @property
    def keeps_sessions(self) -> bool:
        return bool(self._session_id) or self._remote.has_cookies

    async def open(self) -> None:
        """The first request is the first contact."""

    def send(self, frame: Json, session: str | None = None) -> None:
        if "method" in frame and "id" in frame:
            # Headers and body are fixed now: the caller may reuse the frame.
            method, request_id = frame["method"], frame["id"]
            if method == "initialize":
                self._initialize = frame
            work = self._request(request_id, method, self._headers_for(frame), encode(frame), session is not None)
            self._requests[request_id] = self._tasks.start(work)
        elif len(self._tasks) < limits.POSTS_PER_SERVER:
            self._tasks.start(self.deliver(frame))

    async def deliver(self, frame: Json) -> None:
        await self._notify(frame, self._session_id)
        if frame.get("method") == _INITIALIZED:
            await self._open_stream()

    def cancel(self, request_id: int, session: str | None = None) -> None:
        if self._is_legacy:  # since then, closing the response says it
            super().cancel(request_id, session)
        if task := self._requests.pop(request_id, None):
            task.cancel()

    def listen(self) -> None:
        if self._listening is None or self._listening.done():
            self._listening = self._tasks.start(self._listen())

    async def close(self) -> None:
        await self._tasks.cancel()
        if self._session_id:
            with contextlib.suppress(*_FAILURES):
                async with asyncio.timeout(_DELETE_SECONDS):
                    (await self._remote.request("DELETE", self._in_session({"Accept": _POST["Accept"]}))).release()

    def masked(self, text: str) -> str:
        return self._remote.redact(text)

    @property
    def _is_legacy(self) -> bool:
        return self.version not in ("", MODERN_VERSION)

    def _in_session(self, sent: dict[str, str]) -> dict[str, str]:
        version = {headers.VERSION: self.version} if self.version else {}
        return _with_session(sent | version, self._session_id)

    def _headers_for(self, frame: Json) -> dict[str, str]:
        params = member(frame, "params")
        meta = member(params, "_meta")
        sent = _POST.copy()
        if version := self.version or (MODERN_VERSION if VERSION_KEY in meta else ""):
            sent[headers.VERSION] = version
        for key in headers.TRACE if meta else ():
            if isinstance(trace := meta.get(key), str) and trace.isascii() and trace.isprintable():
                sent[key] = trace
        if version == MODERN_VERSION and (method := frame.get("method")):
            sent[headers.METHOD] = headers.wrap(method)
            if isinstance(name := params.get(headers.NAMED_BY.get(method, "")), str):
                sent[headers.NAME] = headers.wrap(name)
                for header, path in self.receiver.mirrors(name) if method == "tools/call" else ():
                    if (value := headers.mirrored(member(params, "arguments"), path)) is not None:
                        sent[header] = headers.wrap(value)
        return sent

    async def _notify(self, frame: Json, session_id: str) -> None:
        try:
            async with asyncio.timeout(_NOTIFY_SECONDS):
                sent = _with_session(self._headers_for(frame), session_id)
                async with await self._remote.request("POST", sent, encode(frame)) as response:
                    if not is_stream(response):  # which may never end
                        await self._remote.read_body(response)
        except HttpRefusal:
            pass  # nobody waits for an answer, and the next request meets the same refusal
        except _FAILURES:
            self.receiver.request_probe()

    # Requests

    async def _request(self, request_id: int, method: str, sent: dict[str, str], body: bytes, of_agent: bool) -> None:
        try:
            generation = self._generation
            answer = await self._post(request_id, method, sent, body)
            if self._suggests_lost_session(answer, method):
                may_repeat = method in _READ_ONLY or (isinstance(answer, HttpRefusal) and answer.preceded_the_request)
                failure = await self._recover(generation)
                if may_repeat and failure:
                    raise failure
                if may_repeat and generation != self._generation:
                    answer = await self._post(request_id, method, sent, body)
            if answer is None:
                self._defer(request_id)
            elif isinstance(answer, HttpRefusal):
                report_refusal(self.receiver, request_id, answer, self._remote.redact_secrets(), of_agent)
            else:
                answer["jsonrpc"], answer["id"] = "2.0", request_id
                self.receiver.receive(answer, request_id)
        except _FAILURES as error:
            self.receiver.fail(request_id, self._remote.failure(error))
        finally:
            self._requests.pop(request_id, None)

    async def _post(self, request_id: int, method: str, sent: dict[str, str], body: bytes) -> Answer:
        used = self._session_id
        try:
            response = await self._remote.request("POST", _with_session(sent, used), body, None, method in _READ_ONLY)
        except HttpRefusal as refusal:
            return refusal
        # The id comes with `initialize`. A server may also send it late, or replace it.
        given = response.headers.get(headers.SESSION, used)
        if given != used and given and used == self._session_id and (method == "initialize" or self._is_legacy):
            self._session_id = given
        return await self._read_reply(response, request_id, method)

    async def _read_reply(self, response: aiohttp.ClientResponse, request_id: int, method: str) -> Json | None:
        if is_stream(response) and response.status != 202:
            return await self._read_stream(response, request_id, method)
        body = await self._remote.read_body(response)
        if body is None:
            raise UpstreamError(Reason.PROTOCOL_ERROR, limits.too_large("The server's reply"))
        try:
            frames = read_frames(body)
        except ValueError:
            frames = []
        reply = None
        for frame in frames:
            if not is_reply(frame):
                self.receiver.receive(frame, request_id)
            elif (len(frames) == 1 or frame.get("id") == request_id) and _is_json_rpc(frame, response.status):
                reply = frame
        if reply or (response.status == 202 and self._is_legacy):
            return reply
        kind = self._remote.redact.brief(response.content_type)
        raise not_mcp(self._remote.origin, f"HTTP {response.status} with {kind}, and no JSON-RPC reply")

    async def _read_stream(self, first: aiohttp.ClientResponse, request_id: int, method: str) -> Json | None:
        """A stream that ends early, or is cut, is resumed if its events have ids. That doesn't repeat the request."""
        stream = EventStream(self.receiver, request_id)
        response: aiohttp.ClientResponse | None = first
        failures, generation = 0, self._generation
        while True:
            position = stream.last_id
            try:
                await stream.read(self._remote, response or await self._get(stream))
                failures = 0
            except (HttpRefusal, *NETWORK_ERRORS) as error:
                failures = failures + 1 if position == stream.last_id else 0
                is_final = isinstance(error, HttpRefusal) and not _may_pass(error)
                if is_final or failures >= _RESUME_ATTEMPTS or not self._can_resume(stream):
                    raise self._without_result(self._remote.failure(error).detail) from None
            if stream.reply or not self.receiver.awaits(request_id):
                return stream.reply
            if stream.garbled:
                raise UpstreamRefusal(Reason.PROTOCOL_ERROR, NOT_JSON)
            if method == "server/discover":  # how some legacy servers ignore it
                raise not_mcp(self._remote.origin, "An event stream that ended without a reply")
            if not self._can_resume(stream):
                raise self._without_result()
            response = None
            await asyncio.sleep(_RESUME_SECONDS if stream.retry is None else stream.retry)
            if generation != self._generation:  # in the new session, the same event id means something else
                raise self._without_result("The session was lost")

    def _can_resume(self, stream: EventStream) -> bool:
        return bool(stream.last_id) and self.version != MODERN_VERSION

    def _without_result(self, detail: str = "") -> UpstreamError:
        problem = f"{self._remote.origin} ended its response without a result. The request may have run."
        return UpstreamError(Reason.UNREACHABLE, problem, detail)

    # A lost session

    def _suggests_lost_session(self, answer: Answer, method: str) -> bool:
        if answer is None or (isinstance(answer, dict) and "error" not in answer):
            return False
        return self._is_legacy and suggests_lost_session(answer, method, bool(self._session_id))

    async def _recover(self, generation: int) -> UpstreamError | None:
        """Replaces the session if it is really lost. Returns why that failed. Concurrent callers share one attempt."""
        if generation != self._generation:
            return None
        if self._recovery is None or self._recovery.done():
            self._recovery = self._tasks.start(self._check_and_renew())
        return await asyncio.shield(self._recovery)

    async def _check_and_renew(self) -> UpstreamError | None:
        # Not `ping`, which some servers answer in any session.
        check = message("tools/list", {}) | {"id": next(self._own_ids)}
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                answer = await self._post(check["id"], "tools/list", self._headers_for(check), encode(check))
        except _FAILURES:
            return None
        try:
            if self._suggests_lost_session(answer, "tools/list"):
                async with asyncio.timeout(_NOTIFY_SECONDS):
                    await self._renew()
        except _FAILURES as error:
            return self._remote.failure(error)
        return None

    async def _renew(self) -> None:
        response = await self._remote.request("POST", _POST, encode(self._initialize), None, True)
        reply = await self._read_reply(response, self._initialize["id"], "initialize")
        if not reply or "result" not in reply:
            raise UpstreamError(Reason.UNREACHABLE, f"{self._remote.origin} lost the session, and refused a new one.")
        # Other requests get the session only once its handshake is whole.
        session_id = response.headers.get(headers.SESSION, "")
        await self._notify(message(_INITIALIZED), session_id)
        self._session_id = session_id
        self._generation += 1
        self._fail_deferred(self._without_result("The session was lost"))
        if self._listening:
            self._listening.cancel()
            self._listening = None
        await self._open_stream()
        self.receiver.restore()

    # The GET stream

    async def _get(self, stream: EventStream) -> aiohttp.ClientResponse:
        response = await self._remote.request("GET", self._in_session({"Accept": EVENTS}) | stream.resumption())
        if not is_stream(response):
            response.release()
            raise not_mcp(self._remote.origin, f"HTTP {response.status} to a GET, and no event stream")
        return response

    async def _open_stream(self) -> None:
        """Any legacy server may send requests on it, whatever its capabilities, and drops them while it is closed."""
        self._stream_answered.clear()
        self.listen()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_OPEN_STREAM_SECONDS):
                await self._stream_answered.wait()

    async def _listen(self) -> None:
        stream, pause, was_open = EventStream(self.receiver, None), 0.25, False
        while True:
            began, position, asked = time.monotonic(), (stream.last_id, stream.messages), None
            try:
                try:
                    response = await self._get(stream)
                finally:
                    self._stream_answered.set()
                was_open = True
                await stream.read(self._remote, response)
            except UpstreamRefusal as refusal:
                if not _may_pass(refusal) and not stream.last_id:
                    break
                asked = refusal.retry_after
                if not _may_pass(refusal):
                    stream.last_id = ""  # it can't resume from there, but may open a new stream
            except _FAILURES:
                if was_open:
                    self.receiver.request_probe()
            # Only a stream that ends at once, and with nothing in it, is opened less and less often.
            was_useful = time.monotonic() - began > 2 or (stream.last_id, stream.messages) != position
            pause = _RESUME_SECONDS if was_useful else min(pause * 2, 60)
            await asyncio.sleep(asked or (stream.retry if was_useful and stream.retry is not None else pause))
        if was_open:
            self.receiver.request_probe()
        self._fail_deferred(self._without_result("It accepted the request with HTTP 202, and has no GET stream"))

    def _defer(self, request_id: int) -> None:
        self._deferred = {each for each in (*self._deferred, request_id) if self.receiver.awaits(each)}
        if self._deferred:
            self.listen()

    def _fail_deferred(self, failure: UpstreamError) -> None:
        while self._deferred:
            self.receiver.fail(self._deferred.pop(), failure)


def _with_session(sent: dict[str, str], session_id: str) -> dict[str, str]:
    return sent | {headers.SESSION: session_id} if session_id else sent


def _may_pass(refusal: UpstreamError) -> bool:
    """409 is how a server refuses a stream while it still holds the one that was cut."""
    return refusal.status in (408, 409, 429) or (refusal.status >= 500 and refusal.status != 501)


def _is_json_rpc(reply: Json, status: int) -> bool:
    """Other APIs have a `result` or an `error` too, and so has the body of many a 202."""
    return (status != 202 or "id" in reply) and ("result" in reply or "code" in member(reply, "error"))
