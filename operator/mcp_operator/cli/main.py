"""The entry point. A command's module is imported only when it runs, so that `--help` is quick."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from mcp_operator.cli.options import cluster_options, normalize_args

# Command name -> "module:attribute" in this package. Those modules import their heavy parts inside the command.
SECTIONS = {
    "Servers and agents": {
        "list": "listing:list_resources",
        "add": "add:add",
        "remove": "servers:remove",
        "enable": "servers:enable",
        "disable": "servers:disable",
        "login": "login:login",
        "logout": "login:logout",
        "tools": "tools:tools",
        "search": "search:search",
        "call": "call:call",
        "can-i": "can_i:can_i",
        "usage": "usage:usage",
        "ui": "ui:ui",
    },
    "Troubleshooting": {
        "doctor": "doctor:doctor",
        "logs": "logs:logs",
        "diff": "drift:diff",
        "heal": "drift:heal",
    },
    "Without a cluster": {
        "import": "importing:import_files",
        "render": "render:render",
        "completion": "completion:completion",
    },
    "Running": {
        "demo": "demo:demo",
        "run": "run:run",
        "gateway": "relay:gateway",
        "bridge": "relay:bridge",
    },
}
COMMANDS = {name: place for section in SECTIONS.values() for name, place in section.items()}
ALIASES = {"ls": "list", "get": "list", "rm": "remove", "delete": "remove"}


class LazyGroup(click.Group):
    """A command group that imports each command when it is first needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        place = COMMANDS.get(ALIASES.get(cmd_name, cmd_name))
        if place is None:
            return None
        module, attribute = place.split(":")
        command: click.Command = getattr(import_module(f"{__package__}.{module}"), attribute)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.exceptions.NoSuchCommand:  # click suggests only among the commands that it has loaded
            raise click.exceptions.NoSuchCommand(args[0], possibilities=COMMANDS, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            commands = {name: command for name in section if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), each.get_short_help_str(80)) for name, each in commands.items()]
                )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [*args[1:], "--help"] if args[:1] == ["help"] else normalize_args(args))

    def make_context(self, info_name: str | None, *args: Any, **settings: Any) -> click.Context:
        as_plugin = Path(sys.argv[0]).stem == "kubectl-mcp"
        return super().make_context("kubectl mcp" if as_plugin else info_name, *args, **settings)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="mcp-operator", prog_name="mcp-operator")
@cluster_options
def main() -> None:
    """Run and manage MCP servers on Kubernetes."""
