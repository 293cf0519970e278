"""Carries a server's requests (sampling, elicitation, roots) to the client of one call, and the answers back.

A legacy server asks with a request of its own. A modern one ends the call with `input_required`, and is called again
with the answers. Between eras, the relay plays the half that is missing. The call's timeout is paused while the client
answers, as that time is not the server's.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.replies import Reply
from mcp_operator.relay.downstream.server_requests import PendingServerRequests, check_can_answer
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.downstream.telemetry import Outcome
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, ensure, member

_MAX_ROUNDS = 32  # of `input_required` in one call of a legacy client
_MAY_REQUIRE_INPUT = ("tools/call", "prompts/get", "resources/read")


class Retry(NamedTuple):
    """A modern client's next request after `input_required`."""

    id: object
    client: ClientSession
    reply: Reply
    progress_token: object
    responses: Json


class RelayedCall(Protocol):
    """What a relay needs of its call."""

    id: object
    method: str
    frame: Json
    client: ClientSession
    reply: Reply
    done: bool

    def send(self, since: float) -> None: ...
    def answer_server(self, request_id: object, answer: Json) -> None: ...
    def pause_timeout(self) -> None: ...
    def restart_timeout(self) -> None: ...
    def continue_on(self, retry: Retry) -> None: ...
    def refuse(self, error: RpcError, outcome: Outcome) -> None: ...
    def cancel(self) -> None: ...
    def end(self, reply: Json | None, outcome: Outcome) -> None: ...


class ServerRequestRelay(ABC):
    def __init__(self, call: RelayedCall, pending: PendingServerRequests) -> None:
        self._call = call
        self._pending = pending

    @property
    def awaits_retry(self) -> bool:
        """Whether the call goes on although its response has ended."""
        return False

    def ask(self, request: Json) -> None:
        """Raises RpcError if the client can't be asked."""
        if len(self._open_ids()) >= limits.SERVER_REQUESTS_PER_CALL:
            raise RpcError(frames.INTERNAL_ERROR, "The client has too many unanswered requests for this call.")
        self._ask(request)

    def refuse_open_requests(self) -> None:
        for request_id in self._open_ids():
            self._call.answer_server(request_id, RpcError(frames.INTERNAL_ERROR, "The call was cancelled.").frame())

    def withdraw(self, request_id: object) -> str | None:
        """The server cancelled a request. Returns the id under which the client knows it, if it does."""
        return None

    def on_reply(self) -> None:  # noqa: B027
        """The server has answered the call."""

    @abstractmethod
    def close(self, reply: Json | None, outcome: Outcome) -> bool:
        """False if the reply can't be delivered yet. The relay then ends the call with it later."""

    @abstractmethod
    def _ask(self, request: Json) -> None: ...

    @abstractmethod
    def _open_ids(self) -> list[object]: ...


