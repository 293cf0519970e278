"""Reads and writes JSON without changing a payload.

A frame is a plain dictionary, with two additions. An array or object above `LARGE_BYTES` stays `Raw`: checked, but
never turned into Python objects, which would take fifteen times its size. A number that Python would spell differently
is a `Number`, which keeps its text. `encode` writes both back as they came.

Whatever has been parsed is written from the parsed value. A repeated key in it therefore reaches the other side once,
with the value that the relay saw.
"""

import codecs
import json
import re
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType
from msgspec import Raw as Raw
from pydantic_core import from_json

LARGE_BYTES = 4096
_MAX_DEPTH = 200  # pydantic's limit, and so that of the MCP Python SDK
_SLICE_BYTES = 1024 * 1024
_LINE_BREAKS = bytes.maketrans(b"\r\n", b"  ")
_SURROGATE_ESCAPE = re.compile(rb"\\u(?=[dD][89a-fA-F][0-9a-fA-F]{2})")
_MASK = b"\\/\xff"
_NEGATIVE_ZERO = re.compile(rb"-0(?:[,\]}\s]|$)")


class Number(float):
    """A float that remembers how it was written. Digests and comparisons see only the float."""

    __slots__ = ("text",)
    text: str


def _number(text: str) -> Number:
    number = Number(text)
    number.text = text
    return number


def _number_text(value: object) -> Raw:
    if not isinstance(value, Number | _NegativeZero):
        raise TypeError(f"{type(value).__name__} is not a JSON value")
    return Raw(value.text)


class _NegativeZero(int):
    """`-0`, which is how Go writes a float's negative zero."""

    text = "-0"


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    """The usual shape of a large frame. Both of its levels are split in one pass over the bytes."""

    jsonrpc: str | UnsetType = UNSET
    id: int | str | UnsetType = UNSET
    method: str | UnsetType = UNSET
    params: dict[str, Raw] | UnsetType = UNSET
    result: dict[str, Raw] | UnsetType = UNSET


_decode_whole = msgspec.json.Decoder(float_hook=_number).decode
_decode_envelope = msgspec.json.Decoder(_Envelope).decode
_decode_level = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode
_encode = msgspec.json.Encoder(enc_hook=_number_text).encode


def decode(data: bytes) -> Any:
    """A frame, or a batch of them. Raises ValueError."""
    if len(data) <= LARGE_BYTES:
        return _parse(data)
    data = _one_line_of_utf8(data)
    try:
        envelope = msgspec.structs.asdict(_decode_envelope(data))
    except (ValueError, RecursionError):
        value = _split(data)
        return [_frame(opened(item)) for item in value] if type(value) is list else _frame(value)
    return {
        key: {name: _value(raw) for name, raw in value.items()} if type(value) is dict else value
        for key, value in envelope.items()
        if value is not UNSET
    }


def encode(value: object) -> bytes:
    """One line of JSON."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode_with_surrogates(value)


def is_object(value: object) -> bool:
    return type(value) is dict or (type(value) is Raw and memoryview(value)[0] in b"{")


def opened(value: Any) -> Any:
    """A Raw object as a dictionary, whose own large members stay Raw. Anything else is returned as it is.

    Raises ValueError if it is nested too deeply.
    """
    return _split(bytes(value)) if type(value) is Raw and is_object(value) else value


def parsed(value: Any) -> Any:
    """The value with nothing Raw left in it. Raises ValueError if it is nested too deeply."""
    if type(value) is Raw:
        return _parse(bytes(value))
    if type(value) is dict:
        return {key: parsed(item) for key, item in value.items()}
    return [parsed(item) for item in value] if type(value) is list else value


def _frame(value: Any) -> Any:
    return {key: opened(item) for key, item in value.items()} if type(value) is dict else value


def _value(raw: Raw) -> Any:
    first = memoryview(raw)[0]
    is_container = first in b"{["
    if is_container and len(raw) > LARGE_BYTES:
        return raw
    try:
        return _decode_whole(raw) if first in b'"' else _parse(bytes(raw))
    except ValueError:  # nested too deeply to be parsed, or a string with half an emoji
        return raw if is_container else _parse(bytes(raw))


def _parse(data: bytes) -> Any:
    may_be_deep = len(data) > 2 * _MAX_DEPTH and data.count(b"[") + data.count(b"{") > _MAX_DEPTH
    try:
        if b"-0" not in data or not _NEGATIVE_ZERO.search(data):
            if may_be_deep:
                from_json(data)
            return _decode_whole(data)
    except ValueError:
        pass
    # The standard parser also takes what servers send and msgspec refuses: NaN, and the half of an emoji that
    # JavaScript leaves when it cuts a string. It has no limit on nesting, so pydantic's checks that first.
    text = data.decode("utf-8-sig", "replace")
    from_json(text.replace("\\ud", "\\u0").replace("\\uD", "\\u0"))
    return json.loads(text, parse_float=_number, parse_int=lambda text: _NegativeZero() if text == "-0" else int(text))


def _split(data: bytes) -> Any:
    """Parses one level of an array or object, and those of its members that are small."""
    # msgspec refuses half an emoji even where it only skips. So the escape of each surrogate is swapped for bytes
    # that UTF-8 never has, and swapped back in the members.
    masked, surrogates = _SURROGATE_ESCAPE.subn(lambda _: _MASK, data)

    def value(raw: Raw) -> Any:
        return _value(Raw(bytes(raw).replace(_MASK, b"\\u")) if surrogates else raw)

    try:
        level = _decode_level(masked)
    except (ValueError, RecursionError):
        return _parse(data)
    return {key: value(raw) for key, raw in level.items()} if isinstance(level, dict) else list(map(value, level))


def _one_line_of_utf8(data: bytes) -> bytes:
    """Raw bytes go into lines of stdio, SSE and the tunnel, where a line break would start another message."""
    if b"\n" in data or b"\r" in data:
        data = data.translate(_LINE_BREAKS)
    if data.isascii():
        return data
    try:
        slices = (data[start : start + _SLICE_BYTES] for start in range(0, len(data), _SLICE_BYTES))
        for _ in codecs.iterdecode(slices, "utf-8"):
            pass
    except UnicodeDecodeError:
        data = data.decode(errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _encode_with_surrogates(value: object) -> bytes:
    if isinstance(value, dict):
        pairs = (b"%b:%b" % (encode(key), _encode_with_surrogates(item)) for key, item in value.items())
        return b"{%b}" % b",".join(pairs)
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(map(_encode_with_surrogates, value))
    return json.dumps(value).encode() if isinstance(value, str) else _encode(value)
