"""Masks for stored values that are shown to people: `***` for a credential, and a URL cut to its origin."""

import re
from collections.abc import Sequence

from mcp_operator.redaction.detection import credentials_in_args

MASK = "***"

# A port has only digits. Otherwise `user:pass` would be shown as the host of `scheme://user:pass#word@host`.
_ORIGIN = re.compile(r"([A-Za-z][\w+.-]*://)(?:[^/?#]*@)?((?:[\w.-]+|\[[\w.:]+\])(?::\d*)?)(?:[/?#]|$)")
_URL_IN_TEXT = re.compile(r"""\b(?!file:)[A-Za-z][\w+.-]{0,20}://[^\s"'<>]*[^\s"'<>.,:;)]""")


def mask_args(args: Sequence[str]) -> list[str]:
    """The arguments, each cut off where a credential starts in it."""
    starts = credentials_in_args(args)
    return [argument[: starts[i]] + MASK if i in starts else argument for i, argument in enumerate(args)]


def mask_url(url: str) -> str:
    """`scheme://host/…`: no path, query, user information or length."""
    match = _ORIGIN.match(url)
    return f"{match[1]}{match[2]}/…" if match else MASK


def mask_urls(text: str) -> str:
    """The text with each URL in it masked, as many services put the key in the path or the query."""
    return _URL_IN_TEXT.sub(lambda url: mask_url(url[0]), text)


def is_masked(text: str) -> bool:
    return text.endswith(MASK) or "/…" in text
