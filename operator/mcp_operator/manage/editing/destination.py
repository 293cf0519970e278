"""Stored credentials don't follow a server to a new origin or command, or to weaker TLS.

The panel hides stored credentials. Without this rule, a caller could send one that they can't read anywhere they like.
"""

import re
from collections.abc import Iterable

from mcp_operator.api.base import Body
from mcp_operator.api.references import mentioned_credentials
from mcp_operator.manage.editing.errors import Fault
from mcp_operator.manage.editing.fields import texts_of
from mcp_operator.redaction.masks import MASK, mask_url

DESTINATION_FIELDS = ("command", "image", "url", "tlsInsecure", "tlsCaFile")


def destination_change(old: Body, new: Body) -> str:
    """Where credentials would go that they don't go now, in words. Empty if nowhere."""
    if (_repository(old) or old["command"]) and _repository(old) != _repository(new):
        return "a new image"
    if not (old["command"] or old["url"]):
        return "a new command" if new["command"] and old["transport"] else ""
    if new["command"] != old["command"]:
        return "a new command"
    if _origin(new["url"]) != _origin(old["url"]):
        return "a new origin"
    trusts_more = new["tlsInsecure"] or new["tlsCaFile"] not in ("", old["tlsCaFile"])
    return "weaker TLS" if trusts_more and not old["tlsInsecure"] else ""


def following_credentials(old: Body, new: Body, hidden: Iterable[str], own_secret: str) -> list[Fault]:
    """A fault for each credential that would follow. `hidden` has the paths of values that the caller kept unseen.

    A reference to the server's `own_secret` counts too, because sending it back doesn't show knowledge of its value.
    """
    move = destination_change(old, new)
    if not move:
        return []
    reading = [
        path
        for path, text in texts_of(new).items()
        if any(each.secret == own_secret for each in mentioned_credentials(text))
    ]
    message = f"a stored credential doesn't follow a server to {move}: give it again, or remove it"
    return [Fault(path, message, "give-again") for path in dict.fromkeys([*hidden, *reading])]


def _repository(fields: Body) -> str:
    """Another tag or digest is the same program."""
    return re.sub(r"(:[\w.-]+)?(@.*)?$", "", fields.get("image", ""), count=1)


def _origin(url: str) -> str:
    """Where a reference hides the origin, any change of the URL counts as a new one."""
    masked = mask_url(url).lower()
    return url if masked == MASK else re.sub(r"^(https://.*):443/|^(http://.*):80/", r"\1\2/", masked)
