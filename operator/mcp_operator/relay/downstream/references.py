"""Remembers which server gave a caller a task or a resource link, as later requests on `/mcp` name no server."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import msgspec

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.callers import Caller, Principal
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.codec import Raw
from mcp_operator.relay.protocol.frames import Json, member


class _Resource(msgspec.Struct):
    uri: str | None = None


class _Block(_Resource):
    """Of a block of content or a prompt's message, only what leads to a URI. The rest is skipped unparsed."""

    resource: _Resource | None = None
    content: "_Block | None" = None


_decode_blocks = msgspec.json.Decoder(list[_Block]).decode


class Origins:
    """The serverName behind each of a caller's references. What its own session was told comes first."""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Principal, OrderedDict[bytes, str]] = WeakKeyDictionary()

    def add(self, client: ClientSession, reference: str, server: str) -> None:
        known = self._known.setdefault(client.caller.principal, OrderedDict())
        for session in {client.id, ""}:
            known[key := _key(client.caller, session, reference)] = server
            known.move_to_end(key)
        while len(known) > limits.REFERENCES:
            known.popitem(last=False)

    def in_session(self, client: ClientSession, reference: str) -> str | None:
        return self._get(client.caller, client.id, reference)

    def find(self, client: ClientSession, reference: str) -> str | None:
        return self.in_session(client, reference) or self._get(client.caller, "", reference)

    def _get(self, caller: Caller, session: str, reference: str) -> str | None:
        known = self._known.get(caller.principal)
        return known.get(_key(caller, session, reference)) if known else None


def linked_uris(result: Json) -> Iterator[str]:
    """The resources that the result of a tool, a task or a prompt links to or embeds."""
    blocks = result.get("content") or result.get("messages") or member(result, "result").get("content")
    try:
        decoded = _decode_blocks(blocks) if type(blocks) is Raw else msgspec.convert(blocks or [], list[_Block])
    except (ValueError, RecursionError):
        return
    for block in decoded:
        inner = block.content or block
        if uri := (inner.resource or inner).uri:
            yield uri


def app_uris(tool: Json) -> Iterator[str]:
    """The `ui://` resource of an MCP App, which its server need not list."""
    meta = member(tool, "_meta")
    found = (member(meta, "ui").get("resourceUri"), meta.get("ui/resourceUri"), meta.get("openai/outputTemplate"))
    return (uri for uri in found if isinstance(uri, str))


def task_holders(result: Json) -> list[Json]:
    """The objects of a result that have a `taskId`, in either era."""
    places = (result, member(result, "task"), member(member(result, "_meta"), frames.RELATED_TASK_KEY))
    return [each for each in places if type(each.get("taskId")) is str]


def _key(caller: Caller, session: str, reference: str) -> bytes:
    """A digest, as a `data:` URI may be megabytes long."""
    return hashlib.sha256(frames.encode((caller.name, session, reference))).digest()
