"""The access tokens of people's logins, in a gateway.

A gateway refreshes only when the operator asks it to. `controller/login/reconciler.py` describes the steps.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import AccessToken
from mcp_operator.contract.login import Login, TokenState, TokenUpdate
from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports.auth import Auth
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.transports.http_pool import HttpPool
from mcp_operator.relay.transports.refresh import refresh

log = logging.getLogger("mcp_operator.relay")

ANSWER_SECONDS = 3.0  # for a refresh, before the operator is told that it is still under way
_WAIT_SECONDS = 30.0  # for the next access token, as while the operator restarts
_LONGEST_RETRY_SECONDS = 30.0
_NO_OPERATOR = "The operator has not sent a new one: check that it is running."
_ROLLED_BACK = "The login's Secret was replaced by an older copy, whose refresh token has been used."


class LoginAuth(Auth):
    """The newest access token that is known. Requests wait for the next while it is expired or refused."""

    def __init__(self, token: AccessToken) -> None:
        self.token = token
        self.secrets = (token.value,)
        self.on_wanted: Callable[[], None] = lambda: None
        self._problem = ""
        self._wanted_since: float | None = None
        self._changed = asyncio.Event()

    @property
    def wanted_serial(self) -> int:
        """That of the token that requests are waiting for, or 0."""
        return 0 if self._wanted_since is None else self.token.serial + 1

    def accept(self, token: AccessToken, problem: str | None = None) -> None:
        """Tokens come from the operator and from the mounted configuration, in any order."""
        if token.serial > self.token.serial:
            self.secrets = (token.value, self.token.value)  # open calls still carry the previous one
            self.token, self._problem, self._wanted_since = token, "", None
        if token.serial == self.token.serial and problem is not None:
            self._problem = problem
        self._changed.set()

    async def authorization(self) -> str:
        while True:
            if self.token.expires_at and self.token.expires_at <= time.time():
                self._want_next()
            if self._wanted_since is None:
                return f"Bearer {self.token.value}"
            left = self._wanted_since + _WAIT_SECONDS - time.monotonic()
            if self._problem or left <= 0:
                cause = f"It can't be refreshed yet: {self._problem}" if self._problem else _NO_OPERATOR
                failure = UpstreamError(Reason.UNREACHABLE, f"The login's access token is no longer valid. {cause}")
                failure.retry_after = 1  # trying costs no request, so it is not taken from the reconnect budget
                raise failure
            self._changed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), left)

    def rejected(self, authorization: str, challenge: str) -> bool:
        if authorization == f"Bearer {self.token.value}":
            self._want_next()
        return True

    def _want_next(self) -> None:
        if self._wanted_since is None:
            self._wanted_since = time.monotonic()
            self.on_wanted()


class _Attempts:
    """The tries to replace one access token."""

    def __init__(self, auth: LoginAuth, serial: int) -> None:
        self.auth = auth
        self.serial = serial
        self.task: asyncio.Task[None] | None = None
        self.result: Login | None = None
        self.problem = ""
        self.delay = 0.5
        self.retry_at = 0.0

    @property
    def running(self) -> bool:
        return self.task is not None and not self.task.done()


class Logins:
    """Refreshes one gateway's logins. A result is held until it is stored, even if its server has been removed."""

    def __init__(self, pool: HttpPool, tasks: Tasks) -> None:
        self.closing = False
        self._pool = pool
        self._tasks = tasks
        self._auths: WeakValueDictionary[tuple[str, str], LoginAuth] = WeakValueDictionary()
        self._attempts: dict[tuple[str, str], _Attempts] = {}

    @property
    def unstored(self) -> bool:
        """Whether ending this process now could lose a refresh token."""
        return any(each.running or (each.result and not each.result.ended) for each in self._attempts.values())

    def auth(self, server: str, login: str, token: AccessToken) -> LoginAuth:
        """`token` is one that the operator has stored."""
        auth = self._auths.setdefault((server, login), LoginAuth(token))
        auth.accept(token)
        if (attempts := self._attempts.get((server, login))) and attempts.serial < token.serial:
            del self._attempts[server, login]
        return auth

    async def update(self, scope: str, update: TokenUpdate) -> TokenState:
        key = f"{scope}/{update.server}" if scope else update.server, update.login
        auth, serial = self.auth(*key, update.access_token), update.access_token.serial
        auth.accept(update.access_token, update.problem)
        # Someone has signed in again, so the result for an earlier login will never be stored.
        for replaced in [each for each in self._attempts if each[0] == key[0] and each != key]:
            del self._attempts[replaced]
        attempts = self._attempts.get(key)
        if not attempts or attempts.serial != serial:
            if update.refresh and auth.token.serial > serial:
                return TokenState(result=update.refresh.model_copy(update={"refresher": "", "ended": _ROLLED_BACK}))
            if not update.refresh:
                return TokenState(wanted=auth.wanted_serial == serial + 1, closing=self.closing)
            attempts = self._attempts[key] = _Attempts(auth, serial)
        may_start = not (attempts.result or attempts.running or self.closing) and time.monotonic() >= attempts.retry_at
        if update.refresh and may_start:
            attempts.task = self._tasks.start(self._refresh(key[0], update.refresh, attempts))
        if attempts.task:
            await asyncio.wait([attempts.task], timeout=ANSWER_SECONDS)
        return TokenState(
            wanted=auth.wanted_serial == serial + 1,
            closing=self.closing,
            refreshing=attempts.running,
            result=attempts.result,
            problem=attempts.problem,
            retry_in=attempts.retry_at - time.monotonic(),
        )

    async def _refresh(self, server: str, login: Login, attempts: _Attempts) -> None:
        try:
            attempts.result = await refresh(login, self._pool)
            attempts.auth.accept(attempts.result.access_token)
        except UpstreamError as failure:
            log.warning("The login can't be refreshed: %s", failure.message, extra={"fields": {"server": server}})
            attempts.problem, attempts.delay = failure.message, min(2 * attempts.delay, _LONGEST_RETRY_SECONDS)
            attempts.retry_at = time.monotonic() + attempts.delay
