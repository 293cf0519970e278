"""One request of an agent, from its arrival until its reply, with all that the server says and asks on the way."""

import asyncio
import time
from functools import partial

from mcp_operator.relay import limits
from mcp_operator.relay.downstream import eras
from mcp_operator.relay.downstream.deadlines import Deadlines
from mcp_operator.relay.downstream.replies import Reply
from mcp_operator.relay.downstream.server_requests import PendingServerRequests, check_can_answer
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.downstream.telemetry import Meter
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, ensure, member
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.upstream.multiplexer import Multiplexer

_ROUNDS = 32  # of `input_required`, when the relay plays them for a legacy agent


class Call:
    """The eras differ most in how a server asks: with a request of its own, or by ending the call with
    `input_required` and being called again. Between eras, a Call plays the missing half.
    """

    __slots__ = (
        "_asked",
        "_connection",
        "_deadlines",
        "_held",
        "_progress_token",
        "_rounds",
        "_server_requests",
        "_started",
        "_timeout",
        "_unanswered",
        "_upstream_id",
        "client",
        "done",
        "frame",
        "id",
        "meter",
        "method",
        "params",
        "reply",
        "tool",
    )

    def __init__(
        self,
        frame: Json,
        agent: ClientSession,
        reply: Reply,
        server_requests: PendingServerRequests,
        deadlines: Deadlines,
    ) -> None:
        self.frame = frame
        self.id: object = frame["id"]
        self.method: str = frame["method"]
        self.params = member(frame, "params")
        self.client = agent
        self.reply = reply
        self.meter: Meter | None = None
        self.tool: str | None = None
        self.done = False
        self._server_requests = server_requests
        self._progress_token = member(self.params, "_meta").get("progressToken")
        self._started = time.monotonic()
        self._connection: Multiplexer | None = None
        self._upstream_id = self._rounds = 0
        self._timeout = 0.0
        self._deadlines = deadlines
        self._asked: dict[object, str] = {}  # the tickets that are with the agent, by the server's id or key
        self._unanswered: dict[str, Json] = {}  # a legacy server's questions for a modern agent
        self._held: Json | None = None  # a result that came while a modern agent was away answering
        agent.calls[self.id] = self

    def start(self, connection: Multiplexer, timeout: float) -> None:
        if self.done:
            return
        if connection.modern != self.client.modern:
            if connection.modern:
                eras.request_for_modern(self.frame, self.client)
            else:
                eras.request_for_legacy(self.frame)
        self._connection, self._timeout = connection, timeout
        self._forward(connection, self._started)

    def succeed(self, result: Json) -> None:
        """With an answer of the gateway's own."""
        reply = {"jsonrpc": "2.0", "id": self.id, "result": result}
        if self.client.modern:
            eras.reply_for_modern(reply, self.method)
        self._end(reply, "ok")

    def refuse(self, error: RpcError, outcome: str = "refused") -> None:
        self._abandon()
        self._end(error.frame(), outcome)

    def cancel(self) -> None:
        self._abandon()
        self._end(None, "cancelled")

    def hang_up(self) -> None:
        """The agent closed the response. In a legacy session that is no cancellation, which has its own message."""
        if not self.done and not self._asked.get(None) and not (self.client.id and self._connection):
            self.cancel()

    def finish(self, reply: Json) -> None:
        assert self._connection
        result, modern = member(reply, "result"), self.client.modern
        if self._asked and not modern:
            self._asked.clear()  # their tickets stay good: a server may ask for roots in passing, and go on
        if self._connection.modern != modern:
            if modern:
                eras.reply_for_modern(reply, self.method)
            elif result.get("resultType") == "input_required":
                self._gather(result)
                return
            else:
                eras.reply_for_legacy(reply)
        self._end(reply, "error" if "error" in reply else "tool_error" if result.get("isError") else "ok")

    def fail(self, failure: UpstreamError) -> None:
        self._end(RpcError(frames.INTERNAL_ERROR, failure.message).frame(), "unavailable")

    def notify(self, frame: Json) -> None:
        method, params = frame["method"], member(frame, "params")
        if method == frames.PROGRESS:
            if self._progress_token is None:
                return
            params["progressToken"] = self._progress_token
        elif method == frames.CANCELLED:
            question = params.get("requestId")
            if not frames.is_id(question) or question not in self._asked:
                return
            params["requestId"] = ticket = self._asked.pop(question)
            self._server_requests.revoke(ticket)
            self._resume_clock()
        elif method == frames.LOG_MESSAGE and not self.client.wants_log(params.get("level")):
            return
        self.reply.send(frame)

    def ask(self, question: Json) -> None:
        check_can_answer(self.client, question["method"])
        if len(self._asked) + len(self._unanswered) >= limits.QUESTIONS_PER_CALL:
            raise RpcError(frames.INTERNAL_ERROR, "The client has too many unanswered requests for this call.")
        if not self.client.modern:
            self._put(question["id"], question, partial(self._pass_answer, question["id"]))
        elif self.method in ("tools/call", "prompts/get", "resources/read"):
            self._unanswered[str(question["id"])] = question
            self._return_input_required()
        else:
            raise RpcError(frames.INVALID_REQUEST, f"A {frames.MODERN_VERSION} client can't be asked in {self.method}.")

    def _forward(self, connection: Multiplexer, since: float) -> None:
        self._deadlines.set(self, since + self._timeout)
        try:
            self._upstream_id = connection.send(self.frame, self)
        except UpstreamError as failure:
            self.fail(failure)

    def time_out(self) -> None:
        problem = f"The server did not answer within {self._timeout:g} s. To wait longer, raise spec.toolCallTimeoutMs."
        self.refuse(RpcError(frames.REQUEST_TIMEOUT, problem), "timeout")

    def _abandon(self) -> None:
        if not (connection := self._connection):
            return
        connection.cancel(self._upstream_id)
        if not connection.modern and not self.done:
            asked = [key for key in self._asked if key is not None]
            for question_id in asked + [question["id"] for question in self._unanswered.values()]:
                self._answer(question_id, RpcError(frames.INTERNAL_ERROR, "The call was cancelled.").frame())

    def _end(self, reply: Json | None, outcome: str) -> None:
        if self.done:
            return
        self._deadlines.clear(self)
        if self._asked:
            if None in self._asked and reply:
                self._held = reply
                return
            for ticket in self._asked.values():
                self._server_requests.revoke(ticket)
        self.done = True
        self.client.calls.pop(self.id, None)
        if reply is not None:
            reply["id"] = self.id
        self.reply.finish(reply, eras.status_for_modern(reply) if reply and self.client.modern else 200)
        if self.meter:
            trace = member(self.params, "_meta").get("traceparent")
            self.meter.record(self.method, self.tool, time.monotonic() - self._started, outcome, trace)

    def _pause_clock(self) -> None:
        """The time that a person takes to answer is not the server's."""
        self._deadlines.clear(self)

    def _resume_clock(self) -> None:
        if not self._asked and not self.done:
            self._deadlines.set(self, time.monotonic() + self._timeout)

    # A legacy agent is asked with requests on the call's response.

    def _put(self, key: object, question: Json, on_answer: "partial[None]") -> None:
        ticket = self._server_requests.issue(on_answer)
        if not self.reply.send(question | {"jsonrpc": "2.0", "id": ticket}):
            self._server_requests.revoke(ticket)
            raise RpcError(frames.INTERNAL_ERROR, "The client that made this call is no longer reading.")
        self._asked[key] = ticket
        self._pause_clock()

    def _pass_answer(self, question_id: object, answer: Json) -> None:
        self._asked.pop(question_id, None)
        self._resume_clock()
        self._answer(question_id, answer)

    def _answer(self, question_id: object, answer: Json) -> None:
        if self._connection and not self._connection.failure:
            self._connection.transport.send(answer | {"id": question_id}, self.client.id)

    def _gather(self, result: Json) -> None:
        wanted = member(result, "inputRequests")
        params = ensure(self.frame, "params")
        params.pop("requestState", None)
        params["inputResponses"] = {}
        if result.get("requestState") is not None:
            params["requestState"] = result["requestState"]
        self._rounds += 1
        try:
            if self._rounds > _ROUNDS or len(wanted) > limits.QUESTIONS_PER_CALL:
                raise RpcError(frames.INTERNAL_ERROR, "The server keeps asking for more input.")
            for key in wanted:
                check_can_answer(self.client, member(wanted, key).get("method"))
                self._put(key, member(wanted, key), partial(self._collect, key))
        except RpcError as error:
            self.refuse(error, "error")
        if not wanted:
            asyncio.get_running_loop().call_later(0.05 * self._rounds, self._call_again)

    def _collect(self, key: str, answer: Json) -> None:
        del self._asked[key]
        if "result" not in answer:
            self._end({"jsonrpc": "2.0", "error": answer.get("error")}, "error")
            return
        self.frame["params"]["inputResponses"][key] = answer["result"]
        if not self._asked:
            self._call_again()

    def _call_again(self) -> None:
        if self._connection and not self.done:
            self._forward(self._connection, time.monotonic())

    # A modern agent is sent away with `input_required`, while the legacy server's call stays open.

    def _return_input_required(self) -> None:
        if None in self._asked:
            return  # it is asked when it comes back
        ticket = self._asked[None] = self._server_requests.issue(self._come_back)
        self._pause_clock()
        wanted = {key: {"method": q["method"], "params": q.get("params", {})} for key, q in self._unanswered.items()}
        result = {"resultType": "input_required", "inputRequests": wanted, "requestState": ticket}
        self.reply.finish({"jsonrpc": "2.0", "id": self.id, "result": result})

    def _come_back(self, answer: Json) -> None:
        del self._asked[None]
        retry = answer.get("retry")
        if not isinstance(retry, Call):
            self.cancel()
            return
        self.id, self.reply, self._progress_token = retry.id, retry.reply, retry._progress_token
        retry.client.calls[retry.id] = self
        for key, result in member(retry.params, "inputResponses").items():
            if question := self._unanswered.pop(key, None):
                self._answer(question["id"], {"jsonrpc": "2.0", "result": result})
        if self._held:
            self._end(self._held, "ok" if "result" in self._held else "error")
        elif self._unanswered:
            self._return_input_required()
        else:
            self._resume_clock()
