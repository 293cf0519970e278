"""Keeps a login's access token fresh, and never lets a refresh token be used twice, which would end the grant.

The operator dials no provider, and a gateway can't write a Secret, so each refresh takes three steps:

1. The operator writes one gateway's name into the Secret, as its `refresher`.
2. It gives that gateway the refresh token. The gateway uses it once and holds the result, however often it is asked.
3. The operator stores the result in place of the name, and gives every gateway the new access token.

An operator that starts between two steps finds the name, and goes on with the same gateway.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.contract.config import HttpTarget, Upstream
from mcp_operator.contract.login import Login, TokenUpdate
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.keys import Key
from mcp_operator.controller.login.gateways import TokenHolder
from mcp_operator.controller.result import Done, Requeue, Result
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.kube.client import ApiError, StaleReadError
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.lease import LeaseLost
from mcp_operator.kube.login_secret import login_secret, read_login
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.kube.workqueue import Priority

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
MIN_TOKEN_AGE_SECONDS = 5.0  # so that a server that refuses every token isn't refreshed in a tight loop
SILENCE_SECONDS = 60.0  # after which a refresher whose pod is not ready counts as gone
CLOSE_SECONDS = 10.0
NO_REFRESH_TOKEN = "The access token is no longer valid, and the provider gave no refresh token."


@dataclass
class _Refresh:
    """What is known of a refresh that has a refresher and no stored result."""

    problem: str = ""
    silent_since: float | None = None


class LoginReconciler:
    """Refreshes one server's login for each key. It stores its progress in the login's Secret, and writes no status."""

    def __init__(self, context: ControllerContext, runner: Runner) -> None:
        self._context = context
        self._runner = runner
        self._refreshes: dict[Key, _Refresh] = {}
        self._closing = False

    async def __call__(self, key: Key) -> Result:
        with self._context.reference_cache.reading(key, key.namespace) as objects:
            server = self._context.state.servers.get(key.namespace, key.name)
            in_use = (server and server.spec.uses_login) or key in self._refreshes
            login = read_login(await objects.get(SECRETS, names.login_secret(key.name))) if in_use else None
            if not login or login.ended or not login.refresher:
                self._refreshes.pop(key, None)
            delay = await self._reconcile(key, login, objects) if login and not login.ended else math.inf
        return Done() if delay == math.inf else Requeue(after=delay, priority=Priority.HIGH)

    async def close(self) -> None:
        """Stores the results that are still held. The local runner's gateway ends with the operator."""
        self._closing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                for key in list(self._refreshes):
                    with suppress(ApiError, StaleReadError, LeaseLost):
                        while isinstance(result := await self(key), Requeue) and not result.after:
                            pass

    async def _reconcile(self, key: Key, login: Login, objects: NamespacedObjects) -> float:
        """Returns the seconds until the next reconcile."""
        target = self._target(key, login)
        gateways = self._runner.token_holders(key.namespace, self._profiles(key)) if target else []
        gateways = [each for each in gateways if each.ready]
        states = await asyncio.gather(*(each.update(self._update(key, login)) for each in gateways))
        if not login.refresher:
            delay = _refresh_delay(login, wanted=any(state and state.wanted for state in states))
            if delay > 0:
                return delay if all(states) else min(delay, RETRY_SECONDS)
            if not login.refresh_token:
                return await self._store(key, login, login.model_copy(update={"ended": NO_REFRESH_TOKEN}), objects)
            able = (each for each, state in zip(gateways, states, strict=True) if state and not state.closing)
            if not (chosen := next(able, None)):
                return RETRY_SECONDS if gateways else math.inf
            before, login = login, login.model_copy(update={"refresher": chosen.name})
            await self._store(key, before, login, objects)
        everyone = self._runner.token_holders(key.namespace)
        refresher = next((each for each in everyone if each.name == login.refresher), None)
        return await self._refresh(key, login, target, refresher, objects)

    async def _refresh(
        self, key: Key, login: Login, target: HttpTarget | None, gateway: TokenHolder | None, objects: NamespacedObjects
    ) -> float:
        """Without a `target` the server isn't running, so a result is collected and none is asked for."""
        refresh = self._refreshes.setdefault(key, _Refresh())
        order = _with_settings(login, target) if target else None
        state = await gateway.update(self._update(key, login, order)) if gateway else None
        if state:
            refresh.silent_since = None
            if state.result:
                return await self._store(key, login, state.result, objects)
            if state.refreshing:
                return 0
            if order and not state.closing:
                is_news, refresh.problem = state.problem != refresh.problem, state.problem
                return 0 if is_news else max(state.retry_in, RETRY_SECONDS)
        else:
            refresh.silent_since = refresh.silent_since or time.monotonic()
            if gateway and (gateway.ready or time.monotonic() - refresh.silent_since < SILENCE_SECONDS):
                return RETRY_SECONDS
            # If it used the refresh token, the next one is lost with it, and trying the old one loses nothing more.
            log.warning("the gateway %s went away while it was to refresh the %s", login.refresher, key)
        return await self._store(key, login, login.model_copy(update={"refresher": ""}), objects)

    async def _store(self, key: Key, before: Login, login: Login, objects: NamespacedObjects) -> float:
        """Fails if the Secret has changed, as when someone has signed in or out meanwhile."""
        found = await objects.get(SECRETS, names.login_secret(key.name))
        if read_login(found) != before:
            raise StaleReadError(f"the {key} has changed")
        await objects.save(SECRETS, found, login_secret(key.name, login))
        self._context.state.connections_changed(key.namespace, [key.name])
        return 0

    def _update(self, key: Key, login: Login, refresh: Login | None = None) -> TokenUpdate:
        problem = self._refreshes[key].problem if key in self._refreshes else ""
        return TokenUpdate(
            server=key.name, login=login.id, access_token=login.access_token, problem=problem, refresh=refresh
        )

    def _target(self, key: Key, login: Login) -> HttpTarget | None:
        """How gateways reach the server, if they do so with this login."""
        upstream = self._context.state.namespace(key.namespace).upstreams.get(key.name)
        target = upstream.target if isinstance(upstream, Upstream) and not self._closing else None
        return target if isinstance(target, HttpTarget) and target.login and target.login.id == login.id else None

    def _profiles(self, key: Key) -> tuple[str, ...]:
        """From the plan, as a gateway goes on serving while its profile is invalid or can't be written."""
        admission = self._context.state.namespace(key.namespace).plan.admissions.get(key.name)
        return admission.profiles if admission else ()


def _refresh_delay(login: Login, wanted: bool) -> float:
    """A token is replaced at half of its lifetime, which leaves the other half for an outage."""
    token, now = login.access_token, time.time()
    end = token.expires_at or math.inf
    due = (token.issued_at + end) / 2 if login.refresh_token else end
    return min(due - now, MIN_TOKEN_AGE_SECONDS - abs(now - token.issued_at) if wanted else math.inf)


def _with_settings(login: Login, target: HttpTarget) -> Login:
    """The client's secret and the CA may have been rotated since the login."""
    settings = target.model_dump(include={"tls_insecure", "tls_ca", "tls_ca_file"})
    if target.login and target.login.client_secret:
        settings["secret"] = target.login.client_secret
    return login.model_copy(update={"client": login.client.model_copy(update=settings)})
