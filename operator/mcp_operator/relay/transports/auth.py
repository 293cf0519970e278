"""Credentials that a remote server needs on each request, and that change over time.

An `Auth` belongs to a server's configuration. It outlives connections and is shared by all of that server's sessions,
so neither a reconnect nor a new agent costs a token, and a new token restarts nothing.
"""

import asyncio
import base64
import time
from abc import ABC, abstractmethod
from urllib.parse import quote_plus, urlencode

import aiohttp
from pydantic import BaseModel, Field, ValidationError
from yarl import URL

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import HttpTarget, OAuthConfig
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.transports.diagnosis import NETWORK_ERRORS, network_failure
from mcp_operator.relay.transports.dialer import Dialer, parse_url, tls_for

_GRANT_BYTES = 64 * 1024


class Auth(ABC):
    secrets: tuple[str, ...] = ()  # the tokens that a server may quote, to be masked in its errors

    @abstractmethod
    async def authorization(self) -> str:
        """The Authorization header for the next request. Raises UpstreamError."""

    @abstractmethod
    def rejected(self, authorization: str, challenge: str) -> bool:
        """The server answered 401, with this WWW-Authenticate. Returns whether a retry would get another token."""


def auth_for(target: HttpTarget, dialer: Dialer, redact: Redactor) -> Auth | None:
    """None for a server whose credentials are all in its headers or its URL."""
    return ClientCredentials(target.oauth, TokenEndpoint(target, dialer), redact) if target.oauth else None


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class TokenEndpoint:
    """Posts forms to an identity provider, with the TLS settings of the server that it issues tokens for."""

    def __init__(self, target: HttpTarget, dialer: Dialer) -> None:
        self._target = target
        self._dialer = dialer

    async def post(self, url: URL, form: dict[str, str], client: str, secret: str) -> tuple[int, bytes]:
        """Returns the status and the body. Raises UpstreamError, or one of NETWORK_ERRORS."""
        # RFC 6749 has every provider accept Basic. Some take the credentials only in the form.
        status, body = await self._post(url, form, {"Authorization": basic(quote_plus(client), quote_plus(secret))})
        if status in (400, 401):
            return await self._post(url, form | {"client_id": client, "client_secret": secret}, {})
        return status, body

    async def _post(self, url: URL, form: dict[str, str], headers: dict[str, str]) -> tuple[int, bytes]:
        headers |= {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        options = {"headers": headers, "proxy": self._dialer.proxy_for(url), "data": urlencode(form)}
        try:
            response = await self._dialer.http.post(url, ssl=tls_for(self._target), allow_redirects=False, **options)  # type: ignore[arg-type]
        except aiohttp.ClientConnectorCertificateError:
            # A server with a private CA often has a public identity provider.
            response = await self._dialer.http.post(url, allow_redirects=False, **options)  # type: ignore[arg-type]
        async with response:
            try:
                await response.content.readexactly(_GRANT_BYTES)
            except asyncio.IncompleteReadError as whole:
                return response.status, whole.partial
            return response.status, b""  # too long to be a grant


class _Grant(BaseModel):
    access_token: str = Field(min_length=1)
    expires_in: float | None = None


class ClientCredentials(Auth):
    """OAuth's client credentials grant. A token is replaced shortly before it expires, and when it is rejected."""

    def __init__(self, oauth: OAuthConfig, endpoint: TokenEndpoint, redact: Redactor) -> None:
        self._oauth = oauth
        self._endpoint = endpoint
        self._redact = redact
        self._header = ""
        self._renew_at = 0.0
        self._renewing = asyncio.Lock()

    async def authorization(self) -> str:
        async with self._renewing:
            if time.monotonic() >= self._renew_at:
                grant = await self._fetch()
                lifetime = grant.expires_in or float("inf")
                self._renew_at = time.monotonic() + lifetime - min(60, lifetime / 4)
                self.secrets = (grant.access_token, *self.secrets[:1])  # open calls still carry the previous one
                self._header = f"Bearer {grant.access_token}"
            return self._header

    def rejected(self, authorization: str, challenge: str) -> bool:
        if authorization == self._header:
            self._renew_at = 0.0
        return True

    async def _fetch(self) -> _Grant:
        oauth = self._oauth
        url = parse_url(oauth.token_url, "spec.oauth.tokenUrl")
        origin = self._redact(str(url.origin()))
        form = {"grant_type": "client_credentials"} | ({"scope": " ".join(oauth.scopes)} if oauth.scopes else {})
        secret = oauth.client_secret.strip()
        try:
            status, body = await self._endpoint.post(url, form, oauth.client_id.strip(), secret)
        except NETWORK_ERRORS as error:
            raise network_failure(error, origin, "spec.oauth.tokenUrl", self._redact) from None
        try:
            return _Grant.model_validate_json(body)
        except ValidationError:
            raise UpstreamError(
                Reason.UNREACHABLE if status >= 500 or status == 429 else Reason.UNAUTHORIZED,
                f"{origin} gave no access token (HTTP {status}). "
                "Check tokenUrl, clientId, clientSecret and scopes in spec.oauth.",
                self._redact.including(secret).brief(body.decode(errors="replace")) if status >= 400 else "",
            ) from None
