"""What a stdio server prints besides frames: logged at a bounded rate, with the last lines kept for its status."""

import logging
import re
import time
from collections import deque

from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.transports.decoders import LineDecoder

log = logging.getLogger("mcp_operator.relay.output")

_LINE_BYTES = 64 * 1024
_LINES_PER_SECOND = 200
_TAIL_LINES = 20
_TAIL_LENGTH = 1500
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class ServerOutput:
    def __init__(self, server: str, redact: Redactor) -> None:
        self.stderr = LineDecoder(_LINE_BYTES, self.note, lambda _: self.note(b"(a line too long to show)"))
        self._server = server
        self._redact = redact
        self._tail: deque[bytes] = deque(maxlen=_TAIL_LINES)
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
        fields = {"fields": {"server": self._server, "stream": stream}}
        if self._logged <= _LINES_PER_SECOND:
            log.info("%s", self._readable(line)[:2000], extra=fields)
        elif self._logged == _LINES_PER_SECOND + 1:
            log.warning("More than %d lines in a second: the rest are not logged", _LINES_PER_SECOND, extra=fields)

    def tail(self) -> str:
        text = "\n".join(self._readable(line)[:500] for line in self._tail)
        return text if len(text) <= _TAIL_LENGTH else "…" + text[-_TAIL_LENGTH:]

    def _readable(self, line: bytes) -> str:
        return self._redact(_COLOURS.sub("", line.decode(errors="replace"))).rstrip()
