"""Keeps the values of Secrets out of text that came from outside: stderr, error bodies, tool descriptions.

The text is searched as it is, and again with each usual encoding undone. That covers every dialect of an encoding, and
costs less than listing each spelling of each line of a large Secret.
"""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from mcp_operator.redaction.encodings import BACKSLASHES, HTML, PERCENT, TERMINAL_CODES, WRAPPING, Encoding, Span
from mcp_operator.redaction.secret_parts import secret_parts

REDACTED = "[redacted]"

_SHORT = 4  # a shorter value is redacted only as a word of its own, or "1" would ruin every message
_FEW = 100  # up to this many strings, one search for each is faster than an index
_URL = re.compile(r"\b(https?|wss?)://(?:[^\s/?#]*@)?([^\s/?#\"'<>]*)([/?#][^\s\"'<>]*)?", re.IGNORECASE)
_MAY_BE_ESCAPED = re.compile(r"[\\%&]")
_ESCAPES = ((BACKSLASHES, BACKSLASHES), (PERCENT,), (HTML,))  # JSON is often quoted inside JSON


class Redactor:
    """Replaces secret values in text. Call it before shortening a text: half a secret isn't recognised."""

    def __init__(self, values: Iterable[str]) -> None:
        self._indexes = [_SecretIndex(given)] if (given := tuple(values)) else []

    def __call__(self, text: str) -> str:
        """For messages and logs. It keeps the number of lines.

        A URL keeps only its origin, as many services put the key in the path or the query.
        """
        is_laid_out = self._indexes and ("\n" in text or "\x1b" in text)
        spans = self._spans(text) + (self._decoded_spans(text, (TERMINAL_CODES, WRAPPING), True) if is_laid_out else [])
        return _URL.sub(lambda url: f"{url[1]}://{url[2]}{'/…' if url[3] else ''}", _replace(text, spans))

    def values_only(self, text: str) -> str:
        """For text whose URLs are its content, such as a tool's schema."""
        return _replace(text, self._spans(text))

    def brief(self, text: str, length: int = 300) -> str:
        """One line, short enough for a status."""
        line = " ".join(self(text).split())
        return line if len(line) <= length else line[: length - 1] + "…"

    def including(self, *values: str) -> "Redactor":
        """A redactor for these values too. It shares this one's indexes, so nothing is built twice."""
        wider = Redactor(values)
        wider._indexes += self._indexes
        return wider

    def _spans(self, text: str) -> list[Span]:
        spans = self._literal_spans(text)
        if self._indexes and _MAY_BE_ESCAPED.search(text):
            for encodings in _ESCAPES:
                spans += self._decoded_spans(text, encodings, False)
        return spans

    def _literal_spans(self, text: str) -> list[Span]:
        return [span for index in self._indexes for span in index.find(text)]

    def _decoded_spans(self, text: str, encodings: Sequence[Encoding], may_be_escaped: bool) -> list[Span]:
        """Undoes the encodings one after another, and searches after each that changes the text."""
        if not encodings:
            return []
        decoded = encodings[0].decode(text)
        spans = self._decoded_spans(decoded, encodings[1:], may_be_escaped)
        if decoded == text:
            return spans
        spans += self._spans(decoded) if may_be_escaped else self._literal_spans(decoded)
        return list(encodings[0].locate(text, spans)) if spans else []


class _SecretIndex:
    """Finds the parts of some secret values in a text, in a time that doesn't grow with their number."""

    def __init__(self, values: tuple[str, ...]) -> None:
        self._values = values

    def find(self, text: str) -> Iterator[Span]:
        searched, indexed, lengths, shortest = self._tables
        for string in searched:
            if string in text:
                yield from _occurrences(string, text)
        if indexed:
            starts = range(len(text) - shortest + 1)
            for start in [start for start in starts if text[start : start + _SHORT] in lengths]:
                ends = (start + length for length in lengths[text[start : start + _SHORT]])
                yield from ((start, end) for end in ends if end <= len(text) and text[start:end] in indexed)

    @cached_property
    def _tables(self) -> tuple[set[str], set[str], dict[str, set[int]], int]:
        """The strings to search for one by one, the others, their lengths by first characters, and the least length."""
        parts = {part for value in self._values for part in secret_parts(value) if part.strip()}
        strings = {spelling for part in parts for spelling in _spellings(part)}
        indexed = {string for string in strings if len(string) >= _SHORT} if len(strings) > _FEW else set()
        lengths: dict[str, set[int]] = {}
        for string in indexed:
            lengths.setdefault(string[:_SHORT], set()).add(len(string))
        return strings - indexed, indexed, lengths, min(map(len, indexed), default=0)


def _spellings(value: str) -> Iterator[str]:
    """The spellings that decoding the text doesn't undo: without spaces as wrapping leaves it, in a form, in base64."""
    yield from (value, "".join(value.split()), value.replace(" ", "+"))
    data = value.encode(errors="replace")
    encoded = [base64.b64encode(data).decode()]
    for offset, skipped in enumerate((0, 2, 3)):  # inside a longer text it starts at any of three offsets
        inner = base64.b64encode(bytes(offset) + data).decode()[skipped : (offset + len(data)) * 4 // 3]
        if len(inner) > _SHORT:
            encoded.append(inner)
    yield from encoded
    yield from (text.replace("+", "-").replace("/", "_") for text in encoded)


def _occurrences(string: str, text: str) -> Iterator[Span]:
    start = text.find(string)
    while start >= 0:
        end = start + len(string)
        if len(string) >= _SHORT or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            yield start, end
        start = text.find(string, start + 1)


def _replace(text: str, spans: list[Span]) -> str:
    """Overlapping spans become one marker on each of their lines. Half a surrogate pair becomes `?`."""
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], REDACTED]
        pieces.append(f"\n{REDACTED}" * text.count("\n", max(start, position), end))
        position = max(position, end)
    return "".join([*pieces, text[position:]]).encode(errors="replace").decode()
