"""A server as read from another tool's file, with its warnings, before it becomes an McpServer."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp_operator.api.references import Reference, Template
from mcp_operator.render.cordis import JsExpression

PLACEHOLDER = "REPLACE-ME"

# More than these fits no McpServer, so it isn't searched for credentials.
LONGEST_TEXT = 32_768
MOST_ITEMS = 1000

_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
# An unknown setting with such a name may restrict the server, or be needed to start or reach it.
_MAY_MATTER = re.compile(
    r"tool|allow|deny|block|exclu|inclu|(dis|en)abl|active|sandbox|permi|restrict|readonly|(white|black)list|filter"
    r"|auth|token|secret|passw|cred|key$|cert|tls|ssl|proxy|header|scope|env|arg(s|ument)|command|cwd|dir|path|socket"
)


@dataclass
class Draft:
    """One server in terms that no longer depend on its client. Two drafts are equal if their servers are."""

    name: str
    enabled: bool = True
    transport: str = ""
    command: Template = ()
    args: list[Template] = field(default_factory=list)
    env: dict[str, Template] = field(default_factory=dict)
    cwd: Template = ()
    url: Template = ()
    headers: dict[str, Template] = field(default_factory=dict)
    oauth: dict[str, Any] = field(default_factory=dict)  # as in a manifest; the client's id and secret are Templates
    ca_file: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # spec fields that hold no references, as in a manifest
    defaults: dict[str, str] = field(default_factory=dict)  # of its variables
    description: str = field(default="", compare=False)
    notes: list[str] = field(default_factory=list, compare=False)
    blocked: bool = False

    def note(self, message: str) -> None:
        """Adds a warning. The server stays enabled."""
        if message not in self.notes:
            self.notes.append(message)

    def block(self, message: str) -> None:
        """Adds a warning and disables the server, as it would not work as it did."""
        self.note(message)
        self.blocked = True


@dataclass
class Found:
    """What a reader found in one file. The warnings are about the file as a whole."""

    drafts: list[Draft] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


# Finds a client's variables in the text of one of the draft's fields.
Dialect = Callable[[Draft, str, str | JsExpression], Template]


class Entry:
    """One server's settings. Each is taken once, so that `finish` can report the rest."""

    def __init__(self, name: str, settings: object, dialect: Dialect) -> None:
        self.draft = Draft(name)
        self._dialect = dialect
        self._left: dict[str, Any] = {}
        if isinstance(settings, Mapping) and len(settings) <= MOST_ITEMS:
            self._left |= settings
        else:
            self.draft.block("Its settings aren't a plain map. Write its spec by hand.")

    def nested(self, settings: Mapping[str, Any]) -> "Entry":
        """An entry for a group of settings inside this one. It fills in the same draft."""
        inner = Entry(self.draft.name, settings, self._dialect)
        inner.draft = self.draft
        return inner

    def peek(self, key: str) -> Any:
        """The value under this key, even an empty one, without taking it."""
        return lookup(self._left, key)

    def take(self, *keys: str) -> Any:
        """The value under the first of these keys that has one."""
        for key in keys:
            for given in [given for given in self._left if folded(given) == folded(key)]:
                if not is_empty(value := self._left.pop(given)):
                    return value
        return None

    def text(self, *keys: str) -> str:
        return plain(self._typed(keys, (str, int, float), "plain text"))

    def switch(self, *keys: str) -> bool | None:
        value = self.take(*keys)
        if value is not None and plain(value).lower() not in _SWITCHES:
            self.draft.block(f"{keys[0]} isn't true or false. Check what it should be.")
        return _SWITCHES.get(plain(value).lower())

    def number(self, key: str, scale: int = 1) -> int | None:
        text = self.text(key)
        try:
            return round(float(text) * scale) if text else None
        except (ValueError, OverflowError):
            self.draft.block(f"{key} isn't a number. Set it in the spec.")
            return None

    def items(self, *keys: str) -> list[Any]:
        return self._typed(keys, (list,), "a list") or []

    def mapping(self, *keys: str) -> Mapping[str, Any]:
        return self._typed(keys, (dict,), "a map") or {}

    def template(self, where: str, value: object) -> Template:
        text = plain(value).strip() if where in ("command", "url") else plain(value)
        if isinstance(value, list | dict):
            self.draft.block(f"{where} isn't text. Put its value in place of {PLACEHOLDER}.")
        elif len(text) > LONGEST_TEXT:
            self.draft.block(f"{where} passes {LONGEST_TEXT} characters. Put a reference in place of {PLACEHOLDER}.")
        else:
            return self._dialect(self.draft, where, value if isinstance(value, JsExpression) else text)
        return (PLACEHOLDER,)

    def templates(self, *keys: str) -> dict[str, Template]:
        given = {name: value for name, value in self.mapping(*keys).items() if value is not None}
        return {name: self.template(f"{keys[0]}.{shown(name)}", value) for name, value in given.items()}

    def read_process(self, command_key: str = "command") -> None:
        command = self.take(command_key)
        program, *args = [*(command if isinstance(command, list) else [command]), *self.items("args")]
        self.draft.command = self.template("command", program)
        self.draft.args = [self.template(f"args[{i}]", argument) for i, argument in enumerate(args)]
        self.draft.env = self.templates("env", "environment")
        self.draft.cwd = self.template("cwd", self.take("cwd"))

    def set(self, **settings: object) -> None:
        self.draft.settings |= {key: value for key, value in settings.items() if not is_empty(value)}

    def finish(self, harmless: Iterable[str] = ()) -> Draft:
        """Reports the settings that weren't taken. `harmless` ones are preferences of the client."""
        known = set(map(folded, harmless))
        for key, value in self._left.items():
            if is_empty(value):
                continue
            if folded(key) in known:
                self.draft.note(f"{shown(key)} is left out: set it in the agent's own settings if it needs it.")
            elif key == "<<":
                self.draft.block("The settings that << merges in aren't read. Write them out, and import it again.")
            elif key[:1].isalpha() and _MAY_MATTER.search(folded(key)):
                self.draft.block(f"{shown(key)} has no counterpart in an McpServer. Check that it works without.")
            else:
                self.draft.note(f"{shown(key)} is left out: an McpServer has no such setting.")
        return self.draft

    def _typed(self, keys: tuple[str, ...], types: tuple[type, ...], wanted: str) -> Any:
        value = self.take(*keys)
        if isinstance(value, list | dict) and len(value) > MOST_ITEMS:
            self.draft.block(f"{keys[0]} passes {MOST_ITEMS} items, so it is left out. Set fewer in the spec.")
        elif value is None or isinstance(value, types):
            return value
        else:
            self.draft.block(f"{keys[0]} isn't {wanted}, so it is left out. Set it in the spec.")
        return None


