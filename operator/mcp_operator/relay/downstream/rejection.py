"""The answer to an HTTP request that never becomes a call."""

from aiohttp import web

from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import RpcError


class Rejection(Exception):
    """An HTTP error, with a JSON-RPC error as its body so that clients show the sentence."""

    def __init__(
        self, status: int, error: RpcError | str, request_id: object = None, caller: Caller | None = None
    ) -> None:
        self.caller = caller  # for the log, where the request was turned away before it reached a route
        self.status = status
        self.challenge = "Bearer"
        self.frame = (RpcError(frames.INVALID_REQUEST, error) if isinstance(error, str) else error).frame(request_id)

    def response(self) -> web.Response:
        extra = {401: {"WWW-Authenticate": self.challenge}, 405: {"Allow": "GET, POST, DELETE"}}.get(self.status)
        body = frames.encode(self.frame)
        return web.Response(status=self.status, body=body, headers=extra, content_type="application/json")
