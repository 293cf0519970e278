"""Removes the wrappers that desktop clients need and the gateway doesn't: `cmd /c` and `mcp-remote`."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import PureWindowsPath

from mcp_operator.api.references import VARIABLE_NAME, Reference, Template, Variable
from mcp_operator.importing.dialects import substituted
from mcp_operator.importing.draft import Draft, Entry, after, flat, head, joined, lookup, shown
from mcp_operator.importing.readers.oauth import read_login
from mcp_operator.importing.readers.tool_filters import deny

_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx", "pnpm", "yarn")
PORTABLE_PROGRAMS = (*_PACKAGE_RUNNERS, "uvx", "uv", "node", "docker")
_MCP_REMOTE = re.compile(r"mcp-remote(@\S+)?")
_REMOTE_VARIABLE = re.compile(rf"\$\{{({VARIABLE_NAME})\}}")
_NEEDLESS_REMOTE_FLAGS = ("--allow-http", "--debug", "--silent", "--enable-proxy", "-y")
_REFERENCE_MARK = "\0"  # no argument can hold one


def program(command: Template) -> str:
    """`npx` for `/usr/bin/npx` and for `C:\\nodejs\\npx.cmd`."""
    return re.sub(r"\.(exe|cmd|bat)$", "", PureWindowsPath(flat(command)).name.lower())


def split_command_line(draft: Draft) -> None:
    """A credential in a whole command line can become a reference only as an argument. A path may hold spaces."""
    if re.match(r"""("[^"]+"|\w+=|[^\s/\\]+\s+\S|\S+\s+(\S+\s+)*--?\w)""", head(draft.command)):
        draft.command, *arguments = _words(draft.command)
        draft.args = arguments + draft.args
    while draft.args and (assignment := re.match(f"({VARIABLE_NAME})=", head(draft.command))):
        draft.env[assignment[1]] = after(draft.command, assignment.end())
        draft.command, *draft.args = draft.args


def unwrap_cmd(draft: Draft) -> None:
    """Windows needs `cmd /c` to start `npx`."""
    switches = [flat(argument).lower() for argument in draft.args]
    if program(draft.command) != "cmd" or "/c" not in switches[:-1]:
        return
    words = draft.args[switches.index("/c") + 1 :]
    draft.command, *draft.args = _words(words[0]) if len(words) == 1 else words
    if program(draft.command) in PORTABLE_PROGRAMS:
        draft.command = (program(draft.command),)
    if any(flat(word) in ("&", "&&", "|", "||", ">") or re.search(r"%[A-Z_]{3,}%", flat(word)) for word in draft.args):
        draft.block("Its command line needs the Windows shell. Rewrite it as one command, with env and cwd.")


def unwrap_mcp_remote(draft: Draft) -> None:
    """`mcp-remote URL` lets a client that speaks only stdio reach a remote server."""
    words = [_with_variables(word) for word in _after_mcp_remote(draft)]
    given = {Variable(name): value for name, value in draft.env.items()}
    flags, others = _remote_flags(joined(chain(*(_value(part, given) for part in word))) for word in words)
    if not others:
        return
    draft.url, draft.command, draft.args, draft.cwd, draft.transport = others[0], (), [], (), ""
    draft.env = {name: value for name, value in draft.env.items() if Variable(name) not in chain(*words)}
    for flag, value in flags:
        _apply_remote_flag(draft, flag, value)
    if not all(flat(word).isdigit() for word in others[1:]):  # a number is the port for the browser's login
        draft.block("mcp-remote has arguments after its URL that belong to no flag. Check url and headers.")
    draft.ca_file = flat(draft.env.pop("NODE_EXTRA_CA_CERTS", ()))
    if draft.env.pop("NODE_TLS_REJECT_UNAUTHORIZED", ()) == ("0",):
        draft.settings["tlsInsecure"] = True
    if not (draft.headers or draft.oauth):
        draft.note("If mcp-remote logged in through a browser, sign in again with kubectl mcp login.")


def _after_mcp_remote(draft: Draft) -> list[Template]:
    if program(draft.command) == "mcp-remote":
        return draft.args
    if program(draft.command) in _PACKAGE_RUNNERS:
        for position, argument in enumerate(map(flat, draft.args)):
            if _MCP_REMOTE.fullmatch(argument):
                return [word for word in draft.args[position:] if not _MCP_REMOTE.fullmatch(flat(word))]
            if not argument.startswith("-") and argument != "dlx":
                break
    return []


def _remote_flags(words: Iterator[Template]) -> tuple[list[tuple[str, Template]], list[Template]]:
    """Each flag with its value, and the other words."""
    flags, others = [], []
    for word in words:
        flag, attached, _ = head(word).partition("=")
        if not flag.startswith("-"):
            others.append(word)
        elif flag not in _NEEDLESS_REMOTE_FLAGS:
            flags.append((flag, after(word, len(flag) + 1) if attached else next(words, ())))
    return flags, others


def _apply_remote_flag(draft: Draft, flag: str, value: Template) -> None:
    if flag == "--header" and (name := re.match(r"([^:]+):\s*", head(value))):
        draft.headers[name[1].strip()] = after(value, name.end())
    elif flag == "--transport":
        draft.transport = "sse" if flat(value).startswith("sse") else "streamable-http" * (value == ("http-only",))
    elif flag == "--ignore-tool":
        deny(draft, [_in_any_case(flat(value))])
    elif settings := _login_settings(flag, flat(value)):
        entry = Entry(draft.name, settings, lambda _draft, _where, text: (str(text),))
        entry.draft = draft
        read_login(entry)
    else:
        draft.block(f"mcp-remote's {shown(flag)} isn't carried over. Set headers or spec.oauth if it needs a login.")


def _in_any_case(pattern: str) -> str:
    """mcp-remote ignores case in its patterns, and `tools.deny` doesn't."""
    return re.sub("[A-Za-z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", pattern)


def _login_settings(flag: str, value: str) -> dict[str, object]:
    """Empty for another flag, and for a value that is in a file or a variable."""
    if "${" in value:
        return {}
    if flag == "--resource":
        return {"resource": value}
    try:
        given = json.loads(value) if flag in ("--static-oauth-client-info", "--static-oauth-client-metadata") else {}
    except (ValueError, RecursionError):
        return {}
    return {key: found for key in ("client_id", "client_secret", "scope") if (found := lookup(given, key))}


def _with_variables(word: Template) -> Template:
    """mcp-remote fills in `${NAME}` itself, from the entry's env."""
    found = (
        substituted(_REMOTE_VARIABLE, part, lambda match: (Variable(match[1]),)) if isinstance(part, str) else (part,)
        for part in word
    )
    return joined(chain(*found))


def _value(part: str | Reference, given: Mapping[Variable, Template]) -> Template:
    return given[part] if isinstance(part, Variable) and part in given else (part,)


def _words(line: Template) -> list[Template]:
    """Split at spaces outside quotes. A backslash is part of a Windows path, and escapes nothing."""
    references = [part for part in line if not isinstance(part, str)]
    lexer = shlex.shlex("".join(part if isinstance(part, str) else _REFERENCE_MARK for part in line), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        words = list(lexer)
    except ValueError:  # an unclosed quote: the operator's preflight names the command
        return [line]
    marks, found = re.compile(_REFERENCE_MARK), iter(references)
    return [substituted(marks, word, lambda mark: (next(found, mark[0]),)) for word in words] or [line]
