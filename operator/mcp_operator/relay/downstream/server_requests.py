"""A server's requests to a client (sampling, elicitation, roots), and how the answers find their way back.

The answer is a new HTTP request, which a Service may hand to any replica. So a request's id, its ticket, names the
replica that waits for it, under a signature: a client can't make a gateway dial an address of its choosing.
"""

import asyncio
import hmac
import secrets
from collections import Counter
from collections.abc import Callable

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.callers import Caller, Principal
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError

TICKET_PREFIX = "mcp-operator~"
# An owner's gateway puts this before its tickets, which a consumer's gateway would otherwise take for its own.
SHARE_PREFIX = "shared~"
OWNER_TICKET_PREFIX = SHARE_PREFIX + TICKET_PREFIX
_NEEDS = {"sampling/createMessage": "sampling", "elicitation/create": "elicitation", "roots/list": "roots"}


def check_can_answer(client: ClientSession, method: object) -> None:
    needed = _NEEDS.get(method) if isinstance(method, str) else None
    if needed not in client.capabilities and (needed or client.modern):
        raise RpcError(frames.METHOD_NOT_FOUND, f"The client that made this call does not support {needed or method}.")


def content_of(ticket: str) -> str:
    return ticket.removeprefix(TICKET_PREFIX).partition("~")[2].rpartition("~")[0]


class PendingServerRequests:
    """The server requests of one relay that clients have yet to answer, by ticket."""

    def __init__(self) -> None:
        self.address = ""  # at which other replicas reach this one
        self.key = ""  # that all replicas share
        self._open: dict[str, tuple[Callable[[Json], None], asyncio.TimerHandle, Caller]] = {}
        self._held: Counter[Principal] = Counter()

    def issue(self, on_answer: Callable[[Json], None], caller: Caller) -> str:
        """`on_answer` gets an error if the client stays silent. Raises RpcError at the limit."""
        principal = caller.principal
        if len(self._open) + (self._held[principal] if principal.restricted else 0) >= limits.SERVER_REQUESTS:
            raise RpcError(frames.INTERNAL_ERROR, "Too many requests are waiting for clients to answer.")
        ticket = self.ticket_for(secrets.token_hex(16))
        silence = RpcError(frames.REQUEST_TIMEOUT, "The client did not answer.").frame(ticket)
        timer = asyncio.get_running_loop().call_later(limits.ANSWER_SECONDS, self.answer, ticket, silence, caller)
        self._open[ticket] = on_answer, timer, caller
        self._held[principal] += 1
        return ticket

    def ticket_for(self, content: str) -> str:
        """A ticket that leads back to this replica."""
        body = f"{TICKET_PREFIX}{self.address}~{content}"
        return f"{body}~{self._signature(body)}"

    def answer(self, ticket: str, frame: Json, caller: Caller) -> bool:
        on_answer = None if self.is_foreign(ticket, caller) else self.revoke(ticket)
        if on_answer:
            on_answer(frame)
        return on_answer is not None

    def is_foreign(self, ticket: str, caller: Caller) -> bool:
        """Whether it is another caller who was asked."""
        return ticket in self._open and self._open[ticket][2] != caller

    def revoke(self, ticket: str) -> Callable[[Json], None] | None:
        if ticket not in self._open:
            return None
        on_answer, timer, caller = self._open.pop(ticket)
        self._held[caller.principal] -= 1
        if not self._held[caller.principal]:
            del self._held[caller.principal]
        timer.cancel()
        return on_answer

    def holder(self, ticket: object) -> str | None:
        """The address of another replica, if that one issued the ticket."""
        if not isinstance(ticket, str) or not ticket.startswith(TICKET_PREFIX) or not ticket.isascii():
            return None
        body, _, signature = ticket.rpartition("~")
        if not self.key or ticket in self._open or not hmac.compare_digest(signature, self._signature(body)):
            return None
        address = body.split("~")[1]
        return None if address == self.address else address

    def _signature(self, body: str) -> str:
        return hmac.digest(self.key.encode(), body.encode(errors="replace"), "sha256")[:16].hex()
