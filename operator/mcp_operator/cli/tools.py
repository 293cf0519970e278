"""`tools`: what a server offers, what changed since it was approved, and approving that."""

import json
import re
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from mcp_operator.cli.arguments import AGENT, SERVER, Named, timeout_option
from mcp_operator.cli.options import cluster_options, repeated_flags
from mcp_operator.cli.outcome import say_state
from mcp_operator.cli.output import first_line, output_option, say, say_data, say_diff, say_table, warn
from mcp_operator.cli.session import Failure, in_cluster
from mcp_operator.manage.text import visible

if TYPE_CHECKING:
    from mcp_operator.manage.review import Review, Tool

ASK = "ask"
_COLUMNS = ("NAME", "STATE", "ARGUMENTS", "DESCRIPTION")


def _digest(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value not in (None, ASK) and not re.fullmatch(r"sha256:[0-9a-f]{64}", value or ""):
        raise click.BadParameter("give the whole digest that --diff printed, starting with sha256:")
    return value


@click.command()
@click.argument("server", type=SERVER, metavar="NAME")
@click.option("--diff", is_flag=True, help="Show the approved tools against the current ones. Exits 1 if they differ.")
@click.option("--pin", is_flag=True, help="Print the tools.approved block that approves the current ones in Git.")
@click.option(
    "--accept",
    is_flag=False,
    flag_value=ASK,
    callback=_digest,
    metavar="[DIGEST]",
    help="Approve the list that --diff showed with this digest. Without one, show the changes and ask.",
)
@click.option("--as", "as_agent", type=AGENT, metavar="AGENT", help="Show what the gateway lists to this McpAgent.")
@output_option
@timeout_option
@cluster_options
def tools(
    server: Named, diff: bool, pin: bool, accept: str | None, as_agent: Named | None, output: str | None, timeout: float
) -> None:
    """List a server's tools, or review changes to them."""
    from mcp_operator.api.conditions import ConditionType, Reason
    from mcp_operator.manage.resources import previous_version_note
    from mcp_operator.manage.review import review_tools

    if (pin and (diff or accept)) or (accept and output):
        raise click.UsageError("--pin goes with neither --diff nor --accept, and --accept doesn't go with --output.")
    if as_agent:
        if diff or pin or accept:
            raise click.UsageError("--as goes with none of --diff, --pin and --accept.")
        _list_as(as_agent, server, output)
        return
    failed = 2 if diff and not accept else 1
    review = in_cluster(lambda kube, namespace: review_tools(kube, namespace, server.name), exit_code=failed)
    serving = review.server.status.condition(ConditionType.SERVING)
    connected = review.server.status.holds(ConditionType.CONNECTED)
    if note := previous_version_note(review.server):
        whose = "those of the new version, which agents don't get yet" if connected else "the last that were listed"
        warn(f"{note} These tools are {whose}.")
    elif serving and serving.reason == Reason.IDLE:
        say(f"{server.name} is idle. These are the tools that agents are offered meanwhile.", err=True)
    elif not connected:
        warn(f"{server.name} is not connected. These are the tools that it last listed.")
    if accept:
        _accept(review, accept, timeout)
    elif diff:
        _diff(review, output)
    elif pin:
        _pin(review, output)
    elif output:
        say_data({"digest": review.digest, "tools": [asdict(tool) for tool in review.tools]}, output)
    else:
        say_table(_COLUMNS, map(_row, review.tools))


def _list_as(agent: Named, server: Named, output: str | None) -> None:
    from mcp_operator.manage.agents import tools_listed_to

    listed = in_cluster(lambda kube, namespace: tools_listed_to(kube, namespace, agent.name, server.name))
    if output:
        say_data({"tools": [tool.definition for tool in listed]}, output)
    elif listed:
        say_table(_COLUMNS, map(_row, listed))
    else:
        say(f"{agent.name} gets no tools of {server.name}.", err=True)


def _row(tool: "Tool") -> tuple[str, ...]:
    arguments = " ".join(name if name in tool.required else f"[{name}]" for name in tool.parameters)
    return (
        tool.name,
        tool.state,
        first_line(arguments, 50) or "-",
        first_line(str(tool.definition.get("description", ""))),
    )


def _pin(review: "Review", output: str | None) -> None:
    if not review.pins():
        raise Failure(f"{review.server.name} has no tool to pin, and an empty tools.approved counts as unset.")
    if review.changes:
        warn(f"This approves changes too. To see them, run: {_command(review, '--diff')}")
    say_data({"tools": {"approved": review.pins()}}, output or "yaml")


def _diff(review: "Review", output: str | None) -> None:
    if output:
        say_data({"digest": review.digest, "changes": [asdict(change) for change in review.changes]}, output)
    else:
        _say_changes(review)
        if review.changes:
            flag = "--pin" if review.server.spec.tools.approved else f"--accept {review.digest}"
            say(f"To approve these changes, run: {_command(review, flag)}")
    if review.changes:
        raise SystemExit(1)


def _say_changes(review: "Review") -> None:
    if not review.changes:
        follows = review.server.spec.tools.policy == "Accept"
        why = " With tools.onChange: Accept, every change is approved as it comes." if follows else ""
        say(f"The tools of {review.server.name} are the approved ones.{why}")
    for change in review.changes:
        say(f"{change.change}: {visible(json.dumps(change.name, ensure_ascii=False)[1:-1])}", bold=True)
        if change.note:
            say(change.note, "yellow")
        say_diff([*change.lines, ""])


def _accept(review: "Review", digest: str, timeout: float) -> None:
    from mcp_operator.manage.review import accept_tools

    if digest == ASK:
        _say_changes(review)
        if not review.changes:
            return
        if not review.server.spec.tools.approved and not _confirm(review):
            raise Failure("Nothing was approved.")
        digest = review.digest
    healed = in_cluster(lambda kube, namespace: accept_tools(kube, namespace, review.server.name, digest, timeout))
    say(f"mcpserver/{review.server.name} tools approved: {digest}")
    say_state(healed.resource)
    if not healed.took_effect:
        raise Failure(f"The tools differ again. To see how, run: {_command(review, '--diff')}")


def _confirm(review: "Review") -> bool:
    """A script has seen nothing, so it must name the list that a person has."""
    if not sys.stdin.isatty():
        raise Failure(f"There is no terminal to ask on. Run: {_command(review, f'--accept {review.digest}')}")
    return click.confirm("Approve these changes?")


def _command(review: "Review", flags: str) -> str:
    return f"kubectl mcp tools {review.server.name} {flags}{repeated_flags()}"
