"""Matches names and URIs against lists of globs. A server's filters and an agent's access rules both use it."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote

# A `.` or `..` segment, or a character that URL parsers drop. With either, a server may open another URI than this.
_AMBIGUOUS = re.compile(r"(^|[/\\:])\.\.?([/\\?#]|$)|[\x00-\x1f]|^ | $")


def matches(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def passes(name: str, allow: Sequence[str], deny: Sequence[str] = ()) -> bool:
    """An empty `allow` allows everything. Deny wins."""
    return not matches(name, deny) and (not allow or matches(name, allow))


def uri_passes(uri: str, allow: Sequence[str], deny: Sequence[str] = ()) -> bool:
    """As `passes`, but another spelling of a URI neither gains from `allow` nor escapes `deny`."""
    if not allow and not deny:
        return True
    decoded = unquote(uri)
    if _AMBIGUOUS.search(decoded):
        return False
    bare = re.split("[?#]", decoded)[0].rstrip("/")
    spellings = {_folded(decoded), _folded(bare)}
    denied = any(matches(spelling, [_folded(unquote(glob)) for glob in deny]) for spelling in spellings)
    return not denied and passes(uri, allow, deny)


def _folded(uri: str) -> str:
    return re.sub(r"[/\\]+", "/", uri).lower()
