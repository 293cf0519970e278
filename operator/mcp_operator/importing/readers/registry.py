"""The MCP registry's `server.json`: one server, the ways to run it, and the inputs that its user must give."""

import re
from collections.abc import Mapping
from typing import Any

from mcp_operator.api.references import Template
from mcp_operator.importing import dialects
from mcp_operator.importing.draft import (
    LONGEST_TEXT,
    PLACEHOLDER,
    Draft,
    Entry,
    Found,
    flat,
    folded,
    joined,
    list_at,
    lookup,
    map_at,
    plain,
    shown,
)
from mcp_operator.importing.readers.entries import transport_of
from mcp_operator.redaction.detection import names_credential

Values = dict[str, Template]  # by the name that stands for each in {braces}

_PLACE = re.compile(r"\{([\w.-]+)\}")
_LOCAL_URL = re.compile(r"https?://[^/]+:(\d{1,5})(/\S*)?")
_NAMES_ITS_REGISTRY = re.compile(r"(localhost|[^/]*[.:][^/]*)/")
_RUNNERS = {"npm": "npx", "pypi": "uvx"}
_INTERPRETER = re.compile(r"node(js)?|python[\d.]*")  # as a runtimeHint, it can't fetch a package


def read(data: Any, file_name: str) -> Found | None:
    """A draft for each way, with only the best enabled. None when the data isn't a `server.json`."""
    server = lookup(data, "server") or data  # as the registry's API wraps it
    packages, remotes = list_at(server, "packages"), list_at(server, "remotes")
    if not any(isinstance(way, Mapping) for way in (*packages, *remotes)):
        return None
    name = plain(lookup(server, "name")).rpartition("/")[2] or "server"
    ways = [*(_package(name, package) for package in packages), *(_remote(name, remote) for remote in remotes)]
    ways.sort(key=lambda way: (way[1].blocked, way[0] == "oci", way[0] == "sse"))
    for kind, draft in ways[1:]:
        draft.name = f"{name}-{kind}"
        draft.block(f"It is another way to run {shown(name)}. Keep one of them, and remove the rest.")
    for _, draft in ways:
        draft.description = plain(lookup(server, "description"))
    return Found([draft for _, draft in ways])


def _remote(name: str, remote: object) -> tuple[str, Draft]:
    entry = Entry(name, remote, dialects.literal)
    draft = entry.draft
    draft.transport = transport_of(entry, "type", "transport_type")
    draft.url = _filled(draft, entry.text("url"), _variables(entry.mapping("variables")))
    draft.headers = _named_inputs(draft, entry.items("headers"))
    return "sse" if draft.transport == "sse" else "remote", entry.finish()


def _package(name: str, package: object) -> tuple[str, Draft]:
    entry = Entry(name, package, dialects.literal)
    draft = entry.draft
    kind, identifier, version = entry.text("registryType"), entry.text("identifier"), entry.text("version")
    hint, base_url = entry.text("runtimeHint"), entry.text("registryBaseUrl")
    values: Values = {}
    before, behind = (_arguments(draft, entry.items(key), values) for key in ("runtimeArguments", "packageArguments"))
    draft.env = _named_inputs(draft, entry.items("environmentVariables"))
    pinned = joined([f"{identifier}@{version}" if version else identifier])
    if kind == "oci":
        image = _image(identifier, version, base_url)
        spelled_out = [(word,) for word in ("run", identifier, f"{identifier}:{version}", image)]
        before = [word for word in before if word not in spelled_out]
        passed_on = [word for variable in draft.env for word in (("-e",), (variable,))]
        draft.command, draft.args = ("docker",), [("run",), ("-i",), ("--rm",), *before, *passed_on, (image,), *behind]
    elif kind in _RUNNERS:
        draft.command = (hint if hint and (before or not _INTERPRETER.fullmatch(hint)) else _RUNNERS[kind],)
        yes: list[Template] = [("-y",)] if draft.command == ("npx",) and ("-y",) not in before else []
        draft.args = [*yes, *before, pinned, *behind]
        if base_url:
            draft.note(
                f"registryBaseUrl is left out, so {draft.command[0]} uses its own registry. "
                "If that is another one, check that it has the same package."
            )
    else:
        draft.command, draft.args = (hint or PLACEHOLDER,), [*before, pinned, *behind]
        draft.block(f"The operator's image can't run a package of the type {shown(kind)}. Set image and command.")
    _read_transport(draft, entry.mapping("transport"), values | draft.env, hosted=kind == "oci")
    if entry.take("fileSha256"):
        draft.block("The package must match its fileSha256, which nothing here checks. Check it yourself.")
    return kind or "package", entry.finish()


