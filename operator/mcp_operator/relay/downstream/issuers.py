"""Verifies JWTs offline, with the keys of their issuers. PyJWT is large, so it is imported at the first JWT."""

import asyncio
import importlib
import logging
import math
import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import aiohttp
import orjson

from mcp_operator.api.base import Body
from mcp_operator.relay import limits
from mcp_operator.relay.downstream.callers import Claims
from mcp_operator.relay.protocol.frames import Json, array, member
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.transports.http_pool import is_loopback, parse_url
from mcp_operator.relay.upstream.runtime import RelayRuntime

log = logging.getLogger("mcp_operator.relay")

REFRESH_SECONDS = 300.0  # how long a key that its issuer has withdrawn may go on working
RETRY_SECONDS = 2.0  # between two fetches, however many unknown keys are presented
_STALE_SECONDS = 24 * 3600.0  # how long keys outlast an issuer that can't be reached
_FETCH_SECONDS = 10.0
_CLOCK_SKEW_SECONDS = 60  # for `nbf` and `iat` only
# No HMAC and no `none`: with either, whoever knows the public keys could sign.
_KEY_TYPES = {f"{family}{bits}": "RSA" for family in ("RS", "PS") for bits in (256, 384, 512)}
_KEY_TYPES |= {"ES256": "EC", "ES384": "EC", "ES512": "EC", "EdDSA": "OKP"}


class InvalidTokenError(Exception):
    """The message is for the client, and quotes nothing of the token."""


class KeySet:
    """The public keys of one issuer."""

    def __init__(self, issuer: str, is_fetched: bool) -> None:
        self.issuer = issuer
        self.is_fetched = is_fetched
        self.keys: list[Json] = []
        self.version = 0  # counts withdrawals of keys
        self.problem = ""  # why the last fetch failed
        self.tried_at = self.fetched_at = -math.inf
        self.fetching: asyncio.Task[None] | None = None

    def replace(self, jwks: Body) -> None:
        keys = [key for key in array(dict(jwks), "keys") if isinstance(key, dict) and key.get("use", "sig") == "sig"]
        if any(key not in keys for key in self.keys):
            self.version += 1
        self.keys = keys


class KeysNeededError(InvalidTokenError):
    """The issuer may have a key that the gateway hasn't fetched yet."""

    def __init__(self, keys: KeySet) -> None:
        super().__init__("The token's signature matches no key of its issuer.")
        self.keys = keys


class VerifiedJwt(NamedTuple):
    claims: Claims
    expires_at: float
    keys: KeySet
    version: int

    def holds_at(self, now: float) -> bool:
        return now < self.expires_at and self.keys.version == self.version

    @property
    def subject(self) -> str:
        return str(self.claims.get("sub", ""))

    @property
    def namespace(self) -> str:
        """A ServiceAccount's. Only the cluster's own issuer is believed on this."""
        return "" if self.keys.is_fetched else str(member(dict(self.claims), "kubernetes.io").get("namespace", ""))


