"""Keeps the values of Secrets out of text that came from outside: stderr, error bodies, tool descriptions."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import quote, quote_plus, unquote

from mcp_operator.redaction.detection import AUTH_SCHEME, credential_settings

MASK = "[redacted]"
_SHORT = 4  # below this a value is masked only as a word of its own, or "1" would shred every message
_URL = re.compile(r"\b(https?|wss?)://(?:[^\s/?#]*@)?([^\s/?#\"'<>]*)([/?#][^\s\"'<>]*)?", re.IGNORECASE)
_KEY_LENGTH = 16  # shorter parts of a URL are its ordinary words, which tools are named after too
_SECRET_URL = re.compile(
    r"[\w+.:-]+://(?:[^:/]*:(?P<password>[^/]*)@)?[^/?]*(?P<path>[^?]*)\??(?P<query>.*)", re.DOTALL
)


class Redactor:
    """Call it before shortening a text: a secret that was cut in two is no longer recognised."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = tuple(values)

    def __call__(self, text: str) -> str:
        """For messages. A URL keeps only its origin, as many services put the key in the path or the query."""
        return _URL.sub(lambda url: f"{url[1]}://{url[2]}{'/…' if url[3] else ''}", self.values_only(text))

    def values_only(self, text: str) -> str:
        """For text whose URLs are its content, such as a tool's schema."""
        spans = sorted(span for form in self._forms if form in text for span in _occurrences(form, text))
        pieces, position = [], 0
        for start, end in spans:
            if start >= position:
                pieces += [text[position:start], MASK]
            position = max(position, end)
        return "".join([*pieces, text[position:]]).encode(errors="replace").decode()

    def brief(self, text: str, length: int = 300) -> str:
        """One line, short enough for a status."""
        line = " ".join(self(text).split())
        return line if len(line) <= length else line[: length - 1] + "…"

    def including(self, *values: str) -> "Redactor":
        return Redactor((*self._values, *values))

    @cached_property
    def _forms(self) -> frozenset[str]:
        parts = {part for value in self._values for part in _parts(value)}
        return frozenset(form for part in parts for form in _spellings(part) if form)


def _parts(value: str) -> Iterator[str]:
    if value.strip():
        yield from (value, value.strip())
    # A lone brace of a JSON key file tells nothing.
    yield from (line.strip() for line in value.splitlines() if any(map(str.isalnum, line)))
    # A server that refuses a whole header or URL quotes only the key in it.
    if scheme := AUTH_SCHEME.match(value):
        yield value[scheme.end() :].strip()
    yield from credential_settings(value)
    if url := _SECRET_URL.fullmatch(value.strip()):
        keys = [segment for segment in url["path"].split("/") if any(map(str.isdigit, segment))]
        keys += [pair.partition("=")[2] for pair in url["query"].split("&")]
        for key in (url["password"] or "", *(key for key in keys if len(key) >= _KEY_LENGTH)):
            yield from (key, unquote(key))


def _spellings(value: str) -> Iterator[str]:
    yield value
    data = value.encode(errors="replace")
    for escaped in (quote(data), quote(data, safe=""), quote_plus(data), quote(data, safe="!*'()")):
        yield from (escaped, re.sub("%[0-9A-F]{2}", lambda byte: byte[0].lower(), escaped))
    for quoted in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]):
        yield from (quoted, quoted.replace("/", "\\/"))
    yield repr(value)[1:-1]
    for encoder in (base64.b64encode, base64.urlsafe_b64encode):
        yield encoder(data).decode()
        # Inside a longer text, such as "user:password", it starts at any of three offsets.
        for offset, skipped in enumerate((0, 2, 3)):
            inner = encoder(bytes(offset) + data).decode()[skipped : (offset + len(data)) * 4 // 3]
            if len(inner) > _SHORT:
                yield inner


def _occurrences(form: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(form)
    while start >= 0:
        end = start + len(form)
        if len(form) >= _SHORT or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            yield start, end
        start = text.find(form, start + 1)
