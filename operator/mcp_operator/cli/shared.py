"""`list --shared`: the servers that other namespaces offer to this one."""

from typing import TYPE_CHECKING

from mcp_operator.cli.output import first_line, say, say_objects, say_table, warn
from mcp_operator.cli.session import in_cluster

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.shares import SharedServers


def list_shared(owners: tuple[str, ...], selector: str, output: str | None) -> None:
    from mcp_operator.api.server import McpServer
    from mcp_operator.api.sharing import rules_for
    from mcp_operator.manage.resources import headline
    from mcp_operator.manage.shares import describe_rule, find_shared

    async def read(kube: "KubeClient", namespace: str) -> tuple[str, "SharedServers"]:
        return namespace, await find_shared(kube, namespace, owners, selector)

    namespace, shared = in_cluster(read)
    servers = {f"{each.namespace}/{each.name}": each for each in map(McpServer.read, shared.bodies)}
    if output in ("json", "yaml"):
        for body in shared.bodies:
            body["metadata"].pop("managedFields", None)
        say_objects(shared.bodies, output)
    elif not servers:
        if shared.searched != []:
            say(f"No server found that is shared with namespace {namespace}.", err=True)
    elif output == "name":
        say("\n".join(servers))
    else:
        rows = []
        for ref, server in servers.items():
            grants = " ".join("; ".join(map(describe_rule, rules_for(namespace, server.spec.share).values())).split())
            used_as = ",".join(shared.used_as.get(ref, "-"))
            rows.append([ref, headline(server)[0], used_as, grants if output else first_line(grants)])
        say_table(["FROM", "STATUS", "USED-AS", "GRANTS"], rows)
    if shared.searched is not None and not owners:
        where = f"only {', '.join(shared.searched)}" if shared.searched else "none"
        advice = "Name one that you may read with --from, or ask the owner for the server's name."
        warn(f"You may not list McpServers in every namespace, so this searched {where}. {advice}")
