"""Terminal output for the managing commands. Control characters in untrusted text are escaped here."""

import json
import os
import unicodedata
from collections.abc import Iterable, Sequence

import click

from mcp_operator.manage.text import harmless, visible

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

output_option = click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data in this format.")


def say(text: str, colour: str | None = None, *, bold: bool = False, err: bool = False) -> None:
    click.echo(_paint(harmless(text), colour, bold), err=err)


def warn(text: str) -> None:
    say(f"Warning: {text}", "yellow", err=True)


def say_labelled(label: str, colour: str, text: str, *, err: bool = False) -> None:
    """Further lines are indented, so that they can't pass for entries of their own."""
    click.echo(f"{_paint(label, colour)} {harmless(text)}".rstrip().replace("\n", "\n" + " " * 8), err=err)


def say_diff(lines: Iterable[str]) -> None:
    for line in lines:
        say(line, _DIFF_COLOURS.get(line[:1]))


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a table as kubectl does: one line per row, whatever the terminal's width."""
    cells = [[visible(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) + 3 for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo(
            "".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def say_data(data: object, output: str) -> None:
    """Prints JSON or YAML. The text stays exact, because both formats escape control characters."""
    if output == "json":
        click.echo("\n".join(map(visible, json.dumps(data, indent=2, ensure_ascii=False).split("\n"))))
    else:
        import yaml

        from mcp_operator.manage.kubectl_yaml import Dumper

        click.echo(yaml.dump(data, Dumper=Dumper, sort_keys=False, width=120), nl=False)


def say_objects(items: Sequence[object], output: str) -> None:
    say_data({"apiVersion": "v1", "kind": "List", "items": list(items)}, output)


def first_line(text: str, most: int = 100) -> str:
    line = " ".join(text.strip().partition("\n")[0].split())
    return line if len(line) <= most else line[: most - 1] + "…"


def _paint(text: str, colour: str | None, bold: bool = False) -> str:
    """click drops the colour again in a pipe."""
    plain = os.environ.get("NO_COLOR") or not (colour or bold)
    return text if plain else click.style(text, fg=colour, bold=bold or None)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else not unicodedata.combining(each) for each in text)
