"""What every transport offers to a connection, and what it may tell it."""

from abc import ABC, abstractmethod
from typing import Protocol

from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.relay.protocol.frames import CANCELLED, Json, message
from mcp_operator.relay.protocol.headers import Mirrors


class UpstreamError(ReasonedError):
    """`message` says what to do, and `detail` is the error itself. Both are already redacted."""

    status = 0  # of the HTTP response, if that is what failed
    retry_after: float | None = None  # the seconds that its Retry-After asks for

    def __init__(self, reason: Reason, message: str, detail: str = "") -> None:
        super().__init__(reason, message)
        self.detail = detail


class UpstreamRefusal(UpstreamError):
    """The server is there and said no, which a request from the other era may change."""


def is_agents_request(frame: Json, session: str | None) -> bool:
    """Only these are refused by a congested transport: refusing a probe would end everyone's calls."""
    return session is not None and "method" in frame and "id" in frame


class Receiver(Protocol):
    """The session above a transport, as the transport sees it."""

    def receive(self, frame: Json, origin: int | None = None) -> bool:
        """False if it isn't JSON-RPC. `origin` is the request on whose HTTP response it came."""

    def awaits(self, request_id: int) -> bool: ...

    def fail(self, request_id: int, failure: UpstreamError) -> None:
        """One request is lost."""

    def on_disconnect(self, failure: UpstreamError) -> None:
        """The whole connection is lost."""

    def request_probe(self) -> None:
        """Something suggests that the server is gone or has changed."""

    def restore(self) -> None:
        """The server forgot the session, and a new one has begun."""

    def mirrors(self, tool: str) -> Mirrors: ...


class Transport(ABC):
    """Carries JSON-RPC frames to one server, and hands what comes back to `receiver`."""

    receiver: Receiver
    version = ""  # of the protocol, once it is agreed
    speaks_modern = True
    is_process = False

    @property
    def keeps_sessions(self) -> bool:
        """Whether the server can hold state for this connection. Known once the handshake is done."""
        return True

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    def send(self, frame: Json, session: str | None = None) -> None:
        """Never waits. `session` is that of the agent behind a request: "" if it has none, None for the relay's own."""

    @abstractmethod
    async def close(self) -> None: ...

    async def deliver(self, frame: Json) -> None:
        """Sends a notification that later frames must not overtake."""
        self.send(frame)

    def cancel(self, request_id: int, session: str | None = None) -> None:
        self.send(message(CANCELLED, {"requestId": request_id}), session)

    def listen(self) -> None:  # noqa: B027
        """Asks for what a legacy server sends outside any request, where that takes asking."""

    def end_session(self) -> None:  # noqa: B027
        """The agent is done. Where its process lives in another pod, closing the connection doesn't say so."""

    def masked(self, text: str) -> str:
        """Without the secrets that only the transport knows, such as an access token."""
        return text

    def stderr_tail(self) -> str:
        return ""
