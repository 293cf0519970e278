"""A server's answers to what clients ask when they start. A gateway serves them while the server is idle."""

import asyncio
import base64
import gzip
import json
import zlib
from dataclasses import asdict, dataclass
from typing import Any, Self

from mcp_operator.contract.idle import MAX_SNAPSHOT_BYTES
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import RpcError
from mcp_operator.relay.upstream.catalog import BadList, Catalog
from mcp_operator.relay.upstream.handshake import ServerDescription
from mcp_operator.relay.upstream.pagination import LISTS, read_list
from mcp_operator.relay.upstream.session import PROBE_TIMEOUT, UpstreamSession

Lists = dict[str, list[Any]]  # prompts, resources and templates, by the method that lists them


@dataclass(frozen=True)
class IdleSnapshot:
    """The handshake and the lists with which a gateway answers for a stopped server."""

    description: ServerDescription
    catalog: Catalog
    lists: Lists

    def pack(self) -> str:
        """Empty if it is over the limit."""
        tools = list(self.catalog.tools.values())
        whole = {"description": asdict(self.description), "tools": tools, "extras": self.catalog.extras}
        packed = gzip.compress(frames.encode(whole | {"lists": self.lists}), compresslevel=6, mtime=0)
        return base64.b64encode(packed).decode() if len(packed) <= MAX_SNAPSHOT_BYTES else ""

    @classmethod
    def unpack(cls, packed: str) -> Self | None:
        """None if it is missing or damaged."""
        try:
            whole = json.loads(gzip.decompress(base64.b64decode(packed)))
            catalog = Catalog(whole["tools"], whole["extras"])
            return cls(ServerDescription(**whole["description"]), catalog, whole["lists"])
        except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, RecursionError, BadList):
            return None


async def read_lists(session: UpstreamSession) -> Lists:
    """Raises UpstreamError or TimeoutError. Many servers have resources and refuse to list templates."""
    lists: Lists = {}
    for method, (capability, key) in LISTS.items():
        if capability in session.description.capabilities:
            try:
                async with asyncio.timeout(PROBE_TIMEOUT):
                    lists[method], _ = await read_list(session, method, key)
            except (RpcError, BadList):
                lists[method] = []
    return lists
