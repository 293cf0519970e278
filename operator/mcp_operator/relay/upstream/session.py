"""One MCP session with a server. It keeps the tool list and the subscriptions current, and probes the server."""

import asyncio
import contextlib
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import NoReturn

from mcp_operator.api.conditions import Reason
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.protocol.headers import Mirrors
from mcp_operator.relay.transports.base import Transport, UpstreamError
from mcp_operator.relay.upstream.catalog import BadList, Catalog
from mcp_operator.relay.upstream.handshake import Offer, ServerDescription, asks_to_wait, handshake
from mcp_operator.relay.upstream.multiplexer import Multiplexer, OwnRequest
from mcp_operator.relay.upstream.pagination import read_list
from mcp_operator.relay.upstream.runtime import RelayRuntime

# Together under 30 s, within which a death or a silent change of tools is noticed.
PROBE_INTERVAL = (13.0, 17.0)
PROBE_TIMEOUT = 12.0
LONGEST_WAIT = 3600.0  # the most that a server's `ttlMs` or Retry-After is honoured for
_SLOW_LIST_SECONDS = 120.0  # for a server that answers a ping while it lists
_LONGEST_POSTPONEMENT = 300.0  # of a routine probe, during a large start
_PROBE_SPACING = (0.02, 4.0)  # backs off while `list_changed` keeps arriving, or calls keep failing
_CEASELESS_SPACING = 0.1  # once it has backed off this far, `list_changed` no longer says that the list is behind
_DISCOVER_SECONDS = 3.0
_ACKNOWLEDGE_SECONDS = 2.0
# After this many subscriptions in a row that each lasted under these seconds, the next waits for a routine probe.
_BRIEF_SUBSCRIPTIONS, _BRIEF_SECONDS = 3, 2.0


class _Subscription(OwnRequest):
    """A `subscriptions/listen`, whose outcome is its acknowledgement."""

    def __init__(self, on_end: Callable[[float], None]) -> None:
        """`on_end` is told how many seconds it lasted, when the server ends it after acknowledging it."""
        super().__init__()
        self._on_end = on_end
        self._began = time.monotonic()

    def notify(self, frame: Json) -> None:
        if frame["method"] == frames.ACKNOWLEDGED:
            super().finish({"result": {}})

    def finish(self, reply: Json | UpstreamError) -> None:
        if self.outcome.done():
            self._on_end(time.monotonic() - self._began)
        super().finish(reply)


