"""`call`: one tool call, on the path that agents use."""

from typing import IO, TYPE_CHECKING, Any

import click

from mcp_operator.cli.arguments import AGENT, PROFILE, SERVER, Named
from mcp_operator.cli.completion import complete_tools
from mcp_operator.cli.options import cluster_options, repeated_flags
from mcp_operator.cli.output import output_option, say, say_data
from mcp_operator.cli.session import Failure, in_cluster
from mcp_operator.cli.tool_arguments import json_object, tool_arguments
from mcp_operator.manage.tool_values import content_text

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.review import Review, Tool


@click.command()
@click.argument("server", type=SERVER, metavar="NAME")
@click.argument("tool", shell_complete=complete_tools)
@click.argument("words", nargs=-1, metavar="[KEY=VALUE | JSON]...")
@click.option("-f", "--filename", type=click.File("rb"), help="Read the arguments from a JSON file, or - for stdin.")
@click.option("-p", "--profile", type=PROFILE, help="The profile whose gateway to use, if not the server's first.")
@click.option("--as", "as_agent", type=AGENT, metavar="AGENT", help="Call with this McpAgent's token and access.")
@output_option
@cluster_options
def call(
    server: Named,
    tool: str,
    words: tuple[str, ...],
    filename: IO[bytes] | None,
    profile: Named | None,
    as_agent: Named | None,
    output: str | None,
) -> None:
    """Call a tool through the gateway, as an agent does.

    A VALUE is text where the tool's schema takes text, and else JSON. Exits 1 if the tool reports an error.

    \b
      kubectl mcp call time get_current_time timezone=Europe/Oslo
      kubectl mcp call time get_current_time '{"timezone": "Europe/Oslo"}'
    """
    from mcp_operator.manage.calling import call_tool, callable_profile
    from mcp_operator.manage.resources import read_agent, read_server
    from mcp_operator.manage.review import review_tools

    if profile and as_agent:
        raise click.UsageError("--profile doesn't go with --as: an McpAgent has a profile of its own.")
    given = json_object(filename.read()) if filename else {}

    async def through_gateway(kube: "KubeClient", namespace: str) -> dict[str, Any]:
        found = await read_server(kube, namespace, server.name)
        agent = await read_agent(kube, namespace, as_agent.name) if as_agent else None
        via = callable_profile(found, agent.spec.profile if agent else profile.name if profile else "")
        arguments = given | tool_arguments(
            words, _find(await review_tools(kube, namespace, server.name), tool).parameters
        )
        result = await call_tool(kube, found, via, tool, arguments, agent)
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    result = in_cluster(through_gateway)
    if output:
        say_data(result, output)
    elif not result["content"] and "structuredContent" in result:
        say_data(result["structuredContent"], "json")
    else:
        for part in result["content"]:
            say(content_text(part).removesuffix("\n"), err=bool(result.get("isError")))
    if result.get("isError"):
        raise SystemExit(1)


def _find(review: "Review", name: str) -> "Tool":
    tool = review.find(name)
    command = f"kubectl mcp tools {review.server.name}{repeated_flags()}"
    if tool is None:
        raise Failure(f"{review.server.name} has no tool {name}. To see those that it has, run: {command}")
    if tool.state == "denied":
        raise Failure(f"{name} is kept from agents by the server's tools.allow or tools.deny.")
    if tool.state == "withheld":
        raise Failure(f"{name} is withheld until it is approved. To review it, run: {command} --diff")
    return tool
