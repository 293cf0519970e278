"""`doctor`: what is wrong, in the order in which to fix it."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from mcp_operator.cli.arguments import all_namespaces_option
from mcp_operator.cli.options import cluster_options, repeated_flags
from mcp_operator.cli.output import output_option, say_data, say_labelled
from mcp_operator.cli.session import in_cluster

if TYPE_CHECKING:
    from mcp_operator.kube.client import KubeClient

_LABELS = {
    "ok": ("ok  ", "green"),
    "unknown": ("?   ", "yellow"),
    "warning": ("warn", "yellow"),
    "error": ("FAIL", "red"),
}


@click.command()
@output_option
@all_namespaces_option
@cluster_options
def doctor(output: str | None, all_namespaces: bool) -> None:
    """Check the install, your rights and each server.

    Each failure comes with its fix. Exits 1 if there is one.
    """
    from mcp_operator.manage.doctor import Finding, run_checks

    async def check(kube: "KubeClient", namespace: str) -> list[Finding]:
        findings = []
        async for finding in run_checks(kube, "" if all_namespaces else namespace):
            findings.append(finding)
            if not output:
                command = finding.command and finding.command + repeated_flags(namespace=False)
                lines = [
                    f"{finding.subject}: {finding.message}",
                    finding.detail,
                    "" if command in finding.message else f"Run: {command}",
                ]
                say_labelled(*_LABELS[finding.level], "\n".join(filter(None, lines)))
        return findings

    findings = in_cluster(check)
    if output:
        say_data([asdict(finding) for finding in findings], output)
    if any(finding.level == "error" for finding in findings):
        raise SystemExit(1)
