"""The parts of a Secret's value that a server may print alone: a line, a field of JSON, the password in a DSN."""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

from mcp_operator.redaction.detection import AUTH_SCHEME, credential_settings, looks_like_credential, names_credential

_KEY_LENGTH = 16  # a shorter part without a credential's name is an ordinary word, which tools are named after too
_DEEPEST = 8
_URL = re.compile(
    r"[\w+.:-]+://(?:(?P<user>[^:/]*)(?::(?P<password>[^/]*))?@)?[^/?]*(?P<path>[^?]*)\??(?P<query>.*)", re.DOTALL
)
# `user:password@tcp(host)/db`, as Go's MySQL driver has it, or a bare `user:password`.
_USER_AND_PASSWORD = re.compile(r"[\w.@-]++:(?!//)(?:(?P<before_host>\S+)@\S+|(?P<alone>\S{8,}))")
# ODBC, ADO.NET, libpq and .env files, where a value may hold spaces, commas and quotes.
_DSN_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]++) *+= *+(?=("[^"\n]{1,500}"|'[^'\n]{1,500}'|\{[^}\n]{1,500}\}|[^;\n]{1,500}))"""
)


def secret_parts(value: str, depth: int = 0) -> Iterator[str]:
    """The value itself and its parts. Some may be empty or repeated."""
    text = value.strip()
    if not text:
        return
    yield from (value, text)
    yield from (line.strip() for line in text.splitlines() if any(map(str.isalnum, line)))  # not a lone brace
    if scheme := AUTH_SCHEME.match(text):
        yield text[scheme.end() :]
    if url := _URL.fullmatch(text):
        yield from _url_parts(url)
    if pair := _USER_AND_PASSWORD.fullmatch(text):
        yield pair["before_host"] or pair["alone"]
    if (document := _json(text)) and depth < _DEEPEST:
        for field in _fields(document):
            yield from secret_parts(field, depth + 1)
    else:
        yield from _settings(text)


def _url_parts(url: re.Match[str]) -> Iterator[str]:
    keys = [word for word in (url["user"] or "", *url["path"].split("/")) if any(map(str.isdigit, word))]
    keys += [pair.partition("=")[2] for pair in url["query"].split("&")]
    for key in (url["password"] or "", *(key for key in keys if len(key) >= _KEY_LENGTH)):
        yield from (key, unquote(key))


def _settings(text: str) -> Iterator[str]:
    for setting in credential_settings(text):
        yield from (setting, unquote(setting))
    for name, given in _DSN_SETTING.findall(text):
        setting = given[1:-1] if given[0] + given[-1] in ('""', "''", "{}") else given.strip()
        if names_credential(name) and looks_like_credential(name, setting):
            yield setting
        elif url := _URL.fullmatch(setting):
            yield from _url_parts(url)


def _json(text: str) -> object:
    try:
        return json.loads(text, parse_int=str) if text[0] in "{[" else None
    except (ValueError, RecursionError):
        return None


def _fields(document: object) -> Iterator[str]:
    """The strings in it that are long, or are named or shaped like a credential."""
    pending = [("", document)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(name, item) for item in value]
        elif isinstance(value, str) and (len(value) >= _KEY_LENGTH or looks_like_credential(name, value)):
            yield value
