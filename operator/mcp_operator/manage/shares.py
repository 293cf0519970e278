"""The servers that other namespaces share with one, as far as the caller may read them."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from mcp_operator.access.policy import is_shared_with
from mcp_operator.api.access import Grant
from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServer
from mcp_operator.api.sharing import ShareRule
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import SERVERS
from mcp_operator.manage.resources import list_bodies


@dataclass(frozen=True)
class SharedServers:
    bodies: list[Body]
    used_as: dict[str, list[str]]  # by NAMESPACE/NAME, the McpServers that refer to it
    searched: list[str] | None  # the namespaces that could be read. None is all


async def find_shared(kube: KubeClient, namespace: str, owners: Collection[str], labels: str = "") -> SharedServers:
    """With no `owners` and no right to list every namespace's servers, it looks where `namespace` borrows already."""
    used_as: dict[str, list[str]] = {}
    for server in map(McpServer.read, await _readable(kube, namespace, "") or ()):
        if server.spec.server_ref:
            used_as.setdefault(str(server.spec.server_ref), []).append(server.name)
    if owners:
        searched = sorted(set(owners))
        found = [body for owner in searched for body in await list_bodies(kube, SERVERS, owner, labels)]
    elif (everywhere := await _readable(kube, "", labels)) is not None:
        found, searched = everywhere, None
    else:
        known = sorted({ref.partition("/")[0] for ref in used_as})
        listings = await asyncio.gather(*(_readable(kube, owner, labels) for owner in known))
        searched = [owner for owner, listing in zip(known, listings, strict=True) if listing is not None]
        found = [body for listing in listings for body in listing or ()]
    shared = [body for body in found if is_shared_with(McpServer.read(body).spec.share, namespace)]
    return SharedServers(shared, used_as, searched)


def describe_grant(grant: Grant) -> str:
    if grant.is_whole:
        return "everything"
    tools = f"{'read-only ' * grant.read_only}tools {','.join(grant.tools or ())}".strip()
    parts = [
        grant.tool_globs and tools + (f" when {grant.when}" if grant.when else ""),
        grant.resources and f"resources {','.join(grant.resources)}",
        grant.prompts and f"prompts {','.join(grant.prompts)}",
    ]
    return ", ".join(part for part in parts if part)


def describe_rule(rule: ShareRule) -> str:
    """What it grants, and within which limits."""
    per_minute, at_once = rule.limits.calls_per_minute, rule.limits.open_calls
    limits = [f"{most} calls {what}" for most, what in ((per_minute, "a minute"), (at_once, "at once")) if most]
    return describe_grant(rule) + (f" ({', '.join(limits)})" if limits else "")


async def _readable(kube: KubeClient, namespace: str, labels: str) -> list[Body] | None:
    try:
        return await list_bodies(kube, SERVERS, namespace, labels)
    except ApiError as error:
        if error.status != 403:
            raise
        return None
