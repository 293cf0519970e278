"""Starting the panel: on loopback for one person, or in a cluster for callers who bring their own rights."""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web

from mcp_operator.kube.config import ClusterConfig
from mcp_operator.panel.app import create_app
from mcp_operator.panel.guard import Access


@asynccontextmanager
async def serve(
    cluster_config: ClusterConfig, port: int = 0, *, in_cluster: bool = False, allowed_hosts: Sequence[str] = ()
) -> AsyncIterator[str]:
    """Yields the address to open. On the way out it lets edits finish, so that none is left half made."""
    token = None if in_cluster else secrets.token_urlsafe(32)
    runner = web.AppRunner(create_app(Access(cluster_config, token, tuple(allowed_hosts))), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, None if in_cluster else "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/" + (f"#token={token}" if token else "")
    finally:
        await runner.cleanup()
