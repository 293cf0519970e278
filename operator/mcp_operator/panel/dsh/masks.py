"""What may be shown of a stored value. A masked value that is sent back stands for the stored one."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from mcp_operator.api.credentials import is_reference
from mcp_operator.redaction.detection import credentials_in_args
from mcp_operator.redaction.masks import MASK, mask_url, mask_urls

_PATH_START = r"(?:(?<![\w.~-])|(?<=\\[nrt])|(?<=(?<!\w)-\w))"  # also after a JSON escape, or a flag such as -I


def shown_value(value: str) -> str:
    """A value of `env` or `headers`."""
    return value if is_reference(value) else MASK


def shown_url(url: str) -> str:
    return url if not url or is_reference(url) else mask_url(url)


def shown_args(args: Sequence[str]) -> list[str]:
    hidden = {i: start for i, start in credentials_in_args(args).items() if not is_reference(args[i][start:])}
    return [shown_text(argument[: hidden[i]] + MASK if i in hidden else argument) for i, argument in enumerate(args)]


def shown_command(command: str) -> str:
    """It may be a whole command line."""
    return symbolic(" ".join(shown_args(command.split(" "))))


def shown_text(text: str, secrets: Iterable[str] = ()) -> str:
    """A message, a path or an argument, without URLs' paths, the home folder, or any of the `secrets`."""
    for secret in secrets:
        text = text.replace(secret, MASK)
    return symbolic(mask_urls(text))


def symbolic(text: str) -> str:
    for symbol, folder in _folders().items():
        if folder in text:
            text = re.sub(rf"{_PATH_START}{re.escape(folder)}(?![\w-]|\.\w)", symbol, text)
    return text


def absolute(text: str) -> str:
    """The way back from `symbolic`, for a path that was edited."""
    folders = _folders()
    return re.sub(r"(?<![^=:,\s])(~|\$DSH_HOME)(?=/|$)", lambda symbol: folders.get(symbol[0], symbol[0]), text)


@cache
def _folders() -> dict[str, str]:
    """`$DSH_HOME` is first, as it usually lies inside the home folder."""
    folders = {"$DSH_HOME": os.environ.get("DSH_HOME", ""), "~": str(Path.home())}
    return {symbol: folder.rstrip("/") for symbol, folder in folders.items() if folder.rstrip("/")}
