"""Cuts byte streams into lines and server-sent events, holding no more than one message of a stated size."""

import codecs
from collections.abc import Callable

from mcp_operator.relay import limits

_EDGE = 200
_RETRY_SECONDS = (0.01, 30)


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

    @property
    def held(self) -> int:
        """The bytes of the unfinished line."""
        return self._size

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
        if self._overflowed or self._size > self._limit:
            held = b"".join(self._parts)
            self._parts = [held[:_EDGE], held[-_EDGE:]]
            self._size, self._overflowed = 2 * _EDGE, True


class SseDecoder:
    """A text/event-stream, as the HTML standard defines it. `last_id` and `retry` say how to resume it."""

    def __init__(
        self, on_event: Callable[[bytes, bytes], None], on_overflow: Callable[[bytes], None], last_id: str = ""
    ) -> None:
        self.last_id = self._id = last_id
        self.retry: float | None = None
        self._lines = LineDecoder(limits.MESSAGE_BYTES, self._line, on_overflow)
        self._on_event = on_event
        self._on_overflow = on_overflow
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []
        self._size = 0

    @property
    def held(self) -> int:
        """The bytes of the unfinished event."""
        return min(self._size, limits.MESSAGE_BYTES) + self._lines.held

    def feed(self, chunk: bytes) -> None:
        """A line ends with LF, CR or both, and a chunk may end between the two."""
        if chunk:
            rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            self._lines.feed(rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in rest else rest)

    def unfinished(self) -> bytes:
        """At the end of the stream: the data of a message that no blank line followed."""
        self._lines.flush()
        return b"\n".join(self._data) if self._name in (b"", b"message") else b""

    def close(self) -> None:
        """Breaks a reference cycle, which would keep the last message in memory until a garbage collection."""
        del self._lines

    def _line(self, line: bytes) -> None:
        if not line:
            self._dispatch()
            return
        field, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._size += len(line)
            if self._size <= limits.MESSAGE_BYTES:
                self._data.append(value)
        elif field == b"event":
            self._name = value
        elif field == b"id" and b"\0" not in value:
            self._id = value.decode(errors="replace")
        elif field == b"retry" and value.isdigit():
            self.retry = min(max(int(value[:9]) / 1000, _RETRY_SECONDS[0]), _RETRY_SECONDS[1])

    def _dispatch(self) -> None:
        self.last_id = self._id  # only now: resuming after an event that was cut short would skip it
        name, data, size = self._name or b"message", b"\n".join(self._data), self._size
        self._name, self._data, self._size = b"", [], 0
        if size > limits.MESSAGE_BYTES:
            self._on_overflow(data[:_EDGE])
        elif data:
            self._on_event(name, data)
