"""`mcp-operator demo`."""

import click

from mcp_operator.cli.options import login_options, target


@click.command()
@click.option("--once", is_flag=True, help="Exit after the tour, instead of staying up until Ctrl-C.")
@login_options
def demo(once: bool) -> None:
    """Take a tour, on a throwaway cluster.

    Fetches and starts a real Kubernetes API server on loopback, runs the operator, and shows a published MCP server
    connecting, the agent's file, a tool call, drift and a heal. It needs no root and no Docker.

    With --kubeconfig or --context it uses that cluster instead, which is the way on macOS. It then installs the CRDs
    there, and works in a new namespace that it deletes at the end. $KUBECONFIG alone never selects a cluster.
    """
    from mcp_operator.demo.environment import run_demo
    from mcp_operator.demo.toolchain import SetupError

    try:
        run_demo(target().kubeconfig, target().context, once=once)
    except SetupError as error:
        raise click.ClickException(str(error)) from error