class UpstreamSession(Multiplexer):
    """`description` and `catalog` are there once `establish` has returned."""

    description: ServerDescription
    catalog: Catalog

    def __init__(
        self, transport: Transport, redact: Redactor, uris: Counter[str], on_event: Callable[[Json], None]
    ) -> None:
        super().__init__(transport)
        transport.receiver = self
        self.redact = redact
        self.uris = uris  # how many clients have subscribed to each resource
        self.refreshed: asyncio.Event | None = None  # there while `catalog` is known to be behind
        self._on_event = on_event
        self._wake = asyncio.Event()
        self._announced = False
        self._ceaseless = False  # whether each listing is followed at once by a request for another
        self._probe_requested = False
        self._listed_at = self._list_seconds = self._ttl = 0.0  # of the last listing
        self._subscription = 0
        self._brief_subscriptions = 0
        self._level = len(frames.LOG_LEVELS)

    async def establish(self, offer: Offer, timeout: float, assumed: Catalog | None = None) -> None:
        """Raises UpstreamError. With `assumed` it leaves the first listing to `watch`."""
        step = "the MCP handshake"
        try:
            async with asyncio.timeout(timeout):
                await self.transport.open()
                self.description = await handshake(self, offer, min(_DISCOVER_SECONDS, timeout / 3))
                step = "listing its tools"
                self._subscribe_all()
                self.catalog = assumed or await self._list_tools()
                if assumed:
                    self.refresh()
        except TimeoutError:
            raise UpstreamError(
                Reason.TIMEOUT,
                f"The server did not finish {step} within {timeout:g} s. Check that it is an MCP server of this "
                "transport; if it is only slow to start, raise spec.startupTimeoutMs.",
                self.transport.stderr_tail() or f"No answer within {timeout:g} s",
            ) from None
        except RpcError as error:
            raise self._refusal(step, error) from None

    async def watch(
        self,
        runtime: RelayRuntime,
        on_listed: Callable[[UpstreamError | None], None],
        ignores_ttl: Callable[[], bool],
    ) -> NoReturn:
        """Probes until the session fails, and raises that failure. A list that is only refused doesn't end it."""
        spacing = 0.0
        while True:
            spacing = min(spacing * 2, _PROBE_SPACING[1]) if spacing and self._wake.is_set() else _PROBE_SPACING[0]
            self._ceaseless = spacing > _CEASELESS_SPACING
            await self._next_probe(runtime)
            requested, announced, known = self._probe_requested, self._announced, self.catalog
            self._probe_requested = self._announced = False
            try:
                if requested or ignores_ttl() or time.monotonic() >= self._listed_at + self._ttl:
                    on_listed(await self._probe(self._update_catalog))
                else:
                    await self._probe(self._ping)
            except UpstreamError as failure:
                if failure.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
                self._announced |= announced
                await self._back_off(failure.retry_after or random.uniform(*PROBE_INTERVAL))
                continue
            if self._ceaseless or not self._announced:
                self.end_refresh()
            if (announced and not self._ceaseless) or self.catalog.fingerprint != known.fingerprint:
                self._on_event(frames.message(frames.TOOLS_CHANGED))
            await asyncio.sleep(0 if self.failure else spacing)

    async def _next_probe(self, runtime: RelayRuntime) -> None:
        """Returns when a probe is requested or due. Routine ones are postponed while many servers are starting."""
        loop, latest = asyncio.get_running_loop(), time.monotonic() + _LONGEST_POSTPONEMENT

        timer: asyncio.TimerHandle

        def on_timer() -> None:
            nonlocal timer
            is_needed = self.needs_routine_probe() or (self.uris and self._lacks_subscription)
            if is_needed and not (runtime.in_large_start and time.monotonic() < latest):
                runtime.defer(self._wake.set)
            else:
                timer = loop.call_later(random.uniform(*PROBE_INTERVAL), on_timer)

        timer = loop.call_later(random.uniform(*PROBE_INTERVAL), on_timer)
        try:
            await self._wake.wait()
        finally:
            timer.cancel()
        self._wake.clear()
        if self.failure:
            raise self.failure

    async def _back_off(self, seconds: float) -> None:
        """Waits out a rate limit, during which clients get the last list."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, LONGEST_WAIT)):
                while not self.failure:
                    self.end_refresh()
                    self._wake.clear()
                    await self._wake.wait()
        self.request_probe()

    async def subscribe(self, uri: str) -> None:
        """Raises RpcError or UpstreamError. The server hears only of the first subscriber."""
        self.uris[uri] += 1
        try:
            if self.uris[uri] > 1:
                return
            async with asyncio.timeout(PROBE_TIMEOUT):
                if self.modern:
                    await self._listen_anew()
                else:
                    self.transport.listen()
                    await self.request("resources/subscribe", {"uri": uri})
        except BaseException as error:
            release(self.uris, uri, None)
            if isinstance(error, TimeoutError):
                raise RpcError(frames.REQUEST_TIMEOUT, "The server did not confirm the subscription.") from None
            raise

    def take_subscriptions(self, uris: Counter[str]) -> None:
        """Those of another session, for one that has none yet."""
        self.uris = uris
        if uris and not self.failure:
            self.cancel(self._subscription)
            self._subscribe_all()

    def unsubscribe(self, uri: str) -> None:
        """A modern server's filter is narrowed when it is next renewed."""
        if not self.modern:
            self._tell("resources/unsubscribe", {"uri": uri})

    def want_logs(self, level: str) -> None:
        """A legacy server has one level for all: the most verbose that anyone asked for. Each call filters."""
        rank = frames.LOG_LEVELS.index(level)
        if rank < self._level and not self.modern and "logging" in self.description.capabilities:
            self._level = rank
            self.transport.listen()
            self._tell("logging/setLevel", {"level": level})

    def announce(self, notification: Json) -> None:
        if notification["method"] != frames.TOOLS_CHANGED:
            self._on_event(notification)
        else:
            self._announced = True
            if self._ceaseless:
                self.request_probe()
            else:
                self.refresh()

    def refresh(self) -> None:
        """Lists the tools again, and has clients' listings wait for that."""
        self.refreshed = self.refreshed or asyncio.Event()
        self.request_probe()

    def end_refresh(self) -> None:
        if self.refreshed:
            self.refreshed.set()
            self.refreshed = None

    def needs_routine_probe(self) -> bool:
        return True

    def request_probe(self) -> None:
        self._probe_requested = True
        self._wake.set()

    def fail(self, request_id: int, failure: UpstreamError) -> None:
        if (caller := self.pending.get(request_id)) and caller.client:
            self.request_probe()
        super().fail(request_id, failure)

    def on_disconnect(self, failure: UpstreamError) -> None:
        super().on_disconnect(failure)
        self.request_probe()
        if self.refreshed:
            self.refreshed.set()

    def restore(self) -> None:
        self._level = len(frames.LOG_LEVELS)
        self._subscribe_all()
        self.request_probe()

    def mirrors(self, tool: str) -> Mirrors:
        return self.catalog.mirrors(tool)

    async def _probe(self, check: Callable[[asyncio.Timeout], Awaitable[None]]) -> UpstreamError | None:
        """Returns the reason why the list can't be used, if any. Raises the failure that ends the session."""
        seconds = PROBE_TIMEOUT + (self._list_seconds if self._list_seconds > PROBE_TIMEOUT / 2 else 0)
        try:
            async with asyncio.timeout(seconds) as deadline:
                await check(deadline)
        except TimeoutError:
            if self._may_be_busy():
                return None
            raise UpstreamError(
                Reason.TIMEOUT,
                "The server stopped answering: it did not list its tools in time. Check its logs.",
                self.transport.stderr_tail(),
            ) from None
        except RpcError as error:
            return self._refusal("listing its tools", error)
        except BadList as failure:
            return failure
        if self._lacks_subscription:
            self._subscribe_all()
        return None

    async def _update_catalog(self, deadline: asyncio.Timeout) -> None:
        extension = asyncio.create_task(self._extend_if_alive(deadline))
        try:
            catalog = await self._list_tools_again()
        finally:
            extension.cancel()
        if catalog.fingerprint != self.catalog.fingerprint:
            self.catalog = catalog

    async def _extend_if_alive(self, deadline: asyncio.Timeout) -> None:
        """Tells a slow list from a dead server."""
        await asyncio.sleep(PROBE_TIMEOUT / 2)
        with contextlib.suppress(UpstreamError):
            await self._ping(deadline)
            if not deadline.expired():
                deadline.reschedule(asyncio.get_running_loop().time() + _SLOW_LIST_SECONDS)

    async def _ping(self, _: asyncio.Timeout) -> None:
        with contextlib.suppress(RpcError):  # an error is an answer too
            await self.request("server/discover" if self.modern else "ping", {})

    def _may_be_busy(self) -> bool:
        """Many processes answer nothing else during a call. Calls sent after the silence began don't count."""
        if self.blockers is None:
            self.blockers = {request_id for request_id, caller in self.pending.items() if caller.client}
        return self.transport.is_process and not self.blockers.isdisjoint(self.pending)

    async def _list_tools_again(self) -> Catalog:
        """Tries twice: one cut connection is no outage, and ending the session would fail its open calls."""
        try:
            return await self._list_tools()
        except UpstreamError as failure:
            if failure.reason is not Reason.UNREACHABLE or self.failure or asks_to_wait(failure):
                raise
        return await self._list_tools()

    async def _list_tools(self) -> Catalog:
        began, self._ttl = time.monotonic(), 0  # after a listing that fails, the next probe lists too
        try:
            listed, extras = await read_list(self, "tools/list", "tools")
        except RpcError:
            if "tools" in self.description.capabilities:
                raise
            listed, extras = [], {}
        self._listed_at = time.monotonic()
        self._list_seconds = self._listed_at - began
        ttl_ms = extras.get("ttlMs")
        self._ttl = min(ttl_ms, LONGEST_WAIT * 1000) / 1000 if isinstance(ttl_ms, int | float) else 0
        return Catalog(listed, extras)

    @property
    def _lacks_subscription(self) -> bool:
        return self.modern and self._subscription not in self.pending

    def _on_subscription_end(self, seconds: float) -> None:
        """The probe finds out whether the server is still there, and subscribes again if so."""
        self._brief_subscriptions = self._brief_subscriptions + 1 if seconds < _BRIEF_SECONDS else 0
        if self._brief_subscriptions < _BRIEF_SUBSCRIPTIONS:
            self.request_probe()

    def _subscribe_all(self) -> None:
        capabilities = self.description.capabilities
        if self.uris or any(member(capabilities, kind).get("listChanged") for kind in capabilities):
            if self.modern:
                self._listen()
            else:
                self.transport.listen()
                for uri in self.uris:
                    self._tell("resources/subscribe", {"uri": uri})

    def _listen(self) -> OwnRequest:
        wanted: Json = dict.fromkeys(frames.LIST_CHANGES.values(), True)
        if self.uris:
            wanted["resourceSubscriptions"] = list(self.uris)
        request = self.begin(
            "subscriptions/listen", {"notifications": wanted}, _Subscription(self._on_subscription_end)
        )
        self._subscription = request.id
        return request

    async def _listen_anew(self) -> None:
        """Replaces the subscription. If the server refuses the new one, the previous one goes on."""
        previous, request = self._subscription, self._listen()
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ACKNOWLEDGE_SECONDS):
                    await request.result()
        except (RpcError, UpstreamError):
            if self._subscription == request.id:
                self._subscription, previous = previous, request.id
            raise
        finally:
            self.cancel(previous)

    def _tell(self, method: str, params: Json) -> None:
        """A request whose answer changes nothing."""
        if not self.failure:
            request = self.begin(method, params)
            asyncio.get_running_loop().call_later(PROBE_TIMEOUT, self.cancel, request.id)

    def _refusal(self, step: str, error: RpcError) -> UpstreamError:
        said = self.redact.brief(self.transport.masked(error.message))
        return UpstreamError(
            Reason.PROTOCOL_ERROR,
            f"The server answered with an error during {step}. See status.failure, and check its settings.",
            f"JSON-RPC error {error.code}: {said}\n{self.transport.stderr_tail()}".strip(),
        )


def release(held: Counter[str], uri: str, connection: UpstreamSession | None) -> None:
    held[uri] -= 1
    if held[uri] <= 0:
        del held[uri]
        if connection:
            connection.unsubscribe(uri)
