"""Cuts byte streams into lines and server-sent events, holding no more than one message of a stated size."""

import re
from collections.abc import Callable

from mcp_operator.relay import limits

_EDGE = 200
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_LEADING_ID = re.compile(rb"(?:data:)?\s*\{\s*(?:" + _VERSION + rb'\s*,\s*)?"id"\s*:\s*(\d{1,15})\s*,(?!\s*"method")')
_TRAILING_ID = re.compile(rb'"id"\s*:\s*(\d{1,15})\s*(?:,\s*' + _VERSION + rb"\s*)?\}\s*$")


def reply_id(text: bytes) -> int | None:
    """Which request a reply that can't be parsed was for. Serializers put the id first or last."""
    found = _LEADING_ID.match(text[:_EDGE]) or _TRAILING_ID.search(text[-_EDGE:])
    return int(found[1]) if found else None


class LineDecoder:
    """Of a line past the limit, `on_overflow` gets only the two ends."""

    __slots__ = ("_limit", "_on_line", "_on_overflow", "_overflowed", "_parts", "_size")

    def __init__(self, limit: int, on_line: Callable[[bytes], None], on_overflow: Callable[[bytes], None]) -> None:
        self._limit = limit
        self._on_line = on_line
        self._on_overflow = on_overflow
        self._parts: list[bytes] = []
        self._size = 0
        self._overflowed = False

    def feed(self, data: bytes) -> None:
        start = 0
        while (end := data.find(b"\n", start)) >= 0:
            if self._parts or end - start > self._limit:
                self._hold(data[start:end])
                self.flush()
            else:
                self._on_line(data[start:end])
            start = end + 1
        if start < len(data):
            self._hold(data[start:])

    def flush(self) -> None:
        line, deliver = b"".join(self._parts), self._on_overflow if self._overflowed else self._on_line
        self._parts, self._size, self._overflowed = [], 0, False
        if line:
            deliver(line)

    def _hold(self, part: bytes) -> None:
        self._parts.append(part)
        self._size += len(part)
        if self._size > self._limit:
            held = b"".join(self._parts)
            self._parts = [held[:_EDGE], held[-_EDGE:]]
            self._overflowed = True


class SseDecoder:
    """A text/event-stream. `last_id` and `retry` say how to resume it."""

    def __init__(self, on_event: Callable[[bytes, bytes], None], on_overflow: Callable[[bytes], None]) -> None:
        self.last_id = ""
        self.retry = 1.0
        self.feed = LineDecoder(limits.MESSAGE_BYTES, self._line, on_overflow).feed
        self._on_event = on_event
        self._on_overflow = on_overflow
        self._name = b""
        self._data: list[bytes] = []
        self._size = 0

    def _line(self, line: bytes) -> None:
        field, _, value = line.removesuffix(b"\r").partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._size += len(line)
            if self._size <= limits.MESSAGE_BYTES:
                self._data.append(value)
        elif field == b"event":
            self._name = value
        elif field == b"id":
            self.last_id = value.decode(errors="replace")
        elif field == b"retry" and value.isdigit():
            self.retry = min(int(value[:9]) / 1000, 30)
        elif line in (b"", b"\r"):
            self._dispatch()

    def _dispatch(self) -> None:
        name, data, size = self._name or b"message", b"\n".join(self._data), self._size
        self._name, self._data, self._size = b"", [], 0
        if size > limits.MESSAGE_BYTES:
            self._on_overflow(data[:_EDGE])
        elif data:
            self._on_event(name, data)
