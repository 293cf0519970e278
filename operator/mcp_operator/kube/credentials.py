"""The token or client certificate that is sent to the API server, and its renewal."""

import asyncio
import base64
import math
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import aiohttp

from mcp_operator.kube.kubeconfig import ClusterConfigError, UserEntry

REREAD_SECONDS = 60  # token and certificate files are rotated in place
RETRY_SECONDS = 2  # after a failure, so that many requests don't each start an exec plugin


class CredentialError(ClusterConfigError, aiohttp.ClientConnectionError):
    """No credential could be obtained, so the request was not sent. kopf retries it as a connection error."""


@dataclass(frozen=True, repr=False)
class ClusterCredential:
    """What authenticates requests to the API server, until it expires."""

    authorization: str = ""  # the header's value
    certificate: bytes = b""  # a client certificate and its key, in PEM
    expires: float = math.inf  # Unix time


def bearer(token: str, source: str) -> str:
    """The Authorization header for `token`, without the whitespace around it."""
    if not re.fullmatch(r"[ -~]+", token.strip()):
        raise CredentialError(f"The token from {source} is empty, or has a character that HTTP can't send.")
    return f"Bearer {token.strip()}"


def read_credential(user: UserEntry) -> ClusterCredential:
    """The credential that a kubeconfig's user holds, itself or in the files that it names."""
    try:
        certificate = user.client_certificate.read_bytes() if user.client_certificate else user.client_certificate_data
        key = user.client_key.read_bytes() if user.client_key else user.client_key_data
        pem = certificate and certificate + b"\n" + key
        return ClusterCredential(_read_authorization(user), pem, time.time() + REREAD_SECONDS)
    except OSError as error:
        raise CredentialError(f"Can't read the credential in {error.filename}: {error.strerror}.") from None


def _read_authorization(user: UserEntry) -> str:
    if user.token_file:
        return bearer(user.token_file.read_text("utf-8-sig", "replace"), str(user.token_file))
    if user.token:
        return bearer(user.token, "the kubeconfig")
    if user.username:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    return ""


class CredentialCache:
    """Keeps a credential until it expires or is rejected. Any thread's event loop may use it.

    `fetch` runs in a thread, once for all waiting requests. A request that times out doesn't interrupt a sign-in.
    """

    def __init__(self, fetch: Callable[[], ClusterCredential]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._latest: Future[ClusterCredential] | None = None
        self._valid_until = 0.0

    async def get(self, rejected: ClusterCredential | None = None) -> ClusterCredential:
        """`rejected` is a credential that got a 401. It is fetched again, unless another request has done so."""
        with self._lock:
            if self._latest is None or self._is_stale(self._latest, rejected):
                self._latest = Future()
                self._latest.set_running_or_notify_cancel()  # from now on, a waiter can't cancel it
                threading.Thread(target=self._renew, args=[self._latest], name="credentials", daemon=True).start()
            latest = self._latest
        return latest.result() if latest.done() else await asyncio.wrap_future(latest)

    def _is_stale(self, latest: Future[ClusterCredential], rejected: ClusterCredential | None) -> bool:
        if not latest.done():
            return False
        return time.time() >= self._valid_until or (not latest.exception() and latest.result() is rejected)

    def _renew(self, future: Future[ClusterCredential]) -> None:
        try:
            credential = self._fetch()
        except Exception as error:  # noqa: BLE001 - every waiter raises it
            self._valid_until = time.time() + RETRY_SECONDS
            future.set_exception(error)
        else:
            self._valid_until = credential.expires
            future.set_result(credential)
