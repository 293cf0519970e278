"""Recognises the ways in which servers say that they have forgotten a session.

The protocol says 404. Servers also answer 400, 401, 410, 500, or an error under 200. A tool's own error can look like
any of them, so a match is only a suspicion, which the transport then checks with a request of its own.
"""

import re

from mcp_operator.relay.protocol.frames import METHOD_NOT_FOUND, Json, member
from mcp_operator.relay.transports.http_client import HttpRefusal

_NOT_INITIALIZED = -32002  # from the Language Server Protocol. For a resource it means "not found"
_WORDS = re.compile(r"session|\b(?:not (?:yet |been )?|un|before )initiali[sz]", re.IGNORECASE)
_BUSY = (408, 429, 502, 503, 504)


def suggests_lost_session(answer: Json | HttpRefusal, method: str, has_session_id: bool) -> bool:
    reply = answer.reply if isinstance(answer, HttpRefusal) else answer
    error = member(reply or {}, "error")
    if error.get("code") == METHOD_NOT_FOUND and not _WORDS.search(str(error.get("message"))):
        return False
    if isinstance(answer, HttpRefusal):
        if answer.status in _BUSY:
            return False
        if (has_session_id and answer.status in (404, 410)) or _WORDS.search(answer.body[:2000].decode("latin-1")):
            return True
        if has_session_id and answer.status == 400 and answer.preceded_the_request:
            return True
    if error.get("code") == _NOT_INITIALIZED and not method.startswith("resources/"):
        return True
    return bool(_WORDS.search(str(error.get("message"))[:2000]))
