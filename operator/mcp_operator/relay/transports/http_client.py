"""The HTTP requests of one session with a remote server: credentials, cookies, TLS, and redirects within its origin."""

import io
import time
from collections.abc import Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import HttpTarget
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay import limits
from mcp_operator.relay.protocol.frames import Json
from mcp_operator.relay.transports.auth import Auth, basic
from mcp_operator.relay.transports.base import UpstreamError, UpstreamRefusal
from mcp_operator.relay.transports.challenges import Challenges
from mcp_operator.relay.transports.decoders import SseDecoder
from mcp_operator.relay.transports.diagnosis import explain_status, network_failure
from mcp_operator.relay.transports.http_pool import HttpPool, parse_url, tls_for
from mcp_operator.relay.transports.server_messages import error_reply

_REDIRECTS = 5
_SHOWN_BYTES = 64 * 1024  # a longer body is not searched for secrets, and so not shown
_PERMANENT = (301, 308)
_TEMPORARY = (302, 307)
_LONGEST_RETRY_AFTER = 3600


class HttpRefusal(UpstreamRefusal):
    """A response whose status is not 2xx. Its `body` and `reply` are as they came, and may hold secrets."""

    body = b""
    reply: Json | None = None  # the body, if it is a JSON-RPC error
    challenge = ""  # WWW-Authenticate

    @property
    def preceded_the_request(self) -> bool:
        """Whether it shows that the request did not run.

        A 5xx can come at any time, and a reply with the request's id may be the tool's own.
        """
        return 400 <= self.status < 500 and (self.reply is None or type(self.reply.get("id")) is not int)


