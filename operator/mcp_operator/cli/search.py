"""`search`: the tools that fit a task, as `find_tools` ranks them."""

from typing import TYPE_CHECKING

import click

from mcp_operator.api.names import DEFAULT_PROFILE
from mcp_operator.cli.arguments import PROFILE, Named
from mcp_operator.cli.options import cluster_options
from mcp_operator.cli.output import first_line, output_option, say_data, say_table, warn
from mcp_operator.cli.session import Failure, in_cluster
from mcp_operator.search.query import DEFAULT_LIMIT

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.search import FoundTool, SearchResult


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="QUERY")
@click.option("-p", "--profile", type=PROFILE, default=DEFAULT_PROFILE, help="The profile whose servers to search.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=DEFAULT_LIMIT, show_default=True, help="How many.")
@output_option
@cluster_options
def search(words: tuple[str, ...], profile: Named, limit: int, output: str | None) -> None:
    """Find tools by what they do, best first.

    Exits 1 if nothing matches.

    \b
      kubectl mcp search convert between time zones
    """
    from mcp_operator.api.conditions import name_some
    from mcp_operator.manage.resources import read_profile
    from mcp_operator.manage.search import search_tools
    from mcp_operator.search.worker import SearchWorker

    async def in_profile(kube: "KubeClient", namespace: str) -> "SearchResult":
        await read_profile(kube, namespace, profile.name)  # a misspelled one is not an empty one
        return await search_tools(kube, namespace, profile.name, " ".join(words), limit, SearchWorker())

    result = in_cluster(in_profile)
    if result.unsearched:
        warn(f"Not searched, as their tools aren't known: {name_some(tuple(result.unsearched))}.")
    if output:
        say_data({"tools": [_data(tool) for tool in result.tools]}, output)
    elif result.tools:
        say_table(("SERVER", "TOOL", "DESCRIPTION"), map(_row, result.tools))
    if not result.tools:
        raise Failure(f"No tool of profile {profile.name} matches. Try other words.")


def _data(tool: "FoundTool") -> dict[str, object]:
    return {"server": tool.server, "serverName": tool.server_name, "definition": tool.definition}


def _row(tool: "FoundTool") -> tuple[str, ...]:
    return tool.server, tool.definition["name"], first_line(tool.summary)
