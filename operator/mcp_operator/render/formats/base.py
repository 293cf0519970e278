"""What a format provides, and what the JSON formats share."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from mcp_operator.plan.rows import DEFAULT_TOOL_CALL_TIMEOUT_MS, Pairs, Row, Text


class CannotHoldError(Exception):
    """The format can't express the row. The message names the field and never quotes its value."""

    def __init__(self, why: str) -> None:
        super().__init__(f"{why}. Change that, or use runIn: Cluster.")


class FileFormat(Protocol):
    """One client's file format. Rows are rendered one by one and then joined, so that each can be cached."""

    def piece(self, row: Row) -> str:
        """The row's text, or "" for a disabled row in a format that has no way to say so."""

    def body(self, pieces: Sequence[str]) -> str: ...


@dataclass(frozen=True)
class Variables:
    """A client's syntax for environment variables. None of these clients has a way to escape it."""

    client: str
    spelling: str  # with NAME for the variable's name
    expands: re.Pattern[str]

    def text(self, field: str, parts: Text) -> str:
        if self.expands.search("".join(part if isinstance(part, str) else "value" for part in parts)):
            raise CannotHoldError(f"{self.client} would read part of the text in {field} as a variable")
        return "".join(part if isinstance(part, str) else self.spelling.replace("NAME", part.name) for part in parts)

    def pairs(self, field: str, pairs: Pairs) -> dict[str, str]:
        return {self.text(field, (key,)): self.text(f"{field}.{key}", value) for key, value in pairs}

    def process(self, row: Row) -> dict[str, object]:
        return {
            "command": self.text("command", (row.command,)),
            "args": [self.text(f"args[{i}]", argument) for i, argument in enumerate(row.args)],
            "env": self.pairs("env", row.env),
            "cwd": self.text("cwd", (row.cwd,)),
        }

    def remote(self, row: Row) -> dict[str, object]:
        return {"url": self.text("url", row.url), "headers": self.pairs("headers", row.headers)}


@dataclass(frozen=True)
class JsonFormat:
    """A JSON file that maps each server's name to its `entry`, under the key `root`."""

    root: str
    entry: Callable[[Row], Mapping[str, object]]
    can_disable: bool = False
    schema: str = ""

    def piece(self, row: Row) -> str:
        if not (row.enabled or self.can_disable):
            return ""
        if row.server_name == "__proto__":
            raise CannotHoldError("a JavaScript client can't keep a server under the serverName __proto__")
        entry = json.dumps(without_empty(self.entry(row)), indent=2, ensure_ascii=False)
        return f'    "{row.server_name}": ' + entry.replace("\n", "\n    ") + ",\n"

    def body(self, pieces: Sequence[str]) -> str:
        entries = "".join(pieces).removesuffix(",\n")
        servers = f"{{\n{entries}\n  }}" if entries else "{}"
        schema = f'  "$schema": "{self.schema}",\n' if self.schema else ""
        return f'{{\n{schema}  "{self.root}": {servers}\n}}\n'


def without_empty(entry: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in entry.items() if value not in (None, "", [], {})}


def transport_type(row: Row) -> str:
    return "http" if row.transport == "streamable-http" else row.transport


def chosen_timeout_ms(row: Row) -> int | None:
    return None if row.tool_call_timeout_ms == DEFAULT_TOOL_CALL_TIMEOUT_MS else row.tool_call_timeout_ms
