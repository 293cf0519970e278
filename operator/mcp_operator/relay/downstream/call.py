"""One request of a client, from its arrival until its reply."""

import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from mcp_operator.relay.downstream import eras
from mcp_operator.relay.downstream.backend import Backend
from mcp_operator.relay.downstream.deadlines import Deadlines
from mcp_operator.relay.downstream.memory import Lease
from mcp_operator.relay.downstream.replies import Reply
from mcp_operator.relay.downstream.server_request_relay import (
    RelayAsInputRequired,
    RelayAsRequests,
    Retry,
    ServerRequestRelay,
)
from mcp_operator.relay.downstream.server_requests import (
    OWNER_TICKET_PREFIX,
    TICKET_PREFIX,
    PendingServerRequests,
    check_can_answer,
    content_of,
)
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.downstream.task_ids import restore_task_ids, restored_answer, sign_in_frame, sign_task_ids
from mcp_operator.relay.downstream.telemetry import Outcome
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.upstream.session import UpstreamSession

_SHARED_SERVER_UNAVAILABLE = (
    "The shared server is unavailable. Its status and its gateway's log, in its own namespace, say why."
)

ExitHook = Callable[["Call", Outcome], None]


class Denied(RpcError):
    """A refusal by policy. For a tool call it becomes a result with `isError`, as clients show only that to a model."""

    outcome: Outcome = "refused"

    def __init__(self, message: str) -> None:
        super().__init__(frames.INVALID_PARAMS, message)


class Limited(Denied):
    """A refusal because the caller has reached one of its own limits."""

    outcome = "limited"


class RequestRecord(NamedTuple):
    """What the client asked. The frame itself is rewritten on its way to the server; this never changes."""

    method: str
    name: object  # of the tool or prompt, or the resource's URI, as the client spelled it
    traceparent: object
    received_at: float  # by time.monotonic


class Target(NamedTuple):
    """Where a route sends a request."""

    backend: Backend
    name: str | None  # the server's own name of the tool or prompt, or the resource's URI


class CallContext(NamedTuple):
    """What all calls of one relay share."""

    server_requests: PendingServerRequests
    deadlines: Deadlines
    exit_hooks: Sequence[ExitHook]
    admitted: set["Call"]  # the calls that hold a slot


