"""The entry point. A command's module is imported only when it runs, so that `--help` is quick."""

from importlib import import_module

import click

# Command name -> "module:attribute" in this package. Those modules import their heavy parts inside the command.
COMMANDS = {
    "import": "importing:import_files",
    "ui": "ui:ui",
    "run": "run:run",
    "demo": "demo:demo",
    "bridge": "relay:bridge",
    "gateway": "relay:gateway",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, attribute = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"{__package__}.{module}"), attribute)
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mcp-operator")
def main() -> None:
    """Run and manage MCP servers on Kubernetes."""