class RelayAsRequests(ServerRequestRelay):
    """Asks a legacy client, with requests on the call's response, or else on the session's stream."""

    def __init__(self, call: RelayedCall, pending: PendingServerRequests) -> None:
        super().__init__(call, pending)
        self._tickets: dict[object, str] = {}  # by the server's request id, or its key in `inputRequests`
        self._rounds = 0

    def collect_input(self, result: Json) -> None:
        """Asks for what an `input_required` result wants, and then calls the server again."""
        wanted = member(result, "inputRequests")
        params = ensure(self._call.frame, "params")
        params.pop("requestState", None)
        params["inputResponses"] = {}
        if result.get("requestState") is not None:
            params["requestState"] = result["requestState"]
        self._rounds += 1
        try:
            if self._rounds > _MAX_ROUNDS or len(wanted) > limits.SERVER_REQUESTS_PER_CALL:
                raise RpcError(frames.INTERNAL_ERROR, "The server keeps asking for more input.")
            for key in wanted:
                check_can_answer(self._call.client, member(wanted, key).get("method"))
                self._send(key, member(wanted, key), partial(self._on_input, key))
        except RpcError as error:
            self._call.refuse(error, "error")
        if not wanted:
            asyncio.get_running_loop().call_later(0.05 * self._rounds, self._call_again)

    def withdraw(self, request_id: object) -> str | None:
        if not frames.is_id(request_id) or request_id not in self._tickets:
            return None
        ticket = self._tickets[request_id]
        self._pending.revoke(ticket)
        self._forget(request_id)
        return ticket

    def on_reply(self) -> None:
        self._tickets.clear()  # they stay valid: a server may ask for roots without waiting for the answer

    def close(self, reply: Json | None, outcome: Outcome) -> bool:
        for ticket in self._tickets.values():
            self._pending.revoke(ticket)
        return True

    def _ask(self, request: Json) -> None:
        self._send(request["id"], request, partial(self._on_answer, request["id"]))

    def _open_ids(self) -> list[object]:
        return list(self._tickets)

    def _send(self, key: object, request: Json, on_answer: Callable[[Json], None]) -> None:
        ticket = self._pending.issue(on_answer, self._call.client.caller)
        frame, stream = request | {"jsonrpc": "2.0", "id": ticket}, self._call.client.stream
        if not self._call.reply.send(frame) and not (stream and stream.send(frame)):
            self._pending.revoke(ticket)
            raise RpcError(
                frames.INTERNAL_ERROR, "The client that made this call has no stream open on which to ask it."
            )
        self._tickets[key] = ticket
        self._call.pause_timeout()

    def _forget(self, request_id: object) -> None:
        self._tickets.pop(request_id, None)
        if not self._tickets:
            self._call.restart_timeout()

    def _on_answer(self, request_id: object, answer: Json) -> None:
        self._forget(request_id)
        self._call.answer_server(request_id, answer)

    def _on_input(self, key: str, answer: Json) -> None:
        del self._tickets[key]
        if "result" not in answer:
            self._call.end({"jsonrpc": "2.0", "error": answer.get("error")}, "error")
            return
        self._call.frame["params"]["inputResponses"][key] = answer["result"]
        if not self._tickets:
            self._call_again()

    def _call_again(self) -> None:
        if not self._call.done:
            self._call.send(time.monotonic())


class RelayAsInputRequired(ServerRequestRelay):
    """Asks a modern client, with an `input_required` result. The call stays open at the legacy server meanwhile."""

    def __init__(self, call: RelayedCall, pending: PendingServerRequests) -> None:
        super().__init__(call, pending)
        self._unanswered: dict[str, Json] = {}  # the server's requests, by their key in `inputRequests`
        self._ticket: str | None = None  # the `requestState` that the client has yet to bring back
        self._held: tuple[Json, Outcome] | None = None  # a reply that came before the client's retry

    @property
    def awaits_retry(self) -> bool:
        return self._ticket is not None

    def close(self, reply: Json | None, outcome: Outcome) -> bool:
        if self._ticket is None:
            return True
        if reply:
            self._held = reply, outcome
            return False
        self._pending.revoke(self._ticket)
        return True

    def _ask(self, request: Json) -> None:
        if (method := self._call.method) not in _MAY_REQUIRE_INPUT:
            raise RpcError(frames.INVALID_REQUEST, f"A {frames.MODERN_VERSION} client can't be asked in {method}.")
        self._unanswered[str(request["id"])] = request
        if self._ticket is None:  # otherwise it is asked after its retry
            self._return_input_required()

    def _open_ids(self) -> list[object]:
        return [request["id"] for request in self._unanswered.values()]

    def _return_input_required(self) -> None:
        self._ticket = self._pending.issue(self._on_retry, self._call.client.caller)
        self._call.pause_timeout()
        wanted = {
            key: {"method": request["method"], "params": request.get("params", {})}
            for key, request in self._unanswered.items()
        }
        result = {"resultType": "input_required", "inputRequests": wanted, "requestState": self._ticket}
        self._call.reply.finish({"jsonrpc": "2.0", "id": self._call.id, "result": result})

    def _on_retry(self, answer: Json) -> None:
        self._ticket = None
        retry = answer.get("retry")
        if not isinstance(retry, Retry):  # the ticket expired
            self._call.cancel()
            return
        self._call.continue_on(retry)
        for key, result in retry.responses.items():
            if request := self._unanswered.pop(key, None):
                self._call.answer_server(request["id"], {"jsonrpc": "2.0", "result": result})
        if self._held:
            self._call.end(*self._held)
        elif self._unanswered:
            self._return_input_required()
        else:
            self._call.restart_timeout()
