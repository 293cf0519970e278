"""The init container of a server with an image and no command. It leaves the entrypoint in a file for the bridge."""

import platform
from pathlib import Path

import click

from mcp_operator.registry.client import RegistryError, read_entrypoint
from mcp_operator.registry.pull_secrets import read_pull_secrets


@click.command()
@click.option("--pull-secrets", type=Path, required=True, help="A folder with each pull Secret mounted in a subfolder.")
@click.option("--output", type=Path, required=True)
@click.argument("image")
def main(pull_secrets: Path, output: Path, image: str) -> None:
    try:
        output.write_bytes(read_entrypoint(image, read_pull_secrets(pull_secrets), platform.machine()).pack())
    except RegistryError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
