"""A stdio server in another pod. Its bridge supervises the process; the gateway follows what the bridge reports."""

import asyncio
import contextlib

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import BridgeTarget, Upstream
from mcp_operator.contract.report import NAME_TAKEN, ListedTool, Report
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json
from mcp_operator.relay.report_stream import ReportStreamError, follow_reports
from mcp_operator.relay.transports.base import Transport
from mcp_operator.relay.transports.tunnel import TunnelTransport
from mcp_operator.relay.upstream.handshake import ANY_AGENT, Offer
from mcp_operator.relay.upstream.idle import STARTING_RETRY_SECONDS
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor

_RETRY_SECONDS = 0.5
_ABSENCE_SECONDS = 10  # how long calls wait for a pod that has just gone, or is just starting


class BridgeSupervisor(UpstreamSupervisor):
    _bridge_report: Report | None = None  # the bridge's latest report
    _own: Report | None = None  # what the gateway's own connection to the bridge shows
    _end_of_hold: asyncio.TimerHandle | None = None

    @property
    def _target(self) -> BridgeTarget:
        assert isinstance(self.upstream.target, BridgeTarget)
        return self.upstream.target

    @property
    def _retry_seconds(self) -> float:
        return STARTING_RETRY_SECONDS if self.idle.is_starting else _RETRY_SECONDS

    def restart(self) -> None:
        self._bridge_report = None
        super().restart()

    def new_transport(self, client_session: str = "") -> Transport:
        # In the server's own era, so that nothing is translated twice. Only legacy requests have a session.
        modern = (
            bool(self._bridge_report and self._bridge_report.protocol_version == frames.MODERN_VERSION)
            and not self.per_client
        )
        return TunnelTransport(self._target, self.runtime.http_pool, modern, client_session)

    def offer_for(self, capabilities: Json, version: str) -> Offer:
        """It is the bridge that speaks `protocolVersion` to the process."""
        return Offer(capabilities, version or frames.LEGACY_VERSIONS[-1])

    def _own_offer(self) -> Offer:
        return Offer(ANY_AGENT)

    def _needs_restart(self, previous: Upstream) -> bool:
        """The process restarts when its own pod is told to."""
        was = previous.target
        assert isinstance(was, BridgeTarget)
        now = self._target
        return (was.url, was.token, previous.sessions) != (now.url, now.token, self.upstream.sessions)

    async def _supervise(self) -> None:
        self._hold_calls()
        while True:
            try:
                await self._follow()
            except ReportStreamError as error:
                self._bridge_report = None
                if not self.catalog:
                    self.settled.set()
                message = "The server's pod is not ready. If that lasts, look at its Events and logs."
                kept = self._own.failure if self._own and self._own.reason is Reason.POD_NOT_READY else ""
                self._publish(Reason.POD_NOT_READY, message, kept or f"Its bridge is not serving: {error}")
            await asyncio.sleep(self._retry_seconds)

    async def _follow(self) -> None:
        connecting: asyncio.Task[None] | None = None
        reports = follow_reports(self.runtime.http_pool.http, self._target.url, self._target.token)
        try:
            async with contextlib.aclosing(reports):
                async for _, reported in reports:
                    was_up, self._bridge_report = connecting is not None, reported
                    if reported.reason is Reason.CONNECTED:
                        connecting = connecting or self.runtime.tasks.start(self._stay_connected())
                    else:
                        if connecting:
                            connecting.cancel()
                        connecting = self.connection = None
                        self._mirror(reported, was_up)
                    self.republish()
        finally:
            if connecting:
                connecting.cancel()
                self.connection = None
                self._hold_calls()

    def _hold_calls(self) -> None:
        """Calls wait for the next connection, for a limited time from now."""
        self.settled.clear()
        if self._end_of_hold:
            self._end_of_hold.cancel()
        self._end_of_hold = asyncio.get_running_loop().call_later(_ABSENCE_SECONDS, self.settled.set)

    def _mirror(self, reported: Report, was_up: bool) -> None:
        if reported.stalled or reported.reason is Reason.GAVE_UP:
            self._withdraw()
        # The bridge makes calls wait for a restart or fails them, as it sees fit, but only this end can queue them.
        if self.catalog and (was_up or reported.reason is Reason.CONNECTING):
            self._hold_calls()
        else:
            self.settled.set()
        self._publish(Reason.CONNECTING, "Connecting to the server.")

    async def _stay_connected(self) -> None:
        while True:
            uptime, failure = await self._connect_and_watch()
            if uptime is not None:
                self._hold_calls()
            self._publish(Reason.POD_NOT_READY, "The gateway can't use the server's bridge yet.", failure.message)
            await asyncio.sleep(self._retry_seconds)

    def republish(self) -> None:
        if own := self._own:
            self._publish(own.reason, own.message, own.failure)

    @property
    def _reason(self) -> Reason | None:
        return self._own.reason if self._own else None

    def _send(self, report: Report) -> None:
        self._own, reported = report, self._bridge_report
        if reported and reported.revision != self._target.revision:
            message = "Waiting for the server's pod to load its new configuration."
            report = Report(revision=report.revision, reason=Reason.CONNECTING, message=message)
        elif reported and reported.reason is not Reason.CONNECTED:
            report = reported.model_copy(update={"revision": report.revision})
        elif reported and report.reason is Reason.CONNECTED:
            # The bridge's text, as only it knows all of the server's secrets.
            # Its names are redacted, so the verdicts on them come from the gateway's own list, by digest.
            verdicts = {tool.digest: _verdict(tool) for tool in report.tools or ()}
            tools = tuple(tool.model_copy(update=verdicts.get(tool.digest)) for tool in reported.tools or ())
            report = reported.model_copy(update={"revision": report.revision, "tools": tools})
        super()._send(report)


def _verdict(tool: ListedTool) -> Json:
    """What follows from the tool policy, which a bridge doesn't have."""
    hidden = {"problem": NAME_TAKEN, "left_out": True} if tool.problem == NAME_TAKEN else {}
    return {"allowed": tool.allowed, **hidden}
