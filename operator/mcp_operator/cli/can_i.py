"""`can-i`: whether an McpAgent may make a call, and which rule decides."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcp_operator.cli.arguments import AGENT, SERVER, Named
from mcp_operator.cli.manifests import SOURCE, read_manifests
from mcp_operator.cli.options import cluster_options, target
from mcp_operator.cli.output import output_option, say, say_data, warn
from mcp_operator.cli.session import Failure, in_cluster
from mcp_operator.cli.tool_arguments import json_object, tool_arguments
from mcp_operator.manage.errors import ManageError

if TYPE_CHECKING:
    from mcp_operator.api.agent import McpAgent
    from mcp_operator.api.server import McpServer
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.review import Review

Subjects = tuple["McpAgent", "McpServer", "Review | None"]

ERROR = 2
_EXIT_CODES = {"yes": 0, "no": 1, "unknown": 3}


@click.command("can-i")
@click.option("--as", "as_agent", type=AGENT, required=True, metavar="AGENT", help="The McpAgent to ask about.")
@click.argument("server", shell_complete=SERVER.shell_complete)
@click.argument("tool")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE | JSON]...")
@click.option("-f", "--filename", "paths", multiple=True, type=SOURCE, help="Read these manifests, and use no cluster.")
@click.option("--claims", metavar="JSON", help="The claims of the agent's JWT, for a rule that reads them.")
@output_option
@cluster_options
def can_i(
    as_agent: Named,
    server: str,
    tool: str,
    words: tuple[str, ...],
    paths: tuple[Path, ...],
    claims: str | None,
    output: str | None,
) -> None:
    """Tell whether an agent may call a tool, and why.

    Nothing is called. Exits 0 for yes, 1 for no, 2 for an error, and 3 if the answer depends on something unknown.

    \b
      kubectl mcp can-i --as triage github create_issue owner=acme
      kubectl mcp can-i --as triage github delete_repo -f manifests/
    """
    from mcp_operator.manage.agents import can_call

    if paths:
        agent, found, review = _from_manifests(paths, as_agent.name, server)
    else:
        agent, found, review = in_cluster(
            lambda kube, namespace: _from_cluster(kube, namespace, as_agent.name, server), exit_code=ERROR
        )
    listed = review.find(tool) if review else None
    if review and not listed:
        warn(f"{found.name} lists no tool {tool}.")
    arguments = tool_arguments(words, listed.parameters if listed else {})
    answer = can_call(agent, found, review, tool, arguments, json_object(claims, "claims") if claims else None)
    if answer.allowed == "yes" and found.spec.server_ref:
        warn(f"The share of {found.spec.server_ref} may still refuse the call. Its rules aren't judged here.")
    if output:
        say_data(asdict(answer), output)
    else:
        say(f"{answer.allowed} - {answer.reason}")
    raise SystemExit(_EXIT_CODES[answer.allowed])


async def _from_cluster(kube: "KubeClient", namespace: str, agent_name: str, server_name: str) -> Subjects:
    from mcp_operator.manage.agents import find_server
    from mcp_operator.manage.resources import headline, is_ready, read_agent, read_servers
    from mcp_operator.manage.review import review_tools

    agent, review = await read_agent(kube, namespace, agent_name), None
    server = find_server(await read_servers(kube, namespace), agent, server_name)
    if not is_ready(agent):
        warn(f"This answer follows the spec, which the gateway may not have. {': '.join(headline(agent))}")
    with suppress(ManageError):  # it has not listed its tools
        review = await review_tools(kube, namespace, server.name)
    return agent, server, review


def _from_manifests(paths: tuple[Path, ...], agent_name: str, server_name: str) -> Subjects:
    from mcp_operator.manage.agents import find_server

    try:
        manifests = read_manifests(paths)
        if manifests.faults:
            raise ManageError("\nError: ".join(manifests.faults))
        agents = [
            each
            for each in manifests.agents
            if each.name == agent_name and target().namespace in (None, each.namespace)
        ]
        if not agents:
            raise ManageError(f"There is no McpAgent {agent_name} in these manifests.")
        if len(agents) > 1:
            raise ManageError(f"Several namespaces have an McpAgent {agent_name}. Choose one with --namespace.")
        return agents[0], find_server(manifests.servers, agents[0], server_name), None
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}.", ERROR) from error
    except ManageError as error:
        raise Failure(str(error), ERROR) from error
