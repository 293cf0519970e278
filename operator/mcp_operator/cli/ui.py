"""`mcp-operator ui`."""

import os

import click

from mcp_operator.cli.options import cluster_options, target


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The port to listen on. The default is a free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--in-cluster", is_flag=True, help="Listen on every address, and act with each caller's Kubernetes token."
)
@click.option("--allowed-host", multiple=True, metavar="HOST", help="A name that it is reached by, besides localhost.")
@cluster_options
def ui(port: int, no_browser: bool, in_cluster: bool, allowed_host: tuple[str, ...]) -> None:
    """See and fix servers in a browser."""
    import asyncio

    from mcp_operator.kube.config import ClusterConfigError
    from mcp_operator.logs import configure_logging

    if in_cluster and not port:
        raise click.UsageError("--in-cluster needs --port.")
    configure_logging()
    try:
        asyncio.run(_run(port, not (no_browser or in_cluster), in_cluster, allowed_host))
    except ClusterConfigError as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise click.ClickException(f"Can't listen on port {port}: {cause}. Choose another with --port.") from None


async def _run(port: int, open_browser: bool, in_cluster: bool, allowed_hosts: tuple[str, ...]) -> None:
    import asyncio
    import signal
    import threading
    import webbrowser
    from dataclasses import replace

    from mcp_operator.kube.config import load_cluster_config
    from mcp_operator.panel.serving import serve

    chosen = target()
    cluster_config = await load_cluster_config(chosen.kubeconfig, chosen.context)
    cluster_config = replace(cluster_config, namespace=chosen.namespace or cluster_config.namespace)
    stop = asyncio.Event()
    for ending in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(ending, stop.set)
    async with serve(cluster_config, port, in_cluster=in_cluster, allowed_hosts=allowed_hosts) as address:
        click.echo(address)
        if open_browser:  # a text-mode browser doesn't return until it is closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        await stop.wait()
