"""Reads a server's paginated lists."""

from typing import Any

from mcp_operator.relay import limits
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError
from mcp_operator.relay.upstream.catalog import BadList
from mcp_operator.relay.upstream.multiplexer import Multiplexer

# Method -> its capability, and the key of its items.
LISTS = {
    "prompts/list": ("prompts", "prompts"),
    "resources/list": ("resources", "resources"),
    "resources/templates/list": ("resources", "resourceTemplates"),
}


async def read_list(session: Multiplexer, method: str, key: str) -> tuple[list[Any], Json]:
    """All items of all pages, and the other members of the last page.

    The empty string is a valid cursor, but some servers also send it with their last page. So it is followed, and the
    list ends if that brings an error, no items, or a page that was already read.
    """
    pages: list[list[Any]] = []
    cursors: set[str] = set()
    cursor: object = None
    extras: Json = {}
    size = 0
    while True:
        try:
            page = await session.request(method, {} if cursor is None else {"cursor": cursor})
        except RpcError:
            if cursor == "":
                break
            raise
        listed = page.pop(key, None)
        if cursor == "" and (not listed or listed in pages):
            break
        if not isinstance(listed, list):
            raise BadList(f"The server's answer to {method} holds no list.")
        pages.append(listed)
        cursor, extras = page.pop("nextCursor", None), page
        if not isinstance(cursor, str):
            break
        size += len(frames.encode(listed)) + len(cursor)
        if (cursor and cursor in cursors) or len(pages) >= limits.LIST_PAGES or size > limits.LIST_BYTES:
            raise BadList(
                f"The server's {method} does not end: it repeats a cursor, or goes past {limits.LIST_PAGES} pages or "
                f"{limits.LIST_BYTES // limits.MIB} MiB."
            )
        cursors.add(cursor)
    return [item for listed in pages for item in listed], extras
