"""Shell completion, both for `mcp-operator` and, through `kubectl_complete-mcp`, for `kubectl mcp`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, ShellComplete, get_completion_class

from mcp_operator.cli.options import target
from mcp_operator.cli.session import Failure, Work, in_cluster

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient

TIMEOUT_SECONDS = 5
# kubectl's directives: let the shell offer file names, or don't.
FILES, NO_FILES = ":0", ":4"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    Load it with: source <(mcp-operator completion bash). `kubectl mcp` needs only kubectl's own completion.
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "mcp-operator", "_MCP_OPERATOR_COMPLETE").source())


def complete_for_kubectl() -> None:
    """kubectl passes the words so far, the last one unfinished, and reads a candidate a line, then a directive."""
    from mcp_operator.cli.main import main

    *words, incomplete = sys.argv[1:] or [""]
    items = ShellComplete(main, {}, "kubectl mcp", "").get_completions(words, incomplete)
    for item in items:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(NO_FILES if all(item.type == "plain" for item in items) else FILES)


def complete_names(ctx: click.Context, kinds: Sequence[str], incomplete: str) -> list[CompletionItem]:
    async def names(kube: "KubeClient", namespace: str) -> list[str]:
        from mcp_operator.kube.client import ApiError
        from mcp_operator.kube.kinds import AGENTS, PROFILES, SERVERS

        found, by_word = [], {"server": SERVERS, "profile": PROFILES, "agent": AGENTS}
        for kind in kinds:
            with suppress(ApiError):  # one kind may be forbidden, or not installed
                bodies = await kube.list_all(by_word[kind], namespace, metadata_only=True)
                found += [f"{kind}/" * (kind != kinds[0]) + body["metadata"]["name"] for body in bodies]
        return found

    return _candidates(ctx, names, incomplete)


def complete_tools(ctx: click.Context, _: click.Parameter, incomplete: str) -> list[CompletionItem]:
    async def tools(kube: "KubeClient", namespace: str) -> list[str]:
        server = await ctx.params["server"].read(kube, namespace)
        # A server chooses these names, and a shell may expand what it is offered.
        return [name for name in server.status.tools if all(each.isalnum() or each in "_-." for each in name)]

    return _candidates(ctx, tools, incomplete) if ctx.params.get("server") else []


def _candidates(ctx: click.Context, read: Work[list[str]], incomplete: str) -> list[CompletionItem]:
    """A cluster that can't be reached offers nothing: an error would land in the middle of the user's line."""
    import asyncio

    try:
        found = in_cluster(lambda *where: asyncio.wait_for(read(*where), TIMEOUT_SECONDS), chosen=target(ctx))
    except (Failure, TimeoutError):
        return []
    return [CompletionItem(each) for each in found if each.startswith(incomplete)]
