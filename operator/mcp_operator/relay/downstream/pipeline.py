"""The steps that every request takes, whether it came over HTTP or through a tunnel.

    authenticate -> caller -> route -> access -> limits -> upstream session -> server

The first two happen for each HTTP request, and a Call arrives here with its caller. The steps themselves never wait,
so a call to a connected server needs no task of its own. A step that can't decide yet names what to wait for, and
afterwards the steps run again from the top. A call is therefore always judged by the policy of the moment it is sent.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.access import check_access, check_rules
from mcp_operator.relay.downstream.backend import Unavailable
from mcp_operator.relay.downstream.call import Call, CallContext, Denied, ExitHook, Limited
from mcp_operator.relay.downstream.deadlines import Deadlines
from mcp_operator.relay.downstream.quotas import admit, is_flooding
from mcp_operator.relay.downstream.replies import Reply
from mcp_operator.relay.downstream.routes import Route
from mcp_operator.relay.downstream.server_requests import PendingServerRequests
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.downstream.telemetry import Outcome
from mcp_operator.relay.protocol.frames import Json, RpcError
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.upstream.pagination import LISTS

_Wait = Callable[[Call], Awaitable[None]]


class Pipeline:
    """Opens calls and takes them through the steps, which `_advance` lists in order."""

    def __init__(self, server_requests: PendingServerRequests, exit_hooks: Sequence[ExitHook]) -> None:
        """Each hook is called once for each call, however that ends."""
        self._context = CallContext(server_requests, Deadlines(), [*exit_hooks, _end_request], set())
        self.on_open: Callable[[Call], None] | None = None

    def open_call(self, frame: Json, client: ClientSession, reply: Reply) -> Call:
        call = Call(frame, client, reply, self._context)
        if self.on_open:
            self.on_open(call)
        return call

    def add_exit_hook(self, hook: ExitHook) -> None:
        self._context = self._context._replace(exit_hooks=[*self._context.exit_hooks, hook])

    def submit(self, route: Route, call: Call) -> Coroutine[Any, Any, None] | None:
        """None if the call is answered or with its server. Otherwise, the rest of the work, for the caller to await."""
        wait = _advance(route, call)
        return _wait_and_advance(route, call, wait) if wait else None

    @property
    def awaits_retry(self) -> bool:
        """Whether a call is open although no response is."""
        return any(call.awaits_retry for call in self._context.admitted)

    def review(self) -> None:
        """Ends the open calls that their callers could no longer make."""
        for call in list(self._context.admitted):
            try:
                _check_caller(call)
                if call.target:
                    check_rules(call, call.target, call.session)
            except RpcError as error:
                call.revoke(error)


def _advance(route: Route, call: Call) -> _Wait | None:
    try:
        if call.target is None:
            if call.client.modern and call.resume_earlier_call():
                return None
            call.target = route.find_target(call)
        if (target := call.target) is None:
            return route.serve
        backend = target.backend
        session = call.session or backend.ready_session(call.client)
        check_access(call, target, session)
        admit(call, backend, session)
        if backend.server and backend.server.upstream.idle:
            backend.server.idle.begin_request(call, is_use=call.method not in LISTS)
        if session is None:
            return _connect
        call.start(session, backend.timeout)
    except RpcError as error:
        if isinstance(error, Limited) and is_flooding(call.client.caller.principal):
            return partial(_refuse_late, error)
        _refuse(call, error)
    return None


async def _wait_and_advance(route: Route, call: Call, wait: _Wait | None) -> None:
    while wait:
        try:
            await wait(call)
            _check_caller(call)
            if call.target and not call.done and (newer := route.replacement(call.target.backend)):
                # The version that the call waited for gets no more changes of policy.
                check_access(call, call.target._replace(backend=newer), call.session)
        except RpcError as error:
            _refuse(call, error)
        except UpstreamError as failure:
            call.fail(failure)
        # Without a target, the route has served the request itself.
        wait = _advance(route, call) if call.target and not call.done else None


def _check_caller(call: Call) -> None:
    if call.client.caller.is_cut_off:
        raise Denied(f"Access has been withdrawn from {call.client.caller.principal}.")


async def _connect(call: Call) -> None:
    assert call.target
    call.session = await call.target.backend.session_for_call(call.client, call.method == "tools/call")


async def _refuse_late(error: Limited, call: Call) -> None:
    try:
        await asyncio.sleep(limits.LATE_REFUSAL_SECONDS)
    finally:  # also if the client has hung up, so that the log has the refusal
        _refuse(call, error)


def _end_request(call: Call, _: Outcome) -> None:
    if call.target and (server := call.target.backend.server):
        server.idle.end_request(call)


def _refuse(call: Call, error: RpcError) -> None:
    if isinstance(error, Denied):
        call.refuse(error, error.outcome)
    else:
        call.refuse(error, "unavailable" if isinstance(error, Unavailable) else "refused")
