"""What a stdio server prints besides frames: logged at a bounded rate, with the last lines kept for its status."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterable

from mcp_operator.redaction.encodings import TERMINAL_CODES
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.transports.decoders import LineDecoder

log = logging.getLogger("mcp_operator.relay.output")

_LINE_BYTES = 64 * 1024
_LINES_PER_SECOND = 200
_TAIL_LINES = 20
_TAIL_LENGTH = 1500
_BATCH_SECONDS = 0.05


class ServerOutput:
    """Lines are redacted together, not one by one, as a server may wrap a secret over several."""

    def __init__(self, server: str, redact: Redactor) -> None:
        self.stderr = LineDecoder(_LINE_BYTES, self.note, lambda _: self.note(b"(a line too long to show)"))
        self._server = server
        self._redact = redact
        self._tail: deque[bytes] = deque(maxlen=2 * _TAIL_LINES)  # a secret may start before the shown lines
        self._batch: list[tuple[bytes, str]] = []
        self._second = 0
        self._logged = 0

    def note(self, line: bytes, stream: str = "stderr") -> None:
        if not line.strip():
            return
        if len(line) > _LINE_BYTES:
            line = b"(a line too long to show)"
        self._tail.append(line)
        if (second := int(time.monotonic())) != self._second:
            self._second, self._logged = second, 0
        self._logged += 1
        if self._logged <= _LINES_PER_SECOND:
            if not self._batch:
                asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._log_batch)
            self._batch.append((line, stream))
        elif self._logged == _LINES_PER_SECOND + 1:
            self._log_batch()
            fields = self._fields(stream)
            log.warning("More than %d lines in a second: the rest are not logged", _LINES_PER_SECOND, extra=fields)

    def tail(self) -> str:
        self._log_batch()
        text = "\n".join(line[:500] for line in self._readable(self._tail)[-_TAIL_LINES:])
        return text if len(text) <= _TAIL_LENGTH else "…" + text[-_TAIL_LENGTH:]

    def _log_batch(self) -> None:
        batch, self._batch = self._batch, []
        for text, (_, stream) in zip(self._readable(line for line, _ in batch), batch, strict=False):
            log.info("%s", text[:2000], extra=self._fields(stream))

    def _fields(self, stream: str) -> dict[str, object]:
        return {"fields": {"server": self._server, "stream": stream}}

    def _readable(self, lines: Iterable[bytes]) -> list[str]:
        text = TERMINAL_CODES.decode(b"\n".join(lines).decode(errors="replace"))
        return [line.rstrip() for line in self._redact(text).split("\n")]
