"""The stream of reports, as NDJSON: from a gateway to the operator, and from a bridge to its gateways.

First comes a line for each server, then an empty line, then a line for each change. Empty lines keep it alive.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable

import aiohttp
from aiohttp import web
from pydantic import BaseModel, ValidationError

from mcp_operator.contract.report import Report
from mcp_operator.relay import limits
from mcp_operator.relay.transports.decoders import LineDecoder

KEEP_ALIVE_SECONDS = 5.0


class ReportEntry(BaseModel):
    key: str
    report: Report


class ReportStreamError(Exception):
    """The stream could not be opened, or broke."""


class ReportFeed:
    """A reader that falls behind is given only each server's latest report, so it holds no growing backlog."""

    def __init__(self) -> None:
        self.reports: dict[str, Report] = {}
        self._readers: dict[asyncio.Event, dict[str, None]] = {}
        self._closed = False

    def has_readers(self) -> bool:
        return bool(self._readers)

    def publish(self, key: str, report: Report) -> None:
        self.reports[key] = report
        for wake, unsent in self._readers.items():
            unsent[key] = None
            wake.set()

    def close(self) -> None:
        self._closed = True
        for wake in self._readers:
            wake.set()

    async def serve(self, request: web.BaseRequest) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        wake = asyncio.Event()
        unsent = self._readers[wake] = dict.fromkeys(self.reports)
        try:
            await response.prepare(request)
            while not self._closed:
                wake.clear()
                for key in list(unsent):
                    del unsent[key]
                    if report := self.reports.get(key):
                        entry = ReportEntry(key=key, report=report)
                        await response.write(entry.model_dump_json(exclude_defaults=True).encode() + b"\n")
                await response.write(b"\n")
                timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, wake.set)
                await wake.wait()
                timer.cancel()
        except ConnectionError:
            pass  # the reader has gone
        finally:
            del self._readers[wake]
        return response


async def follow_reports(
    http: aiohttp.ClientSession, origin: str, token: str, on_open: Callable[[], None] = lambda: None
) -> AsyncGenerator[tuple[str, Report]]:
    """Yields `(key, report)` for ever, or raises ReportStreamError, also when the other end falls silent."""
    timeout = aiohttp.ClientTimeout(sock_connect=2, sock_read=3 * KEEP_ALIVE_SECONDS)
    received: list[bytes] = []
    lines = LineDecoder(4 * limits.LIST_BYTES, received.append, received.append)
    try:
        sent = {"Authorization": f"Bearer {token}"}
        async with http.get(f"{origin}/state", headers=sent, timeout=timeout, allow_redirects=False) as response:
            if response.status != 200:
                raise ReportStreamError(f"it answered HTTP {response.status}")
            on_open()
            async for chunk in response.content.iter_any():
                lines.feed(chunk)
                for entry in map(ReportEntry.model_validate_json, filter(None, received)):
                    yield entry.key, entry.report
                received.clear()
    except ValidationError:
        raise ReportStreamError("it sent something other than a report") from None
    except (aiohttp.ClientError, OSError) as error:
        raise ReportStreamError(f"it can't be reached ({type(error).__name__})") from error
    raise ReportStreamError("it closed the stream")
