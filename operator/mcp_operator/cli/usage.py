"""`usage`: what agents have called, and the least access that would cover it."""

from typing import TYPE_CHECKING

import click

from mcp_operator.cli.arguments import AGENT, PROFILE, Named
from mcp_operator.cli.options import cluster_options
from mcp_operator.cli.output import output_option, say, say_data, say_table, warn
from mcp_operator.cli.session import Failure, in_cluster

if TYPE_CHECKING:
    from mcp_operator.contract.usage import CallCount
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.least_access import Suggestion
    from mcp_operator.manage.usage import Usage

GROUPS = ("agent", "server", "tool")
_UNNAMED = {"agent": "(shared token)", "server": "(none)"}


@click.command()
@click.option("--by", type=click.Choice(GROUPS), multiple=True, help="Add up by this. Repeatable.  [default: all]")
@click.option("--as", "as_agent", type=AGENT, metavar="AGENT", help="Only the calls of this McpAgent.")
@click.option("--suggest", is_flag=True, help="Print the least access that covers those calls, or the shared token's.")
@click.option("-p", "--profile", type=PROFILE, help="The profile whose gateway to ask.  [default: default]")
@output_option
@cluster_options
def usage(
    by: tuple[str, ...], as_agent: Named | None, suggest: bool, profile: Named | None, output: str | None
) -> None:
    """Show what agents have called, since their gateway started.

    \b
      kubectl mcp usage --by agent
      kubectl mcp usage --as triage --suggest
    """
    from mcp_operator.api.names import DEFAULT_PROFILE
    from mcp_operator.manage.least_access import suggest_access
    from mcp_operator.manage.resources import read_agent, read_profile
    from mcp_operator.manage.usage import read_usage

    if profile and as_agent:
        raise click.UsageError("--profile doesn't go with --as: an McpAgent has a profile of its own.")
    if by and suggest:
        raise click.UsageError("--by doesn't go with --suggest.")

    async def show(kube: "KubeClient", namespace: str) -> None:
        agent = await read_agent(kube, namespace, as_agent.name) if as_agent else None
        name = agent.spec.profile if agent else profile.name if profile else DEFAULT_PROFILE
        found = await read_usage(kube, await read_profile(kube, namespace, name))
        for problem in found.missing:
            warn(problem)
        own = [each for each in found.counts if each.agent == (agent.name if agent else "")]
        if suggest:
            who = f"McpAgent {agent.name}" if agent else "the shared token"
            _say_suggestion(found, await suggest_access(kube, agent, own), who, output)
        else:
            _say_totals(found, own if agent else found.counts, tuple(dict.fromkeys(by)) or GROUPS, output)

    in_cluster(show)


def _say_totals(found: "Usage", counts: list["CallCount"], by: tuple[str, ...], output: str | None) -> None:
    from mcp_operator.manage.usage import ago, timestamp, totals

    rows = totals(counts, by)
    if output:
        items: list[dict[str, object]] = [
            {
                **row.group,
                "calls": row.calls,
                "outcomes": dict(row.outcomes),
                "meanMs": row.mean_ms,
                "last": timestamp(row.last),
            }
            for row in rows
        ]
        say_data({"since": timestamp(found.since), "missing": list(found.missing), "items": items}, output)
        return
    if rows:
        cells = [
            [value or _UNNAMED[key] for key, value in row.group.items()]
            + [str(row.calls), str(row.errors), str(row.refused)]
            + ["-" if row.mean_ms is None else f"{row.mean_ms}ms", ago(row.last)]
            for row in rows
        ]
        say_table([*map(str.upper, by), "CALLS", "ERRORS", "REFUSED", "MEAN", "LAST"], cells)
    say(found.period if rows else f"No calls. {found.period}", err=True)


def _say_suggestion(found: "Usage", suggestion: "Suggestion", who: str, output: str | None) -> None:
    if found.missing:
        raise Failure("Nothing is suggested, because the calls to some replicas are not known. Try again.")
    about = [found.period, *suggestion.notes]
    if not suggestion.access:
        raise Failure(" ".join([f"No call of {who} is known that a rule would cover.", *about]))
    for line in (f"The least access that covers the calls of {who}.", *about):
        say(f"# {line}", err=output == "json")
    say_data({"access": suggestion.access}, output or "yaml")
