"""`render`: manifests to an agent's file, with no cluster."""

from pathlib import Path
from typing import Any

import click

from mcp_operator.cli.manifests import SOURCE, read_manifests
from mcp_operator.cli.options import namespace_option
from mcp_operator.cli.output import say, warn
from mcp_operator.cli.session import Failure

# Spelled out, as importing the models would slow --help down. A test checks that they agree.
FORMATS = ("dsh", "claude", "cursor", "vscode", "codex", "gemini", "opencode")

Files = dict[tuple[str, str], dict[str, str]]


@click.command()
@click.argument("paths", nargs=-1, type=SOURCE, metavar="FILE|DIR|-...")
@click.option("-f", "--filename", "more_paths", multiple=True, type=SOURCE, help="The same, as kubectl takes them.")
@click.option(
    "-p", "--profile", metavar="NAME", help="The profile to print. The default is the only one, or `default`."
)
@click.option("--format", "file_format", type=click.Choice(FORMATS), help="The default is the profile's first.")
@click.option("--output-dir", type=click.Path(file_okay=False, path_type=Path), help="Write every file under this.")
@click.option("--check", is_flag=True, help="Only check, and print no file.")
@click.option("--gateway-url", default="", metavar="URL", help="In place of the address of the gateway's Service.")
@namespace_option
def render(
    paths: tuple[Path, ...],
    more_paths: tuple[Path, ...],
    profile: str | None,
    file_format: Any,
    output_dir: Path | None,
    check: bool,
    gateway_url: str,
) -> None:
    """Render manifests to an agent's file, offline.

    Exits 1, and gives no file, if a resource is invalid or a server would not get its row. Folders are read with all
    that is under them, and other kinds of object are passed over.
    """
    from mcp_operator.manage.offline import render_manifests

    if not paths + more_paths:
        raise click.UsageError("Give a file or a folder of manifests, or - for stdin.")
    try:
        manifests = read_manifests(paths + more_paths)
        rendering = render_manifests(manifests, [file_format] if file_format else [], gateway_url.rstrip("/"))
        for warning in rendering.warnings:
            warn(warning)
        if rendering.faults:
            raise Failure("\nError: ".join(rendering.faults))
        files = {} if check and manifests.agents and not profile else _of_profile(rendering.files, profile)
        if check:
            agents = f" Agents: {len(manifests.agents)}." if manifests.agents else ""
            say(f"Valid. Servers: {len(manifests.servers)}. Profiles: {len(rendering.files)}.{agents}")
        elif output_dir:
            _write(files, output_dir)
        else:
            click.echo(_only(files), nl=False)
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}.") from error


def _of_profile(files: Files, profile: str | None) -> Files:
    if not files:
        raise Failure("There is no McpServer or McpProfile in these manifests.")
    chosen = {key: texts for key, texts in files.items() if profile in (None, key[1])}
    if not chosen:
        raise Failure(f"These manifests have no profile {profile}. They have: {_names(files)}.")
    return chosen


def _only(files: Files) -> str:
    chosen = {key: texts for key, texts in files.items() if len(files) == 1 or key[1] == "default"}
    if len(chosen) != 1:
        raise Failure(f"There are several profiles: {_names(files)}. Use --profile, --output-dir or --check.")
    (texts,) = chosen.values()
    return next(iter(texts.values()))


def _write(files: Files, folder: Path) -> None:
    qualified = len({namespace for namespace, _ in files}) > 1
    for (namespace, profile), texts in files.items():
        parent = folder.joinpath(namespace if qualified else "", profile)
        parent.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (parent / name).write_bytes(text.encode())
            say(str(parent / name))


def _names(files: Files) -> str:
    return ", ".join(f"{profile} (namespace {namespace})" for namespace, profile in files)