class HttpClient:
    def __init__(
        self,
        target: HttpTarget,
        pool: HttpPool,
        redact: Redactor,
        auth: Auth | None,
        challenges: Challenges | None = None,
    ) -> None:
        """Raises UpstreamError."""
        self.url = self._configured_url = parse_url(target.url, "spec.url")
        self._pool = pool
        self._auth = auth
        self._challenges = challenges
        self._redact_config = redact
        self._redactors: dict[tuple[str, ...], Redactor] = {}  # by the values that they add
        self._direct = target.direct
        self._tls = tls_for(target)
        self._cookies: aiohttp.CookieJar | None = None
        self._headers = CIMultiDict((name, value.strip()) for name, value in target.headers.items())
        if self.url.user is not None:
            self._headers.setdefault("Authorization", basic(self.url.user, self.url.password or ""))
            self.url = self.url.with_user(None)
        self._server = str(self.url)
        self._proxies: dict[str, str | None] = {}  # by scheme, which is all that a redirect can change

    @cached_property
    def origin(self) -> str:
        return self._redact_config(str(self._configured_url.origin()))

    @property
    def redact(self) -> Redactor:
        """For statuses and logs. It also masks the private parts of the URL."""
        url = self._configured_url
        private = (url.raw_path_qs, url.path, url.raw_query_string, url.password or "")
        return self._including(*(part for part in private if len(part) > 1))

    def redact_secrets(self) -> Redactor:
        """For what an agent reads, where a path such as /mcp is no secret."""
        return self._including()

    @property
    def has_cookies(self) -> bool:
        return bool(self._cookies)

    async def request(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        url: URL | None = None,
        read_only: bool = False,
    ) -> aiohttp.ClientResponse:
        """Returns a 2xx response. Raises HttpRefusal, UpstreamError, or one of NETWORK_ERRORS for `failure` to explain.

        After a 401 it is sent once more with a new token, if it did not run or is `read_only`.
        """
        merged = self._headers.copy()
        merged.update(headers)
        if not (auth := self._auth):
            return await self._follow(method, url, merged, body)
        merged["Authorization"] = used = await auth.authorization()
        try:
            return await self._follow(method, url, merged, body)
        except HttpRefusal as refusal:
            renewable = refusal.status == 401 and auth.rejected(used, refusal.challenge)
            if not (renewable and (read_only or refusal.preceded_the_request)):
                raise
        merged["Authorization"] = await auth.authorization()
        return await self._follow(method, url, merged, body)

    async def read_body(self, response: aiohttp.ClientResponse) -> bytes | None:
        """Releases the response. None if the body is past the limit for one message."""
        content, arrivals = response.content, self._pool.arrivals
        try:
            if content.is_eof() and content.total_bytes <= limits.SMALL_BYTES:
                return content.read_nowait()
            body = io.BytesIO()
            while chunk := await content.readany():
                body.write(chunk)
                if body.tell() > limits.MESSAGE_BYTES:
                    return None
                await arrivals.hold(self._server, response, body.tell())
            return body.getvalue()
        finally:
            arrivals.release(self._server, response)
            response.release()

    async def read_events(self, response: aiohttp.ClientResponse, events: SseDecoder, done: Callable[[], bool]) -> None:
        """Until `done`, or the end of the response, which it leaves to the caller to release."""
        arrivals = self._pool.arrivals
        try:
            while not done() and (chunk := await response.content.readany()):
                events.feed(chunk)
                await arrivals.hold(self._server, response, events.held)
        finally:
            arrivals.release(self._server, response)

    def failure(self, error: Exception) -> UpstreamError:
        if isinstance(error, UpstreamError):
            return error
        return network_failure(error, self.origin, "spec.url", self.redact)

    def within_origin(self, reference: str, base: URL) -> URL:
        """Resolves a redirect, or an SSE endpoint. Raises UpstreamError if credentials must not go there."""
        url = base.join(URL(reference))
        origin, target = ((each.scheme, each.host, each.port) for each in (base, url))
        is_upgrade = origin == ("http", url.host, 80) and target == ("https", url.host, 443)
        if target != origin and not is_upgrade:
            raise UpstreamError(
                Reason.PROTOCOL_ERROR,
                f"{self.origin} points to another origin, {self.redact.brief(str(url))}, "
                "and credentials are not sent there. If you trust it, put that address in spec.url.",
            )
        return url

    def _including(self, *values: str) -> Redactor:
        if not (values := (*values, *(self._auth.secrets if self._auth else ()))):
            return self._redact_config
        if values not in self._redactors:
            if len(self._redactors) > 1:  # those of an older token
                self._redactors.clear()
            self._redactors[values] = self._redact_config.including(*values)
        return self._redactors[values]

    async def _follow(
        self, method: str, given: URL | None, headers: CIMultiDict[str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        url, moved = given or self.url, given is None
        for hop in range(_REDIRECTS):
            if url.scheme not in self._proxies:
                self._proxies[url.scheme] = None if self._direct else self._pool.proxy_for(url)
            response = await self._pool.http.request(
                method,
                url,
                headers=self._with_cookies(headers, url) if self._cookies else headers,
                data=body,
                ssl=self._tls,
                proxy=self._proxies[url.scheme],
                allow_redirects=False,
            )
            if "Set-Cookie" in response.headers:
                self._cookies = self._cookies or aiohttp.CookieJar(unsafe=True, quote_cookie=False)
                self._cookies.update_cookies_from_headers(response.headers.getall("Set-Cookie"), url)
            if response.status < 300:
                if hop and moved:
                    self.url = url
                return response
            if response.status not in (*_PERMANENT, *_TEMPORARY) or "Location" not in response.headers:
                raise await self._refusal(response)
            response.release()
            url = self.within_origin(response.headers["Location"], url)
            moved = moved and response.status in _PERMANENT
        raise UpstreamError(Reason.PROTOCOL_ERROR, f"{self.origin} redirects in a loop. Check spec.url.")

    def _with_cookies(self, headers: CIMultiDict[str], url: URL) -> CIMultiDict[str]:
        """The jar chooses the cookies. Each goes back as it was spelled, where the jar would add or drop quotes."""
        assert self._cookies is not None
        spelled = {(cookie.key, cookie.value): cookie.coded_value for cookie in self._cookies}
        chosen = self._cookies.filter_cookies(url)
        configured = (pair.strip() for pair in headers.get("Cookie", "").split(";"))
        pairs = [pair for pair in configured if pair and pair.partition("=")[0] not in chosen]
        pairs += (f"{name}={spelled[name, cookie.value]}" for name, cookie in chosen.items())
        if pairs:
            headers = headers.copy()
            headers["Cookie"] = "; ".join(pairs)
        return headers

    async def _refusal(self, response: aiohttp.ClientResponse) -> HttpRefusal:
        body = await self.read_body(response) or b""
        status, wait = response.status, _retry_after(response.headers.get("Retry-After", ""))
        # Most sessions begin with a 405 to their GET, which is not worth building a redactor for.
        is_shown = len(body) <= _SHOWN_BYTES and (response.method, status) != ("GET", 405)
        detail = self.redact.brief(f"HTTP {status} {body.decode(errors='replace')}") if is_shown else f"HTTP {status}"
        challenge = ", ".join(response.headers.getall("WWW-Authenticate", ()))
        login = (
            self._challenges.explain(status, self.redact_secrets()(challenge))
            if self._challenges and status in (401, 403)
            else None
        )
        reason, advice = login or explain_status(status)
        refusal = HttpRefusal(reason, f"{self.origin} answered HTTP {status}. {advice}", detail)
        refusal.status, refusal.retry_after, refusal.body, refusal.reply = status, wait, body, error_reply(body)
        refusal.challenge = challenge
        return refusal


def _retry_after(header: str) -> float | None:
    """The header is a number of seconds, or a date."""
    try:
        date = parsedate_tz(header)
        seconds = mktime_tz(date) - time.time() if date else float(header)
    except (ValueError, OverflowError):
        return None
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else None
