"""Limits: a caller's own, and its share of what all callers of a gateway have in common."""

import math
import time

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.backend import Backend, Unavailable
from mcp_operator.relay.downstream.call import Call, Limited
from mcp_operator.relay.downstream.callers import Principal
from mcp_operator.relay.upstream.pagination import LISTS
from mcp_operator.relay.upstream.session import UpstreamSession

# An agent at its limit can still start up, and stop what it has started.
_UNCOUNTED = frozenset((*LISTS, "tasks/cancel"))


def admit(call: Call, backend: Backend, session: UpstreamSession | None) -> None:
    """Gives the call a slot at its server, or raises RpcError. Its caller's limits count it the first time only."""
    principal, is_new = call.client.caller.principal, call.slot is None
    call.leave_slot()
    if call.reply.to_gateway:  # each gateway has shared out its own slots
        if session and len(session.pending) >= limits.CALLS_PER_BRIDGE:
            raise Unavailable(f"The server's pod is at the limit of {limits.CALLS_PER_BRIDGE} open calls. Try again.")
    else:
        check_fair_share(principal, backend, session)
    if is_new and principal.restricted and call.method not in _UNCOUNTED:
        _check_own_limits(principal)
    call.take_slot(session or backend.server or backend)


def check_fair_share(principal: Principal, backend: Backend, session: UpstreamSession | None) -> None:
    """A caller leaves as many slots free as it holds. Alone it gets half of them, and a newcomer finds some free."""
    taken = len(session.pending) if session else backend.server.waiting if backend.server else 0
    held = principal.slots.get(session or backend.server, 0)
    if held < limits.CALLS_PER_SERVER - taken:
        return
    if not held:
        raise Unavailable(f"{backend.name} is at the limit of {limits.CALLS_PER_SERVER} open calls. Try again.")
    raise Unavailable(f"{backend.name} is at the limit of {held} open calls for {principal}. Try again when one ends.")


def is_flooding(principal: Principal) -> bool:
    """Counts a call that was past a limit. A caller that ignores such answers has to be slowed down by late ones."""
    return principal.count_refusal(time.monotonic()) > limits.IMMEDIATE_REFUSALS_PER_SECOND


def _check_own_limits(principal: Principal) -> None:
    if (most := principal.max_open_calls) and principal.open_calls >= most:
        raise Limited(f"The limit of {most} open calls for {principal} is reached. Try again when one has ended.")
    if wait := principal.spend_call(time.monotonic()):
        limit = f"{principal.calls_per_minute} calls a minute for {principal}"
        raise Limited(f"The limit of {limit} is reached. Try again in {math.ceil(wait)} s.")
