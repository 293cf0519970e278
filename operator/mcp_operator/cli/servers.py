"""`remove`, `enable` and `disable`."""

from typing import TYPE_CHECKING

import click

from mcp_operator.cli.arguments import PROFILE, SERVER, Named, ResourceArgument, timeout_option, wait_option
from mcp_operator.cli.login import sign_out
from mcp_operator.cli.options import cluster_options
from mcp_operator.cli.outcome import await_ready, warn_of_gitops
from mcp_operator.cli.output import say, warn
from mcp_operator.cli.session import in_cluster
from mcp_operator.manage.errors import ManageError

if TYPE_CHECKING:
    from mcp_operator.api.agent import McpAgent
    from mcp_operator.api.server import McpServer
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.editing.snapshot import StoredServer
    from mcp_operator.manage.resources import Managed

servers_argument = click.argument("servers", type=SERVER, nargs=-1, required=True, metavar="NAME...")
switched_argument = click.argument(
    "named", type=ResourceArgument("server", "agent"), nargs=-1, required=True, metavar="NAME|agent/NAME..."
)


@click.command()
@servers_argument
@click.option("-p", "--profile", type=PROFILE, help="A server that is in other profiles too only leaves this one.")
@click.option("--ignore-not-found", is_flag=True, help="A server that isn't there counts as removed.")
@cluster_options
def remove(servers: tuple[Named, ...], profile: Named | None, ignore_not_found: bool) -> None:
    """Delete servers, and the Secrets that `add` made for them.

    A server's login is revoked.
    """
    from mcp_operator.kube.client import ApiError
    from mcp_operator.manage.servers import remove_server

    async def delete(kube: "KubeClient", namespace: str) -> None:
        for stored in await _read_all(kube, namespace, servers, ignore_not_found):
            server = stored.server
            removal = await remove_server(kube, stored, profile.name if profile else None)
            left = ", ".join(removal.remaining_profiles)
            say(f"mcpserver/{server.name} {f'is now only in: {left}' if left else 'deleted'}")
            if removal.deleted_secret:
                say(f"secret/{removal.deleted_secret} deleted")
            if removal.note:
                warn(removal.note)
            warn_of_gitops(server)
            if server.spec.uses_login and not left:
                try:
                    await sign_out(kube, namespace, server.name)
                except ManageError as error:  # the other servers are still to be removed
                    warn(str(error))
                except ApiError as error:
                    warn(f"{error.message.rstrip('.')}. To revoke any login, run: kubectl mcp logout {server.name}")

    in_cluster(delete)


@click.command()
@switched_argument
@wait_option
@timeout_option
@cluster_options
def enable(named: tuple[Named, ...], wait: bool, timeout: float) -> None:
    """Start servers or let agents back in, and wait for that."""
    _switch(named, True, wait, timeout)


@click.command()
@switched_argument
@wait_option
@timeout_option
@cluster_options
def disable(named: tuple[Named, ...], wait: bool, timeout: float) -> None:
    """Stop servers or cut agents off, and keep their configuration."""
    _switch(named, False, wait, timeout)


def _switch(named: tuple[Named, ...], enabled: bool, wait: bool, timeout: float) -> None:
    from mcp_operator.manage.agents import set_agent_enabled
    from mcp_operator.manage.resources import read_agent
    from mcp_operator.manage.servers import set_enabled

    async def patch(kube: "KubeClient", namespace: str) -> bool:
        switched: list[Managed] = []

        def record(before: "McpServer | McpAgent", after: "Managed") -> None:
            switched.append(after)
            changes = before.spec.enabled != enabled
            state = f"{'' if changes else 'already '}{'enabled' if enabled else 'disabled'}"
            say(f"{before.kind.lower()}/{before.name} {state}")
            if changes:
                warn_of_gitops(before)

        agents = [await read_agent(kube, namespace, each.name) for each in dict.fromkeys(named) if each.kind == "agent"]
        for stored in await _read_all(kube, namespace, tuple(each for each in named if each.kind == "server")):
            record(stored.server, await set_enabled(kube, stored, enabled))
        for agent in agents:
            record(agent, await set_agent_enabled(kube, agent, enabled))
        return not wait or await await_ready(kube, switched, timeout)

    if not in_cluster(patch):
        raise SystemExit(1)


async def _read_all(
    kube: "KubeClient", namespace: str, servers: tuple[Named, ...], ignore_not_found: bool = False
) -> list["StoredServer"]:
    """Before any is changed, so that one mistyped name changes nothing."""
    from mcp_operator.manage.errors import NotFoundError
    from mcp_operator.manage.servers import read_stored

    found = []
    for server in dict.fromkeys(servers):
        try:
            found.append(await read_stored(kube, namespace, server.name))
        except NotFoundError:
            if not ignore_not_found:
                raise
    return found
