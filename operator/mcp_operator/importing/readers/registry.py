"""The MCP registry's `server.json`: one server, the ways to run it, and the inputs that its user must give."""

import re
from typing import Any

from mcp_operator.api.references import Template
from mcp_operator.importing import dialects
from mcp_operator.importing.draft import PLACEHOLDER, Draft, Entry, Found, flat, joined, list_at, lookup, plain, shown
from mcp_operator.importing.readers.entries import transport_of
from mcp_operator.redaction.detection import names_credential

_PLACE = re.compile(r"\{([\w.-]+)\}")
_LOCAL_URL = re.compile(r"https?://[^/]+:(\d{1,5})(/\S*)?")


def read(data: Any, file_name: str) -> Found | None:
    """A draft for each way, with only the best enabled. None when the data isn't a `server.json`."""
    server = lookup(data, "server") or data  # as the registry's API wraps it
    packages, remotes = list_at(server, "packages"), list_at(server, "remotes")
    if not (packages or remotes):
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
    draft.url = _filled(draft, entry.text("url"), entry.mapping("variables"))
    draft.headers = _named_inputs(draft, entry.items("headers"))
    return "sse" if draft.transport == "sse" else "remote", entry.finish()


def _package(name: str, package: object) -> tuple[str, Draft]:
    entry = Entry(name, package, dialects.literal)
    draft = entry.draft
    kind, identifier, version = entry.text("registryType"), entry.text("identifier"), entry.text("version")
    runner = entry.text("runtimeHint")
    before, behind = (_arguments(draft, entry.items(key)) for key in ("runtimeArguments", "packageArguments"))
    draft.env = _named_inputs(draft, entry.items("environmentVariables"))
    pinned = f"{identifier}@{version}" if version else identifier
    if kind == "oci":
        tagged = re.search(r"[:@][^/]*$", identifier) or not version
        image = identifier if tagged else f"{identifier}:{version}"
        before = [word for word in before if word not in (("run",), (identifier,), (image,))]  # some spell it all out
        passed_on = [word for variable in draft.env for word in (("-e",), (variable,))]
        draft.command, draft.args = ("docker",), [("run",), ("-i",), ("--rm",), *before, *passed_on, (image,), *behind]
    elif kind in ("npm", "pypi"):
        draft.command = (runner or ("npx" if kind == "npm" else "uvx"),)
        yes: list[Template] = [("-y",)] if draft.command == ("npx",) and ("-y",) not in before else []
        draft.args = [*yes, *before, joined([pinned]), *behind]
    else:
        draft.command, draft.args = (runner or PLACEHOLDER,), [*before, joined([pinned]), *behind]
        draft.block(f"The operator's image can't run a package of the type {shown(kind)}. Set image and command.")
    _read_transport(draft, entry.mapping("transport"), hosted=kind == "oci")
    entry.take("fileSha256")  # only bundles have one
    if entry.take("registryBaseUrl"):
        draft.note("registryBaseUrl is left out: the package comes from the registry that the runner is set to use.")
    return kind or "package", entry.finish()


def _read_transport(draft: Draft, transport: object, *, hosted: bool) -> None:
    kind = plain(lookup(transport, "type"))
    if kind in ("", "stdio"):
        return
    known = {name: {"value": flat(value)} for name, value in draft.env.items()}
    address = _LOCAL_URL.fullmatch(flat(_filled(draft, plain(lookup(transport, "url")), known)))
    if hosted and address:
        draft.transport = "sse" if kind == "sse" else ""
        draft.settings |= {"port": int(address[1]), "path": address[2] or "/"}
        draft.headers = _named_inputs(draft, list_at(transport, "headers"))
    else:
        draft.block("This package serves HTTP, not stdio. Set image, port and path to host it.")


def _arguments(draft: Draft, arguments: list[Any]) -> list[Template]:
    words: list[Template] = []
    for argument in arguments:
        flag = plain(lookup(argument, "name")) if lookup(argument, "type") != "positional" else ""
        if flag and _is_required_switch(flag, argument):
            if lookup(argument, "format") != "boolean":
                draft.note(f"The file gives {shown(flag)} no value, so it is passed alone. Add one if it takes one.")
            words.append((flag,))
            continue
        value = _input(draft, plain(lookup(argument, "valueHint")) or flag or "argument", argument)
        if value is None:
            continue
        if flag and lookup(argument, "format") == "boolean" and value in (("true",), ("false",)):
            words += [(flag,)] * (value == ("true",))
        else:
            words += [word for word in (joined([flag]), value) if word]
    return words


def _is_required_switch(flag: str, argument: object) -> bool:
    """The schema has no type for a flag without a value, so it is one that says nothing of a value."""
    if lookup(argument, "isRequired") is not True or any(lookup(argument, k) is not None for k in ("value", "default")):
        return False
    hints = (lookup(argument, key) for key in ("format", "valueHint", "placeholder", "choices", "isSecret"))
    return lookup(argument, "format") == "boolean" or not (any(hints) or names_credential(flag))


def _named_inputs(draft: Draft, inputs: list[Any]) -> dict[str, Template]:
    values = {(name := plain(lookup(each, "name"))): _input(draft, name, each) for each in inputs}
    return {name: value for name, value in values.items() if value is not None}


def _input(draft: Draft, name: str, described: object, *, required: bool = False) -> Template | None:
    """Its fixed value, else its default, else a variable for the user to set. None for an optional one."""
    if (value := lookup(described, "value")) is not None:
        # A published secret is nobody's own, so its {places} are inputs even where they aren't declared.
        places = _PLACE.findall(plain(value)) if lookup(described, "isSecret") is True else []
        return _filled(draft, plain(value), lookup(described, "variables") or {place: {} for place in places})
    if (default := lookup(described, "default")) is not None:
        return joined([plain(default)])
    if required or lookup(described, "isRequired") is True:
        return (dialects.input_variable(name),)
    draft.note(f"The optional {shown(name)} has no value, so it is left out. Add it if you need it.")
    return None


def _filled(draft: Draft, text: str, variables: object) -> Template:
    def meaning(place: re.Match[str]) -> Template:
        described = lookup(variables, place[1])
        return (place[0],) if described is None else _input(draft, place[1], described, required=True) or ()

    return dialects.substituted(_PLACE, text, meaning)
