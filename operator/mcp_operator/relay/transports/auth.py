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
from mcp_operator.relay.transports.http_pool import HttpPool, parse_url, tls_for

_GRANT_BYTES = 64 * 1024
_TOKEN_SECONDS = 10.0  # less than a probe and a default start take to time out, which would blame the server
_RENEW_AHEAD_SECONDS, _RENEW_AHEAD_SHARE = 60.0, 0.25  # of a token's lifetime, whichever is less
_RENEW_RETRY_SECONDS = 5.0


class Auth(ABC):
    """Provides the Authorization header of each request to one server."""

    secrets: tuple[str, ...] = ()  # the tokens that a server may quote, to be masked in its errors

    @abstractmethod
    async def authorization(self) -> str:
        """The Authorization header for the next request. Raises UpstreamError."""

    @abstractmethod
    def rejected(self, authorization: str, challenge: str) -> bool:
        """The server answered 401, with this WWW-Authenticate. Returns whether a retry would get another token."""


def auth_for(target: HttpTarget, pool: HttpPool, redact: Redactor) -> Auth | None:
    """None for a server without client credentials."""
    if not target.oauth:
        return None
    return ClientCredentials(target.oauth, target.url, TokenEndpoint(target, pool), redact)


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class TokenEndpoint:
    """Posts forms to an identity provider, with the TLS settings of the server that it issues tokens for."""

    def __init__(self, target: HttpTarget, pool: HttpPool) -> None:
        self._target = target
        self._pool = pool

    async def post(self, url: URL, form: dict[str, str], client: str, secret: str) -> tuple[int, bytes]:
        """Returns the status and the body. Raises UpstreamError, or one of NETWORK_ERRORS."""
        # RFC 6749 has every provider accept Basic. Some take the credentials only in the form.
        async with asyncio.timeout(_TOKEN_SECONDS):
            status, body = await self.post_once(url, form, client, secret, "client_secret_basic")
            if status in (400, 401):
                return await self.post_once(url, form, client, secret, "client_secret_post")
        return status, body

    async def post_once(
        self, url: URL, form: dict[str, str], client: str, secret: str, method: str
    ) -> tuple[int, bytes]:
        """For a client whose `token_endpoint_auth_method` is known."""
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        if method == "client_secret_basic":
            headers["Authorization"] = basic(quote_plus(client), quote_plus(secret))
        else:
            form = form | {"client_id": client} | ({"client_secret": secret} if method != "none" else {})
        options = {"headers": headers, "proxy": self._pool.proxy_for(url), "data": urlencode(form)}
        try:
            response = await self._pool.http.post(url, ssl=tls_for(self._target), allow_redirects=False, **options)  # type: ignore[arg-type]
        except aiohttp.ClientConnectorCertificateError:
            # A server with a private CA often has a public identity provider.
            response = await self._pool.http.post(url, allow_redirects=False, **options)  # type: ignore[arg-type]
        async with response:
            try:
                await response.content.readexactly(_GRANT_BYTES)
            except asyncio.IncompleteReadError as whole:
                return response.status, whole.partial
            return response.status, b""  # too long to be a grant


class TokenResponse(BaseModel):
    access_token: str = Field(min_length=1)
    expires_in: float | None = None
    refresh_token: str | None = None


class ClientCredentials(Auth):
    """OAuth's client credentials grant. A token is replaced shortly before it expires, and when it is rejected."""

    def __init__(self, oauth: OAuthConfig, server_url: str, endpoint: TokenEndpoint, redact: Redactor) -> None:
        self._oauth = oauth
        self._server_url = server_url
        self._resource = oauth.resource  # or the server's URL, once the provider has shown that it wants that
        self._endpoint = endpoint
        self._redact = redact
        self._header = ""
        self._renew_at = self._expires_at = 0.0
        self._renewing = asyncio.Lock()

    async def authorization(self) -> str:
        if self._renewing.locked() and time.monotonic() < self._expires_at:
            return self._header
        async with self._renewing:
            if time.monotonic() >= self._renew_at:
                await self._renew()
            return self._header

    def rejected(self, authorization: str, challenge: str) -> bool:
        if authorization == self._header:
            self._renew_at = self._expires_at = 0.0
        return True

    async def _renew(self) -> None:
        """A failure is raised only if the current token can't be used any longer."""
        try:
            grant = await self._fetch()
        except UpstreamError:
            if time.monotonic() >= self._expires_at:
                raise
            self._renew_at = min(time.monotonic() + _RENEW_RETRY_SECONDS, self._expires_at)
            return
        lifetime = grant.expires_in or float("inf")
        self._expires_at = time.monotonic() + lifetime
        self._renew_at = self._expires_at - min(_RENEW_AHEAD_SECONDS, lifetime * _RENEW_AHEAD_SHARE)
        self.secrets = (grant.access_token, *self.secrets[:1])  # open calls still carry the previous one
        self._header = f"Bearer {grant.access_token}"

    async def _fetch(self) -> TokenResponse:
        oauth = self._oauth
        url = parse_url(oauth.token_url, "spec.oauth.tokenUrl")
        origin = self._redact(str(url.origin()))
        asked = {"scope": " ".join(oauth.scopes), "resource": self._resource, "audience": oauth.audience}
        form = {"grant_type": "client_credentials"} | {name: value for name, value in asked.items() if value}
        client, secret = oauth.client_id.strip(), oauth.client_secret.strip()
        try:
            status, body = await self._endpoint.post(url, form, client, secret)
            # The MCP specification requires `resource`, and some providers refuse it. The query may hold a credential.
            if status in (400, 401, 403) and not (self._resource or oauth.audience):
                resource = str(
                    parse_url(self._server_url, "spec.url").with_user(None).with_query(None).with_fragment(None)
                )
                second = await self._endpoint.post(url, form | {"resource": resource}, client, secret)
                if second[0] == 200:
                    self._resource, (status, body) = resource, second
        except NETWORK_ERRORS as error:
            raise network_failure(error, origin, "spec.oauth.tokenUrl", self._redact) from None
        try:
            return TokenResponse.model_validate_json(body)
        except ValidationError:
            raise UpstreamError(
                Reason.UNREACHABLE if status >= 500 or status == 429 else Reason.UNAUTHORIZED,
                f"{origin} gave no access token (HTTP {status}). "
                "Check tokenUrl, clientId, clientSecret, scopes, resource and audience in spec.oauth.",
                self._redact.including(secret).brief(body.decode(errors="replace")) if status >= 400 else "",
            ) from None