class Call:
    """A request in flight. It carries the server's notifications and reply to the client, in the client's era."""

    __slots__ = (
        "_context",
        "_progress_token",
        "_relay",
        "_timeout",
        "_upstream_id",
        "client",
        "done",
        "frame",
        "id",
        "lease",
        "method",
        "on_result",
        "params",
        "reply",
        "request",
        "session",
        "slot",
        "span",
        "target",
    )

    def __init__(self, frame: Json, client: ClientSession, reply: Reply, context: CallContext) -> None:
        self.frame = frame
        self.id: object = frame["id"]
        self.method: str = frame["method"]
        self.params = params = member(frame, "params")
        meta = member(params, "_meta")
        name = params.get("name") or params.get("uri")
        self.request = RequestRecord(self.method, name, meta.get("traceparent"), time.monotonic())
        self.client = client
        self.reply = reply
        self.target: Target | None = None
        self.session: UpstreamSession | None = None
        self.slot: Hashable | None = None  # what it counts against in its principal's `slots`
        self.lease: Lease | None = None  # of a large request, once the call has outlasted its HTTP response
        self.on_result: Callable[[Call, Json], None] | None = None  # sees the server's result before the client does
        self.span: Any = None  # OpenTelemetry's, if calls are traced
        self.done = False
        self._context = context
        self._progress_token = meta.get("progressToken")
        self._upstream_id = 0
        self._timeout = 0.0
        self._relay: ServerRequestRelay | None = None  # made when the server first asks something
        client.calls[self.id] = self

    # What the pipeline and the client do.

    def start(self, session: UpstreamSession, timeout: float) -> None:
        """Raises RpcError."""
        client = self.client
        if client.caller.principal.restricted:
            is_about_task = self.method.startswith("tasks/") and self.method != "tasks/list"
            restore_task_ids(client.caller, self._server_name, self.params, is_about_task)
        if client.level and not session.modern:
            session.want_logs(client.level)
        if session.modern != client.modern:
            if session.modern:
                eras.request_for_modern(self.frame, client)
            else:
                eras.request_for_legacy(self.frame)
        self.session, self._timeout = session, timeout
        server = self.target and self.target.backend.server
        self.send(max(self.request.received_at, server.idle.woke_at if server else 0))

    def take_slot(self, slot: Hashable) -> None:
        principal, self.slot = self.client.caller.principal, slot
        principal.open_calls += 1
        principal.count_slot(slot, 1)
        self._context.admitted.add(self)

    def leave_slot(self) -> None:
        if (slot := self.slot) is not None:
            principal, self.slot = self.client.caller.principal, None
            principal.open_calls -= 1
            principal.count_slot(slot, -1)
            self._context.admitted.discard(self)

    def resume_earlier_call(self) -> bool:
        """Whether this request brings the answers that an open call is waiting for. That call then takes it over."""
        ticket = self.params.get("requestState")
        if type(ticket) is not str or not ticket.startswith(TICKET_PREFIX):
            return False
        if (content := content_of(ticket)).startswith(OWNER_TICKET_PREFIX):  # the call waits at the owner's gateway
            self.params["requestState"] = content
            return False
        retry = Retry(self.id, self.client, self.reply, self._progress_token, member(self.params, "inputResponses"))
        if not self._context.server_requests.answer(ticket, {"retry": retry}, self.client.caller):
            raise RpcError(frames.INVALID_PARAMS, "The requestState has expired or was already used. Call again.")
        self.done = True  # the earlier call replies, and is the one that is logged
        return True

    def succeed(self, result: Json) -> None:
        """Ends the call with a result of the gateway's own."""
        reply = {"jsonrpc": "2.0", "id": self.id, "result": result}
        if self.client.modern:
            eras.reply_for_modern(reply, self.method)
        self.end(reply, "ok")

    def refuse(self, error: RpcError, outcome: Outcome) -> None:
        self._cancel_upstream()
        reply = error.frame()
        if isinstance(error, Denied) and self.method == "tools/call" and "task" not in self.params:
            reply = {
                "jsonrpc": "2.0",
                "result": {"content": [{"type": "text", "text": error.message}], "isError": True},
            }
            if self.client.modern:
                eras.reply_for_modern(reply, self.method)
        self.end(reply, outcome)

    def revoke(self, error: RpcError) -> None:
        """Ends a call that has lost its access. A reply that is held for the client's retry is dropped."""
        self.refuse(error, "refused")
        if not self.done:
            self.end(None, "refused")

    def cancel(self) -> None:
        self._cancel_upstream()
        self.end(None, "cancelled")

    @property
    def awaits_retry(self) -> bool:
        """Whether its client was sent `input_required`, and has yet to bring the answers."""
        return bool(self._relay and self._relay.awaits_retry)

    def on_response_closed(self) -> None:
        """Cancels the call, unless it is in a legacy session, where cancelling has a message of its own."""
        if not self.done and not self.awaits_retry and not (self.client.id and self._upstream_id):
            self.cancel()

    def time_out(self) -> None:
        problem = f"The server did not answer within {self._timeout:g} s. To wait longer, raise spec.toolCallTimeoutMs."
        self.refuse(RpcError(frames.REQUEST_TIMEOUT, problem), "timeout")

    def end(self, reply: Json | None, outcome: Outcome) -> None:
        """The only way out of a call."""
        if self.done:
            return
        self._context.deadlines.clear(self)
        if outcome == "unavailable" and self.client.caller.principal.consumer:  # the cause may quote a command or a URL
            reply = RpcError(frames.INTERNAL_ERROR, _SHARED_SERVER_UNAVAILABLE).frame()
        if self._relay and not self._relay.close(reply, outcome):
            return
        self.done = True
        self.leave_slot()
        self.client.calls.pop(self.id, None)
        if self.lease:
            self.lease.release()
        if reply is not None:
            reply["id"] = self.id
        self.reply.finish(reply, eras.status_for_modern(reply) if reply and self.client.modern else 200)
        for hook in self._context.exit_hooks:
            hook(self, outcome)

    # What the upstream session does.

    def finish(self, reply: Json) -> None:
        assert self.session
        result, modern = member(reply, "result"), self.client.modern
        if self._relay:
            self._relay.on_reply()
        if self.client.caller.principal.restricted:
            is_task = self.method.startswith("tasks/") or result.get("resultType") == "task"
            sign_task_ids(self.client.caller, self._server_name, result, is_task)
            if "cacheScope" in result:  # another caller may not be allowed to see it
                result["cacheScope"] = "private"
        if self.on_result:
            self.on_result(self, result)
        if self.session.modern != modern:
            if modern:
                eras.reply_for_modern(reply, self.method)
            elif result.get("resultType") == "input_required":
                relay = self._server_request_relay()
                assert isinstance(relay, RelayAsRequests)
                relay.collect_input(result)
                return
            else:
                eras.reply_for_legacy(reply)
        elif modern and type(state := result.get("requestState")) is str and state.startswith(OWNER_TICKET_PREFIX):
            # Only this replica's tunnel is sure to reach the owner's replica that waits for the answer.
            result["requestState"] = self._context.server_requests.ticket_for(state)
        self.end(reply, "error" if "error" in reply else "tool_error" if result.get("isError") else "ok")

    def fail(self, failure: UpstreamError) -> None:
        self.end(RpcError(frames.INTERNAL_ERROR, failure.message).frame(), "unavailable")

    def notify(self, frame: Json) -> None:
        method, params = frame["method"], member(frame, "params")
        if method == frames.PROGRESS:
            if self._progress_token is None:
                return
            params["progressToken"] = self._progress_token
        elif method == frames.CANCELLED:
            if not (ticket := self._relay and self._relay.withdraw(params.get("requestId"))):
                return
            params["requestId"] = ticket
        elif method == frames.LOG_MESSAGE and not self.client.wants_log(params.get("level")):
            return
        sign_in_frame(self.client.caller, self._server_name, frame)
        self.reply.send(frame)

    def ask(self, question: Json) -> None:
        assert self.session
        if self.session.shared:  # in its own session the server knows the client's capabilities, and the client refuses
            check_can_answer(self.client, question["method"])
        sign_in_frame(self.client.caller, self._server_name, question)
        self._server_request_relay().ask(question)

    # What a ServerRequestRelay does.

    def send(self, since: float) -> None:
        """Sends the frame to the server, which has until the timeout after `since`."""
        assert self.session
        self._context.deadlines.set(self, since + self._timeout)
        try:
            self._upstream_id = self.session.send(self.frame, self)
        except UpstreamError as failure:
            self.fail(failure)

    def answer_server(self, request_id: object, answer: Json) -> None:
        if self.session and not self.session.failure:
            answer = restored_answer(self.client.caller, self._server_name, answer)
            self.session.transport.send(answer | {"id": request_id}, self.client.id)

    def pause_timeout(self) -> None:
        self._context.deadlines.clear(self)

    def restart_timeout(self) -> None:
        if not self.done:
            self._context.deadlines.set(self, time.monotonic() + self._timeout)

    def continue_on(self, retry: Retry) -> None:
        self.id, self.reply, self._progress_token = retry.id, retry.reply, retry.progress_token
        retry.client.calls[retry.id] = self

    @property
    def _server_name(self) -> str:
        assert self.target
        return self.target.backend.name

    def _server_request_relay(self) -> ServerRequestRelay:
        if self._relay is None:
            kind = RelayAsInputRequired if self.client.modern else RelayAsRequests
            self._relay = kind(self, self._context.server_requests)
        return self._relay

    def _cancel_upstream(self) -> None:
        if self.session and self._upstream_id:
            self.session.cancel(self._upstream_id)
            if self._relay and not self.session.modern and not self.done:
                self._relay.refuse_open_requests()
