"""Requests to one remote server: its credentials, its TLS settings, and redirects that never leave its origin."""

import asyncio
import base64
import time
from collections.abc import Mapping
from urllib.parse import quote_plus, urlencode

import aiohttp
from multidict import CIMultiDict
from pydantic import BaseModel, Field, ValidationError
from yarl import URL

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import HttpTarget, OAuthConfig
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay import limits
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.transports.diagnosis import network_failure, status_failure
from mcp_operator.relay.transports.dialer import Dialer, tls_for

NETWORK_ERRORS = (aiohttp.ClientError, OSError, ValueError)
_REDIRECTS = 5
_ERROR_BYTES = 64 * 1024


class _Grant(BaseModel):
    access_token: str = Field(min_length=1)
    expires_in: float | None = None


class HttpClient:
    def __init__(self, target: HttpTarget, dialer: Dialer, redact: Redactor) -> None:
        self.url = _parse(target.url, "spec.url")
        self.origin = redact(str(self.url.origin()))
        private = (self.url.raw_path_qs, self.url.path, self.url.raw_query_string, self.url.password or "")
        self.redact = self._redact_given = redact.including(*(part for part in private if len(part) > 1))
        self._target = target
        self._dialer = dialer
        self._tls = tls_for(target)
        self._headers = CIMultiDict((name, value.strip()) for name, value in target.headers.items())
        if self.url.user is not None:
            self._headers.setdefault("Authorization", _basic(self.url.user, self.url.password or ""))
            self.url = self.url.with_user(None)
        self._proxy = None if target.direct else dialer.proxy_for(self.url)
        self._token = ""
        self._renew_at = 0.0
        self._renewing = asyncio.Lock()

    async def request(
        self, method: str, headers: Mapping[str, str], body: bytes | None = None, url: URL | None = None
    ) -> aiohttp.ClientResponse:
        """Raises UpstreamError, or one of NETWORK_ERRORS for `failure` to explain."""
        merged = self._headers.copy()
        merged.update(headers)
        if oauth := self._target.oauth:
            merged["Authorization"] = used = await self._authorization(oauth)
            response = await self._follow(method, url, merged, body)
            if response.status != 401:
                return response
            response.release()
            merged["Authorization"] = await self._authorization(oauth, rejected=used)
        return await self._follow(method, url, merged, body)

    def failure(self, error: Exception) -> UpstreamError:
        return (
            error if isinstance(error, UpstreamError) else network_failure(error, self.origin, "spec.url", self.redact)
        )

    def refusal(self, status: int, body: bytes | None) -> UpstreamError:
        text = body.decode(errors="replace") if body and len(body) <= _ERROR_BYTES else ""
        return status_failure(status, text, self.origin, self.redact)

    def within_origin(self, reference: str, base: URL) -> URL:
        url = base.join(URL(reference))
        if (url.scheme, url.host, url.port) != (self.url.scheme, self.url.host, self.url.port):
            raise UpstreamError(
                Reason.PROTOCOL_ERROR,
                f"{self.origin} points to another origin, {self.redact.brief(str(url))}, "
                "and credentials are not sent there. If you trust it, put that address in spec.url.",
            )
        return url

    async def _follow(
        self, method: str, given: URL | None, headers: CIMultiDict[str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        url = given or self.url
        for _ in range(_REDIRECTS):
            response = await self._dialer.http.request(
                method, url, headers=headers, data=body, ssl=self._tls, proxy=self._proxy, allow_redirects=False
            )
            if response.status not in (301, 302, 307, 308) or "Location" not in response.headers:
                if given is None and response.status < 300:
                    self.url = url  # spares every later call the detour
                return response
            response.release()
            url = self.within_origin(response.headers["Location"], url)
        raise UpstreamError(Reason.PROTOCOL_ERROR, f"{self.origin} redirects in a loop. Check spec.url.")

    async def _authorization(self, oauth: OAuthConfig, rejected: str = "") -> str:
        async with self._renewing:
            if self._token == rejected or time.monotonic() >= self._renew_at:
                grant = await self._fetch_token(oauth)
                lifetime = grant.expires_in or float("inf")
                self._renew_at = time.monotonic() + lifetime - min(60, lifetime / 4)
                self.redact = self._redact_given.including(grant.access_token, self._token.removeprefix("Bearer "))
                self._token = f"Bearer {grant.access_token}"
            return self._token

    async def _fetch_token(self, oauth: OAuthConfig) -> _Grant:
        url = _parse(oauth.token_url, "spec.oauth.tokenUrl")
        origin = self.redact(str(url.origin()))
        form = {"grant_type": "client_credentials"} | ({"scope": " ".join(oauth.scopes)} if oauth.scopes else {})
        client, secret = oauth.client_id.strip(), oauth.client_secret.strip()
        try:
            # RFC 6749 has every provider accept Basic. Some take the credentials only in the form.
            status, body = await self._post_form(url, form, _basic(quote_plus(client), quote_plus(secret)))
            if status in (400, 401):
                status, body = await self._post_form(url, form | {"client_id": client, "client_secret": secret})
        except NETWORK_ERRORS as error:
            raise network_failure(error, origin, "spec.oauth.tokenUrl", self.redact) from None
        try:
            return _Grant.model_validate_json(body)
        except ValidationError:
            raise UpstreamError(
                Reason.UNREACHABLE if status >= 500 else Reason.UNAUTHORIZED,
                f"{origin} gave no access token (HTTP {status}). "
                "Check tokenUrl, clientId, clientSecret and scopes in spec.oauth.",
                self.redact.including(secret).brief(body.decode(errors="replace")) if status >= 400 else "",
            ) from None

    async def _post_form(self, url: URL, form: dict[str, str], authorization: str = "") -> tuple[int, bytes]:
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        if authorization:
            headers["Authorization"] = authorization
        options = {"headers": headers, "proxy": self._dialer.proxy_for(url), "data": urlencode(form)}
        try:
            response = await self._dialer.http.post(url, ssl=self._tls, allow_redirects=False, **options)  # type: ignore[arg-type]
        except aiohttp.ClientConnectorCertificateError:
            # A server with a private CA often has a public identity provider.
            response = await self._dialer.http.post(url, allow_redirects=False, **options)  # type: ignore[arg-type]
        async with response:
            return response.status, await read_body(response.content, _ERROR_BYTES) or b""


async def read_body(content: aiohttp.StreamReader, limit: int = limits.MESSAGE_BYTES) -> bytes | None:
    """None if it is past the limit."""
    parts, size = [], 0
    while not content.at_eof():
        parts.append(await content.readany())
        size += len(parts[-1])
        if size > limit:
            return None
    return b"".join(parts)


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _parse(text: str, field: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass  # its text would quote the URL
    raise UpstreamError(
        Reason.INVALID_INPUT, f"{field} is not an http:// or https:// URL. Check it, and what it refers to."
    )