class Issuers:
    """The cluster's keys come with the configuration. Those of an OIDC issuer are fetched when a token needs them."""

    def __init__(self, runtime: RelayRuntime) -> None:
        self._runtime = runtime
        self._known: dict[str, KeySet] = {}

    def set_given_keys(self, given: Mapping[str, Body]) -> None:
        for issuer, keys in list(self._known.items()):
            if keys.is_fetched == (issuer in given):
                self._known.pop(issuer).replace({})
        for issuer, jwks in given.items():
            self._known.setdefault(issuer, KeySet(issuer, is_fetched=False)).replace(jwks)

    def is_given(self, issuer: str) -> bool:
        return issuer in self._known and not self._known[issuer].is_fetched

    def verify(self, token: str, trusted: Collection[str]) -> VerifiedJwt:
        """Checks the signature and the times, but not the audience. Raises InvalidTokenError."""
        jwt = importlib.import_module("jwt")
        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise InvalidTokenError("The token is not a JWT.") from None
        header, issuer = unverified["header"], unverified["payload"].get("iss")
        if not isinstance(issuer, str) or issuer not in trusted:
            raise InvalidTokenError("No McpAgent of this profile names the token's issuer.")
        if not isinstance(algorithm := header.get("alg"), str) or algorithm not in _KEY_TYPES:
            raise InvalidTokenError("The token must be signed with an RSA, ECDSA or EdDSA key.")
        keys = self._known.setdefault(issuer, KeySet(issuer, is_fetched=True))
        for key in keys.keys:
            fits = key.get("kty") == _KEY_TYPES[algorithm] and key.get("alg", algorithm) == algorithm
            if fits and header.get("kid") in (None, key.get("kid")) and (claims := _decode(jwt, token, key, algorithm)):
                return VerifiedJwt(claims, float(claims["exp"]), keys, keys.version)
        raise KeysNeededError(keys)

    async def fetch(self, keys: KeySet) -> None:
        """Returns once the keys are as new as the rate of fetches allows. All who wait share one fetch."""
        if keys.is_fetched:
            await asyncio.wait([self._start_fetch(keys)])

    def refresh(self, trusted: Collection[str]) -> None:
        """Called regularly. Fetches old keys again, and forgets issuers that no McpAgent names any more."""
        now = time.monotonic()
        for issuer, keys in list(self._known.items()):
            if keys.is_fetched and issuer not in trusted:
                self._known.pop(issuer).replace({})
            elif keys.is_fetched and keys.keys and now - keys.fetched_at > REFRESH_SECONDS:
                if now - keys.fetched_at > _STALE_SECONDS:
                    keys.replace({})
                self._start_fetch(keys)

    def _start_fetch(self, keys: KeySet) -> asyncio.Task[None]:
        if not keys.fetching or keys.fetching.done():
            keys.fetching = self._runtime.tasks.start(self._fetch(keys))
        return keys.fetching

    async def _fetch(self, keys: KeySet) -> None:
        await asyncio.sleep(max(0, keys.tried_at + RETRY_SECONDS - time.monotonic()))
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                discovery = await self._get(f"{keys.issuer.rstrip('/')}/.well-known/openid-configuration")
                if discovery.get("issuer") != keys.issuer:
                    raise ValueError("its discovery document names another issuer")
                jwks = await self._get(str(discovery.get("jwks_uri")))
            if not isinstance(jwks.get("keys"), list):
                raise ValueError("its jwks_uri holds no keys")
            keys.replace(jwks)
            keys.problem, keys.fetched_at = "", time.monotonic()
        except (aiohttp.ClientError, OSError, ValueError, UpstreamError) as error:
            problem = f"The keys of the issuer {keys.issuer} can't be fetched: {str(error) or 'it did not answer'}"
            if problem != keys.problem:
                log.warning("%s", problem)
            keys.problem = problem
        finally:
            keys.tried_at = time.monotonic()

    async def _get(self, address: str) -> Json:
        url, pool, body = parse_url(address, "Its jwks_uri"), self._runtime.http_pool, b""
        if url.scheme != "https" and not is_loopback(url.host or ""):
            raise ValueError(f"{url} is not an https URL")
        async with pool.http.get(url, proxy=pool.proxy_for(url), allow_redirects=False) as response:
            if response.status != 200:
                raise ValueError(f"{url} answered with HTTP {response.status}")
            async for chunk in response.content.iter_any():
                if len(body := body + chunk) > limits.ISSUER_DOCUMENT_BYTES:
                    raise ValueError(f"{url} is larger than {limits.ISSUER_DOCUMENT_BYTES // limits.MIB} MiB")
        return member({"document": orjson.loads(body)}, "document")


def _decode(jwt: Any, token: str, key: Json, algorithm: str) -> Claims | None:
    """None if this key did not sign it."""
    try:
        public = jwt.PyJWK(key, algorithm).key
    except (jwt.PyJWTError, ValueError, TypeError, KeyError):
        return None
    options = {"verify_aud": False, "require": ["exp"]}
    try:
        claims: Claims = jwt.decode(token, public, [algorithm], options, leeway=_CLOCK_SKEW_SECONDS)
        if float(claims["exp"]) <= time.time():
            raise jwt.ExpiredSignatureError
    except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
        return None
    except jwt.ExpiredSignatureError:
        raise InvalidTokenError("The token has expired.") from None
    except jwt.ImmatureSignatureError:
        raise InvalidTokenError("The token is not valid yet.") from None
    except (jwt.PyJWTError, ValueError, TypeError, OverflowError, AttributeError):
        raise InvalidTokenError("The token has no `exp`, or one of its standard claims is malformed.") from None
    return claims
