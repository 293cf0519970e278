"""`mcp-operator import`: other tools' config files as manifests. It needs no cluster."""

import re
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

import click

from mcp_operator.cli.arguments import PROFILE, Named
from mcp_operator.cli.options import namespace_option, target
from mcp_operator.cli.output import warn
from mcp_operator.cli.session import Failure

_LARGEST_CA_FILE = 1_000_000  # a ConfigMap holds 1 MiB


@click.command("import", short_help="Turn other tools' config files into manifests.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.File("rb"))
@click.option("-p", "--profile", "profiles", multiple=True, type=PROFILE, help="A profile for the servers. Repeatable.")
@click.option(
    "--run-in",
    type=click.Choice(["Cluster", "Agent"], case_sensitive=False),
    default="Cluster",
    help="With Agent, agents go on opening the servers themselves.",
)
@namespace_option
def import_files(files: tuple[BinaryIO, ...], profiles: tuple[Named, ...], run_in: Literal["Cluster", "Agent"]) -> None:
    """Print McpServers for the MCP servers in each FILE (- is standard input).

    It reads the files of DSH and its manager plugins, Claude Desktop, Claude Code, Cursor, VS Code, Codex, Gemini CLI,
    OpenCode, Cline, Roo Code, Zed, Goose and Continue, and the MCP registry's server.json. Literal credentials move
    into Secrets, which are printed too: keep those out of Git.

    \b
      mcp-operator import .mcp.json | kubectl apply -f -
    """
    from mcp_operator.api.conditions import ReasonedError
    from mcp_operator.api.names import DEFAULT_PROFILE
    from mcp_operator.importing.documents import MAX_BYTES
    from mcp_operator.importing.sources import Options, Source, import_sources

    sources = []
    for file in files:
        name = click.format_filename(getattr(file, "name", "<stdin>"))
        sources.append(Source(file.read(MAX_BYTES + 1), name, partial(_read_beside, Path(name))))
    joined = tuple(dict.fromkeys(profile.name for profile in profiles)) or (DEFAULT_PROFILE,)
    try:
        imported = import_sources(sources, Options(target().namespace or "", joined, run_in))
    except ReasonedError as error:
        raise Failure(error.message) from None
    for warning in imported.warnings:
        warn(str(warning))
    click.echo(imported.yaml().encode(), nl=False)


def _read_beside(source: Path, path: str) -> bytes:
    with (source.parent / re.sub(r"^~(?=/)", lambda _: str(Path.home()), path)).open("rb") as file:
        return file.read(_LARGEST_CA_FILE)
