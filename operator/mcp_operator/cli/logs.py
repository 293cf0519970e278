"""`logs`: a server's output, wherever it runs."""

from typing import TYPE_CHECKING

import click

from mcp_operator.cli.arguments import SERVER_OR_PROFILE, Named
from mcp_operator.cli.options import cluster_options
from mcp_operator.cli.output import say
from mcp_operator.cli.session import in_cluster

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient


@click.command()
@click.argument("named", type=SERVER_OR_PROFILE, metavar="NAME|profile/NAME")
@click.option("-f", "--follow", is_flag=True, help="Go on printing new lines.")
@click.option("-p", "--previous", is_flag=True, help="Read the container's run before its last restart.")
@click.option("--tail", type=click.IntRange(-1), default=-1, metavar="N", help="Read only each pod's last N lines.")
@cluster_options
def logs(named: Named, follow: bool, previous: bool, tail: int) -> None:
    """Print a server's output, or a gateway's.

    For a remote server, these are the gateway's lines about it.
    """
    import asyncio

    from mcp_operator.api.agent import McpAgent
    from mcp_operator.api.server import McpServer
    from mcp_operator.manage.pods import LogOptions, LogSource, NoPodError, log_sources, read_log

    options = LogOptions(follow, previous, None if tail < 0 else tail)

    async def copy(kube: "KubeClient", source: LogSource, prefixed: bool) -> None:
        if failed := source.pod.failed_init_container:
            say(f"The init container {failed} of {source.pod.name} has failed. This is its output.", err=True)
        async for line in read_log(kube, source, options):
            say(f"[{source.pod.name}] {line}" if prefixed else line)

    async def read(kube: "KubeClient", namespace: str) -> None:
        resource = await named.read(kube, namespace)
        assert not isinstance(resource, McpAgent)
        try:
            sources = await log_sources(kube, resource)
        except NoPodError as error:
            say(str(error), err=True)
            if isinstance(resource, McpServer) and resource.status.failure:
                say("Its last failure:", err=True)
                say(resource.status.failure)
            return
        await asyncio.gather(*(copy(kube, source, len(sources) > 1) for source in sources))

    in_cluster(read)