def folded(key: str) -> str:
    """`registry_type`, `registryType` and `RegistryType` are one key."""
    return key.strip().replace("_", "").lower()


def lookup(data: object, *path: str) -> Any:
    for key in path:
        items = data.items() if isinstance(data, Mapping) else ()
        data = next((value for given, value in items if folded(given) == folded(key)), None)
    return data


def map_at(data: object, *path: str) -> Mapping[str, Any]:
    found = lookup(data, *path)
    return found if isinstance(found, Mapping) else {}


def list_at(data: object, *path: str) -> list[Any]:
    found = lookup(data, *path)
    return found if isinstance(found, list) else []


def is_empty(value: object) -> bool:
    return value in (None, "", [], {})


def plain(value: object) -> str:
    """A scalar as the text that a process would get."""
    if value is None or isinstance(value, list | dict):
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def shown(name: str) -> str:
    """A name from the file, made safe for one line of a terminal."""
    return name[:80] if name.isprintable() else json.dumps(name[:80])


def joined(parts: Iterable[str | Reference]) -> Template:
    """Literal parts of a template are never empty and never adjacent."""
    merged: list[str | Reference] = []
    for part in filter(None, parts):
        if merged and isinstance(part, str) and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    return tuple(merged)


def head(template: Template) -> str:
    """The literal text in front of the first reference."""
    return template[0] if template and isinstance(template[0], str) else ""


def after(template: Template, length: int) -> Template:
    """Without the first `length` characters of its head."""
    return joined([head(template)[length:], *template[1:]]) if head(template) else template


def flat(template: Template) -> str:
    return "".join(part if isinstance(part, str) else f"${{{part}}}" for part in template)
