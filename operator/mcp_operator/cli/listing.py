"""`list`: the servers, profiles or agents, with what is wrong with each."""

from typing import TYPE_CHECKING, Any

import click

from mcp_operator.api.reasons import meaning_of
from mcp_operator.cli.arguments import PROFILE, Named, all_namespaces_option
from mcp_operator.cli.options import cluster_options, repeated_flags
from mcp_operator.cli.output import first_line, say, say_objects, say_table, warn
from mcp_operator.cli.session import in_cluster
from mcp_operator.cli.shared import list_shared

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.resources import Managed


@click.command("list")
@click.argument("kind", type=click.Choice(["servers", "profiles", "agents"]), default="servers")
@click.option("-p", "--profile", type=PROFILE, help="Only this profile, or its servers or agents.")
@click.option("-l", "--selector", default="", metavar="LABELS", help="Only those with these labels.")
@click.option("-o", "--output", type=click.Choice(["wide", "name", "json", "yaml"]), help="Print in this format.")
@click.option("--shared", is_flag=True, help="The servers that other namespaces share with this one.")
@click.option("--from", "owners", multiple=True, metavar="NAMESPACE", help="With --shared, where to look. Repeatable.")
@all_namespaces_option
@cluster_options
def list_resources(
    kind: str,
    profile: Named | None,
    selector: str,
    output: str | None,
    all_namespaces: bool,
    shared: bool,
    owners: tuple[str, ...],
) -> None:
    """List servers, profiles or agents, and their state."""
    from mcp_operator.api.agent import McpAgent
    from mcp_operator.api.conditions import ConditionType
    from mcp_operator.api.names import GROUP
    from mcp_operator.api.profile import McpProfile
    from mcp_operator.api.server import McpServer
    from mcp_operator.kube.kinds import AGENTS, PROFILES, SERVERS
    from mcp_operator.manage.resources import list_bodies

    if shared or owners:
        if not shared or kind != "servers" or profile or all_namespaces:
            raise click.UsageError("--shared lists servers for one namespace, without -p or -A. --from goes with it.")
        list_shared(owners, selector, output)
        return

    async def read(kube: "KubeClient", namespace: str) -> tuple[str, list[dict[str, Any]]]:
        scope = "" if all_namespaces else namespace
        return scope, await list_bodies(
            kube, {"servers": SERVERS, "profiles": PROFILES, "agents": AGENTS}[kind], scope, selector
        )

    scope, bodies = in_cluster(read)
    model = McpServer if kind == "servers" else McpAgent if kind == "agents" else McpProfile
    found = [(body, model.read(body)) for body in bodies]
    if profile:
        found = [(body, each) for body, each in found if profile.name in _profiles_of(each)]

    if output in ("json", "yaml"):
        for body, _ in found:
            body["metadata"].pop("managedFields", None)
        say_objects([body for body, _ in found], output)
    elif not found:
        say(f"No {kind} found in {f'namespace {scope}' if scope else 'any namespace'}.", err=True)
    elif output == "name":
        say("\n".join(f"{each.kind.lower()}.{GROUP}/{each.name}" for _, each in found))
    else:
        rows = [_row(each, wide=output == "wide", qualified=all_namespaces) for _, each in found]
        say_table(list(rows[0]), [list(row.values()) for row in rows])
        if kind == "servers" and any(each.status.holds(ConditionType.DRIFTED) for _, each in found):
            command = "kubectl mcp doctor -A" if all_namespaces else "kubectl mcp diff"
            warn(f"A file that agents load was edited, and is no longer written. Run: {command}{repeated_flags()}")


def _profiles_of(resource: "Managed") -> tuple[str, ...]:
    return getattr(resource.spec, "profiles", None) or (getattr(resource.spec, "profile", resource.name),)


def _row(resource: "Managed", *, wide: bool, qualified: bool) -> dict[str, str]:
    from mcp_operator.api.agent import McpAgent
    from mcp_operator.api.server import McpServer
    from mcp_operator.manage.resources import headline, is_ready, wants_login

    reason, message = headline(resource)
    row = {"NAMESPACE": resource.namespace} if qualified else {}
    row |= {"NAME": resource.name, "READY": str(is_ready(resource)), "STATUS": reason}
    if isinstance(resource, McpServer):
        spec, status = resource.spec, resource.status
        row |= {"TOOLS": "-" if status.tool_count is None else str(status.tool_count)}
        row |= {"PROFILES": ",".join(spec.profiles)}
        if wide:
            row |= {"SERVER-NAME": resource.server_name, "TRANSPORT": spec.effective_transport}
            row |= {
                "PROTOCOL": status.protocol_version or "-",
                "ENDPOINT": str(spec.server_ref or status.endpoint or "-"),
            }
    elif isinstance(resource, McpAgent):
        globs = dict.fromkeys(glob for rule in resource.spec.access for glob in rule.servers)
        row |= {"PROFILE": resource.spec.profile, "AUTHENTICATION": resource.spec.authentication}
        row |= {"SERVERS": first_line(",".join(globs), 50) or "-"}
        if wide:
            row |= {"SECRET": resource.status.secret_name or "-", "AUDIENCE": resource.status.audience or "-"}
    else:
        counts, gateway = resource.status.counts, resource.status.gateway
        row |= {"SERVERS": f"{counts.ready}/{counts.servers}" if counts else "-"}
        row |= {"TOOLS": str(counts.tools) if counts else "-", "FORMATS": ",".join(resource.spec.formats)}
        if wide:
            row |= {"GATEWAY": gateway.url if gateway else "-"}
    fine = meaning_of(reason).fine and not meaning_of(reason).caveat and not wants_login(resource)
    return row | {"MESSAGE": "" if fine else " ".join(message.split()) if wide else first_line(message)}
