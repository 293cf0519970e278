"""Digests of tool definitions. Users pin them in Git, so the way they are computed can never change."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any


def tool_digest(definition: Mapping[str, Any]) -> str:
    return _digest({key: value for key, value in definition.items() if key != "_meta"})


def tools_digest(digests: Mapping[str, str]) -> str:
    """One digest for a whole list, given each tool's by name."""
    return _digest(dict(digests))


def short_digest(digest: str) -> str:
    """The first 160 bits, which is what a gateway is given: 30,000 whole digests would not fit in its Secret."""
    return digest.removeprefix("sha256:")[:40]


def _digest(value: object) -> str:
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()
