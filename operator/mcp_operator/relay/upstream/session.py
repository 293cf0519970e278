"""A connection that keeps itself current: its tool list, its subscriptions, and whether the server is still there."""

import asyncio
import contextlib
import random
from collections import Counter
from collections.abc import Callable

from mcp_operator.api.conditions import Reason
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.protocol.headers import Mirrors
from mcp_operator.relay.transports.base import Transport, UpstreamError
from mcp_operator.relay.upstream.catalog import BadList, Catalog
from mcp_operator.relay.upstream.handshake import ServerDescription, handshake, read_list
from mcp_operator.relay.upstream.multiplexer import Multiplexer, OwnRequest
from mcp_operator.relay.upstream.runtime import RelayRuntime

# Together under 30 s, within which a death or a silent change of tools is noticed.
PROBE_INTERVAL = (13.0, 17.0)
PROBE_TIMEOUT = 12.0
_PROBE_SPACING = (0.02, 4.0)  # grows while a server cries change, or calls fail, without a pause
_DISCOVER_PATIENCE = 3.0
_ACKNOWLEDGE_SECONDS = 2.0


class _Subscription(OwnRequest):
    """A `subscriptions/listen`, whose outcome is its acknowledgement."""

    def notify(self, frame: Json) -> None:
        if frame["method"] == frames.ACKNOWLEDGED:
            self.finish({"result": {}})


class UpstreamSession(Multiplexer):
    description: ServerDescription
    catalog: Catalog

    def __init__(
        self, transport: Transport, redact: Redactor, uris: Counter[str], on_event: Callable[[Json], None]
    ) -> None:
        super().__init__(transport)
        transport.receiver = self
        self.redact = redact
        self.uris = uris  # how many agents have subscribed to each resource
        self.refreshed: asyncio.Event | None = None  # there while `catalog` is known to be behind
        self._on_event = on_event
        self._wake = asyncio.Event()
        self._announced = False
        self._subscription = 0
        self._level = len(frames.LOG_LEVELS)

    async def establish(self, capabilities: Json, timeout: float) -> None:
        """Raises UpstreamError."""
        step = "the MCP handshake"
        try:
            async with asyncio.timeout(timeout):
                await self.transport.open()
                self.description = await handshake(self, capabilities, min(_DISCOVER_PATIENCE, timeout / 3))
                step = "listing its tools"
                self._subscribe_all()
                self.catalog = await self._list_tools()
        except TimeoutError:
            raise UpstreamError(
                Reason.TIMEOUT,
                f"The server did not finish {step} within {timeout:g} s. Check that it is an MCP server of this "
                "transport; if it is only slow to start, raise spec.startupTimeoutMs.",
                self.transport.stderr_tail() or f"No answer within {timeout:g} s",
            ) from None
        except RpcError as error:
            raise self._refusal(step, error) from None

    async def watch(self, runtime: RelayRuntime, on_listed: Callable[[UpstreamError | None], None]) -> None:
        """Runs until the connection fails, and raises that. A list that is only refused doesn't end it."""
        loop, spacing = asyncio.get_running_loop(), 0.0
        while True:
            spacing = min(spacing * 2, _PROBE_SPACING[1]) if spacing and self._wake.is_set() else _PROBE_SPACING[0]
            timer = loop.call_later(random.uniform(*PROBE_INTERVAL), runtime.in_spare_time, self._wake.set)
            try:
                await self._wake.wait()
            finally:
                timer.cancel()
            self._wake.clear()
            if self.failure:
                raise self.failure
            announced, known, self._announced = self._announced, self.catalog, False
            on_listed(await self._probe())
            if self.refreshed and not self._announced:
                self.refreshed.set()
                self.refreshed = None
            if announced or self.catalog is not known:
                self._on_event(frames.message(frames.TOOLS_CHANGED))
            await asyncio.sleep(0 if self.failure else spacing)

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
            self.refreshed = self.refreshed or asyncio.Event()
            self._wake.set()

    def request_probe(self) -> None:
        self._wake.set()

    def fail(self, request_id: int, failure: UpstreamError) -> None:
        caller = self.pending.get(request_id)
        if caller and (caller.client or (isinstance(caller, _Subscription) and caller.outcome.done())):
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

    async def _probe(self) -> UpstreamError | None:
        try:
            async with asyncio.timeout(PROBE_TIMEOUT):
                catalog = await self._list_tools_again()
        except TimeoutError:
            if self._may_be_working():
                return None
            raise UpstreamError(
                Reason.TIMEOUT,
                f"The server stopped answering: its tools were not listed within {PROBE_TIMEOUT:g} s. Check its logs.",
                self.transport.stderr_tail(),
            ) from None
        except RpcError as error:
            return self._refusal("listing its tools", error)
        except BadList as failure:
            return failure
        if catalog.fingerprint != self.catalog.fingerprint:
            self.catalog = catalog
        if self.modern and self._subscription not in self.pending:
            self._subscribe_all()
        return None

    def _may_be_working(self) -> bool:
        """Many processes answer nothing else during a call. Calls that came after the silence began are no excuse."""
        if self.blockers is None:
            self.blockers = {request_id for request_id, caller in self.pending.items() if caller.client}
        return self.transport.is_process and not self.blockers.isdisjoint(self.pending)

    async def _list_tools_again(self) -> Catalog:
        """One cut connection is not a death, and giving up would fail the calls that are open."""
        try:
            return await self._list_tools()
        except UpstreamError as failure:
            if failure.reason is not Reason.UNREACHABLE or self.failure:
                raise
        return await self._list_tools()

    async def _list_tools(self) -> Catalog:
        try:
            return Catalog(*await read_list(self, "tools/list", "tools"))
        except RpcError:
            if "tools" in self.description.capabilities:
                raise
            return Catalog([], {})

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
        request = self.begin("subscriptions/listen", {"notifications": wanted}, _Subscription())
        self._subscription = request.id
        return request

    async def _listen_anew(self) -> None:
        previous = self._subscription
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_ACKNOWLEDGE_SECONDS):
                    await self._listen().result()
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