def _image(identifier: str, version: str, base_url: str) -> str:
    """Older files name the image's registry and its tag apart from it."""
    if base_url and not _NAMES_ITS_REGISTRY.match(identifier):
        identifier = f"{base_url.rpartition('://')[2].rstrip('/')}/{identifier}"
    return identifier if re.search(r"[:@][^/]*$", identifier) or not version else f"{identifier}:{version}"


def _read_transport(draft: Draft, transport: object, values: Values, *, hosted: bool) -> None:
    kind = plain(lookup(transport, "type"))
    if kind in ("", "stdio"):
        return
    address = _LOCAL_URL.fullmatch(flat(_filled(draft, plain(lookup(transport, "url")), values)))
    if hosted and address:
        draft.transport = "sse" if kind == "sse" else ""
        draft.settings |= {"port": int(address[1]), "path": address[2] or "/"}
        draft.headers = _named_inputs(draft, list_at(transport, "headers"))
    else:
        draft.block("This package serves HTTP, not stdio. Set image, port and path to host it.")


def _arguments(draft: Draft, arguments: list[Any], values: Values) -> list[Template]:
    """Also adds each argument's value to `values`, for the package's URL."""
    words: list[Template] = []
    for argument in arguments:
        flag = plain(lookup(argument, "name")) if lookup(argument, "type") != "positional" else ""
        if flag and _is_required_switch(flag, argument):
            draft.note(f"The file gives {shown(flag)} no value, so it is passed alone. Check that you want it so.")
            words.append((flag,))
            continue
        name = plain(lookup(argument, "valueHint")) or flag or "argument"
        value = _input(draft, name, argument)
        if value is None:
            continue
        values |= dict.fromkeys((name, flag, flag.lstrip("-")), value)
        if not (flag and lookup(argument, "format") == "boolean" and value in (("true",), ("false",))):
            words += [word for word in (joined([flag]), value) if word]
        elif value == ("true",):
            words.append((flag,))
        elif lookup(argument, "value") is not None:  # the server's own default may be true
            words.append((f"{flag}=false",))
    return words


def _is_required_switch(flag: str, argument: object) -> bool:
    """The schema has no type for a flag without a value, so it is one that says nothing of a value."""
    if lookup(argument, "isRequired") is not True or any(lookup(argument, k) is not None for k in ("value", "default")):
        return False
    hints = (lookup(argument, key) for key in ("format", "valueHint", "placeholder", "choices", "isSecret"))
    return lookup(argument, "format") == "boolean" or not (any(hints) or names_credential(flag))


def _named_inputs(draft: Draft, inputs: list[Any]) -> Values:
    values = {(name := plain(lookup(each, "name"))): _input(draft, name, each) for each in inputs}
    return {name: value for name, value in values.items() if value is not None}


def _input(draft: Draft, name: str, described: object) -> Template | None:
    """Like `_value`, with its own variables filled in. None for an optional input that has no value."""
    if (value := lookup(described, "value")) is not None:
        # A published secret is nobody's own, so its {places} are inputs even where they aren't declared.
        places = _PLACE.findall(plain(value)) if lookup(described, "isSecret") is True else []
        return _filled(draft, plain(value), _variables(map_at(described, "variables") or dict.fromkeys(places)))
    if lookup(described, "default") is not None or lookup(described, "isRequired") is True:
        return _value(name, described)
    draft.note(f"The optional {shown(name)} has no value, so it is left out. Add it if you need it.")
    return None


def _variables(described: Mapping[str, object]) -> Values:
    return {name: _value(name, each) for name, each in described.items()}


def _value(name: str, described: object) -> Template:
    """Its fixed value, else its default, else a variable for the user to set."""
    for key in ("value", "default"):
        if (given := lookup(described, key)) is not None:
            return joined([plain(given)])
    return (dialects.input_variable(name),)


def _filled(draft: Draft, text: str, values: Values) -> Template:
    known = {folded(name): value for name, value in values.items()}
    if len(text) + sum(len(flat(known.get(folded(name), ()))) for name in _PLACE.findall(text)) > LONGEST_TEXT:
        draft.block(f"A value passes {LONGEST_TEXT} characters. Put a reference in place of {PLACEHOLDER}.")
        return (PLACEHOLDER,)
    return dialects.substituted(_PLACE, text, lambda place: known.get(folded(place[1]), (place[0],)))
