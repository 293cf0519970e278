"""Receives the provider's redirect: from a browser on this machine, or as an address that a person has pasted."""

import asyncio
import hmac
import os
import re
import socket

from aiohttp import web
from yarl import URL

from mcp_operator.manage.errors import ManageError
from mcp_operator.relay.transports.http_pool import is_loopback

WAIT_SECONDS = 600


class RedirectListener:
    """Listens until it is closed, or its time is up. `uri` is the one given, with a free port in place of 0."""

    def __init__(self, uri: str) -> None:
        try:
            url = URL(uri)
            host, port = url.host or "", url.explicit_port
        except ValueError:
            url, host, port = URL(), "", None
        if url.scheme != "http" or not is_loopback(host) or port is None or url.query_string or url.fragment:
            raise ManageError("The redirect URI must be on this machine, such as http://localhost:8080/callback.")
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise ManageError(
                f"Can't listen on port {port}: {cause}. Free it, or give another --redirect-uri."
            ) from None
        self.uri = uri if port else re.sub(r":0(?=/|$)", f":{self._socket.getsockname()[1]}", uri, count=1)
        self._state = ""
        self._address = ""
        self._ended = asyncio.Event()
        self._server: asyncio.Server | None = None
        self._timer = asyncio.get_running_loop().call_later(WAIT_SECONDS, self.close)

    async def start(self, state: str) -> None:
        self._state = state
        handler = web.Server(self._handle, access_log=None)
        self._server = await asyncio.get_running_loop().create_server(handler, sock=self._socket)

    def offer(self, address: str) -> bool:
        """False if it isn't the answer to this login, so that a stray request or a bad paste ends nothing."""
        try:
            state = URL(address := address.strip()).query.get("state", "")
        except ValueError:
            return False
        if not hmac.compare_digest(state.encode(errors="replace"), self._state.encode()):
            return False
        self._address = self._address or address
        self.close()
        return True

    async def address(self) -> str:
        await self._ended.wait()
        if not self._address:
            raise ManageError(f"Nobody signed in within {WAIT_SECONDS // 60} minutes, or another login replaced this.")
        return self._address

    def close(self) -> None:
        self._timer.cancel()
        (self._server or self._socket).close()
        self._ended.set()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if self.offer(f"http://localhost{request.raw_path}"):
            response = web.Response(text="mcp-operator has the provider's answer. You can close this page.\n")
        else:
            response = web.Response(status=400, text="This is not the answer to the login that is under way.\n")
        response.force_close()
        return response
