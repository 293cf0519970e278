"""`diff` and `heal`: seeing what drifted, and settling it."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from mcp_operator.api.heal import Heal, HealMode
from mcp_operator.cli.arguments import Named, ResourceArgument, timeout_option, wait_option
from mcp_operator.cli.options import cluster_options, repeated_flags
from mcp_operator.cli.outcome import say_state
from mcp_operator.cli.output import output_option, say, say_data, say_diff, warn
from mcp_operator.cli.session import in_cluster

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.files import ProfileDiff


@click.command()
@click.argument("named", type=ResourceArgument("profile", "server"), required=False, metavar="[PROFILE|server/NAME]")
@click.option("--show-secrets", is_flag=True, help="Don't hide values that may be credentials.")
@output_option
@cluster_options
def diff(named: Named | None, show_secrets: bool, output: str | None) -> None:
    """Show drifted files against what would be written.

    Without a name, for every profile. As with kubectl diff, the exit code is 0 for no difference, 1 for a difference
    and 2 for an error.
    """
    from mcp_operator.api.conditions import ConditionType
    from mcp_operator.api.server import McpServer
    from mcp_operator.manage.files import diff_profile
    from mcp_operator.manage.resources import read_profiles

    async def compare(kube: "KubeClient", namespace: str) -> list["ProfileDiff"]:
        if named is None:
            names = [profile.name for profile in await read_profiles(kube, namespace)]
        else:
            resource = await named.read(kube, namespace)
            names = list(resource.spec.profiles) if isinstance(resource, McpServer) else [resource.name]
        if not names:
            say(f"No profiles found in namespace {namespace}.", err=True)
        return [await diff_profile(kube, namespace, name, reveal=show_secrets) for name in names]

    diffs = in_cluster(compare, exit_code=2)
    for each in diffs:
        for note in each.notes:
            warn(note)
        if not output:
            _say_files(each)
    if output:
        say_data([{"profile": each.profile.name, **asdict(file)} for each in diffs for file in each.files], output)
    if any(each.files or each.profile.status.holds(ConditionType.DRIFTED) for each in diffs):
        raise SystemExit(1)


def _say_files(found: "ProfileDiff") -> None:
    name = found.profile.name
    for file in found.files:
        say(f"--- {name}/{file.name}\t{file.verdict}\n+++ {name}/{file.name}\twhat would be written", bold=True)
        say_diff(file.lines)
    command = f"kubectl mcp heal profile/{name} overwrite{repeated_flags()}"
    if found.forgotten:
        say(f"The operator no longer manages these files. To resume, run: {command}", err=True)
    elif any(file.verdict not in ("ok", "absent") for file in found.files):
        say(f"To write this, with a backup, run: {command}\nTo keep the edit instead, heal with forget.", err=True)


@click.command()
@click.argument("named", type=ResourceArgument("server", "profile", "agent"), metavar="NAME|profile/NAME|agent/NAME")
@click.argument("mode", type=click.Choice([mode.value for mode in HealMode], case_sensitive=False), metavar="MODE")
@wait_option
@timeout_option
@cluster_options
def heal(named: Named, mode: str, wait: bool, timeout: float) -> None:
    """Ask the operator for a heal, and show the result.

    \b
    overwrite     the resources win, and the edited file is backed up
    forget        the file wins, and the operator stops writing it
    reconnect     restart the connection, and a stdio server's process
    accept-tools  approve the tools as they are now, unseen (see: tools --accept)
    rotate-token  give a profile or an agent a new token
    """
    from mcp_operator.manage import heal as healing

    request = Heal(HealMode(mode))

    async def ask(kube: "KubeClient", namespace: str) -> bool:
        resource = await named.read(kube, namespace)
        if not wait:
            await healing.request_heal(kube, resource, request)
            say(f"{resource.kind.lower()}/{resource.name} {mode} requested")
            return True
        healed = await healing.heal(kube, resource, request, timeout)
        say(healed.message or f"The operator has handled {mode}.")
        say_state(healed.resource)
        if named.kind == "profile" and request.mode in (HealMode.RECONNECT, HealMode.ACCEPT_TOOLS):
            say(f"To follow its servers, run: kubectl mcp list --profile {named.name}{repeated_flags()}", err=True)
        return healed.took_effect

    if not in_cluster(ask):
        raise SystemExit(1)
