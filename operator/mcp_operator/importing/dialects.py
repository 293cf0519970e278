"""Each client's way of writing a variable, read into references."""

import json
import re
from collections.abc import Callable

from mcp_operator.api.names import DEFAULT_CREDENTIALS, short_hash
from mcp_operator.api.references import VARIABLE_NAME, Credential, Reference, Template, Variable, parse_value
from mcp_operator.importing.draft import PLACEHOLDER, Draft, flat, joined
from mcp_operator.render.cordis import JsExpression

Text = str | JsExpression

_BRACED = re.compile(r"\$\{([^${}]+)\}")
_BRACED_OR_BARE = re.compile(rf"\$\{{([^${{}}]+)\}}|\$({VARIABLE_NAME})")
_OPENCODE = re.compile(r"\{((?:env|file):[^{}]+)\}")
_CONTINUE = re.compile(r"\$\{\{\s*+(?:secrets|inputs)\.([^{}\s]+)\s*+\}\}")
_VARIABLE = re.compile(rf"(?:env:)?({VARIABLE_NAME})(?::-(.*))?", re.DOTALL)
_OF_THE_CLIENTS_MACHINE = re.compile(
    r"workspace(Folder|Root)\w*|userHome|cwd|(exec|extension)(Path|InstallFolder)|__dirname|config|command"
    r"|(relativeF|f)ile((Dirname|Basename|Extname|WorkspaceFolder)\w*)?|selectedText|(line|column)Number"
    r"|CLAUDE_(PROJECT_DIR|PLUGIN_ROOT)"
)
_OF_AN_EDITOR = re.compile(rf"\$\{{((env|input|pathSeparator|/|{_OF_THE_CLIENTS_MACHINE.pattern})(:[^${{}}]*)?)\}}")
_SHELL = re.compile(r"(.*/)?(ba|da|z)?sh")
# An input of such a name would get the local runner's own value, or replace the server's.
_OF_EVERY_PROCESS = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "PWD", "TMPDIR", "LANG", "TERM", "HOSTNAME")

_JS_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_JS_LOOKUP = (
    rf"""process\.env(?:\.(?P<dotted>{VARIABLE_NAME})|\[['"](?P<indexed>{VARIABLE_NAME})['"]\])"""
    rf"(?:\s*+(?:\?\?|\|\|)\s*+(?P<default>{_JS_STRING}))?"
)
_JS_TERM = re.compile(rf"[\s(]*+(?:(?P<string>{_JS_STRING})|`(?P<template>[^`\\]*)`|{_JS_LOOKUP})[\s)]*+(?:\+|\Z)")
_JS_PLACE = re.compile(rf"\$\{{\s*+{_JS_LOOKUP}\s*+\}}")


def literal(draft: Draft, where: str, text: Text) -> Template:
    """Codex and DSH expand nothing in text. DSH has expressions instead."""
    if isinstance(text, str):
        return joined([text])
    try:
        return joined(_sum(draft, text.source))
    except ValueError:
        draft.block(
            f"{where} is JavaScript that only DSH can run. Put its value or a reference in place of {PLACEHOLDER}."
        )
        return (PLACEHOLDER,)


def dsh_manager(draft: Draft, where: str, text: Text) -> Template:
    """The manager plugins' references stand for a whole value, and are spelled as ours are."""
    if isinstance(text, str) and where.startswith(("env.", "headers.", "url")) and text.startswith(("cred:", "env:")):
        try:
            return parse_value(text)
        except ValueError:
            draft.block(f"{where} isn't a legal reference. Put cred:SECRET/KEY in place of {PLACEHOLDER}.")
            return (PLACEHOLDER,)
    return literal(draft, where, text)


def braced(draft: Draft, where: str, text: Text) -> Template:
    """Claude Code's `${NAME}`, and the editors' `${env:NAME}`, for a file that doesn't say whose it is."""
    return _expanded(_BRACED, draft, where, text)


def editor(draft: Draft, where: str, text: Text) -> Template:
    """VS Code and Cursor don't expand a bare `${NAME}`. A shell does, and elsewhere its author meant them to."""
    if not (where.startswith("args") and _SHELL.fullmatch(flat(draft.command))):
        return braced(draft, where, text)
    if isinstance(text, str) and _BRACED.search(_OF_AN_EDITOR.sub("", text)):
        draft.note(f"The variables in {where} are left to the shell. Set in env those that it needs.")
    return _expanded(_OF_AN_EDITOR, draft, where, text)


def claude_desktop(draft: Draft, where: str, text: Text) -> Template:
    """It expands nothing, so a variable in an argument is meant for the command, such as a shell."""
    return (literal if where.startswith("args") else braced)(draft, where, text)


def gemini(draft: Draft, where: str, text: Text) -> Template:
    return _expanded(_BRACED_OR_BARE, draft, where, text)


def opencode(draft: Draft, where: str, text: Text) -> Template:
    return _expanded(_OPENCODE, draft, where, text)


def continue_dev(draft: Draft, where: str, text: Text) -> Template:
    """`${{ secrets.NAME }}`, and a block's `${{ inputs.NAME }}`."""
    if isinstance(text, JsExpression):
        return literal(draft, where, text)
    return substituted(_CONTINUE, text, lambda match: (input_variable(match[1]),))


def input_variable(name: str) -> Variable:
    """The variable that stands for an input of any name."""
    legal = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_").upper()
    return Variable(legal if legal[:1].isalpha() and legal not in _OF_EVERY_PROCESS else f"INPUT_{legal}")


def substituted(pattern: re.Pattern[str], text: str, meaning: Callable[[re.Match[str]], Template]) -> Template:
    parts: list[str | Reference] = []
    position = 0
    for match in pattern.finditer(text):
        parts += [text[position : match.start()], *meaning(match)]
        position = match.end()
    return joined([*parts, text[position:]])


def variable(draft: Draft, name: str, default: str | None = None) -> Variable:
    if default is not None:
        draft.defaults.setdefault(name, default)
    return Variable(name)


def _expanded(pattern: re.Pattern[str], draft: Draft, where: str, text: Text) -> Template:
    if isinstance(text, JsExpression):
        return literal(draft, where, text)
    return substituted(pattern, text, lambda match: (_meaning(draft, where, match[1] or match[2]) or match[0],))


def _meaning(draft: Draft, where: str, inner: str) -> str | Reference | None:
    if inner in ("/", "pathSeparator"):
        return "/"
    if inner.startswith("input:"):
        return Credential(DEFAULT_CREDENTIALS, _input_key(inner.removeprefix("input:")))
    if _OF_THE_CLIENTS_MACHINE.fullmatch(kind := inner.partition(":")[0]):
        draft.block(
            f"{where} uses {kind}, which only the client knows. Write its value there, "
            "and set runIn: Agent if the server needs the agent's files."
        )
        return None
    if match := _VARIABLE.fullmatch(inner):
        return variable(draft, match[1], match[2])
    if kind == "env":
        draft.block(f"{where} names a variable that a reference can't. Write its value there, or rename it.")
    return None


def _input_key(name: str) -> str:
    """A legal key for a Secret. Where letters would be lost, a hash keeps two inputs apart."""
    if not name.isascii():
        return f"input-{short_hash(name, 6)}"
    return re.sub(r"[^-\w]", "_", name)[:253] or "input"


def _sum(draft: Draft, source: str) -> list[str | Reference]:
    """Strings and variables joined by `+` or in a template literal. Nothing is evaluated."""
    parts: list[str | Reference] = []
    position = 0
    while position < len(source):
        term = _JS_TERM.match(source, position)
        if not term:
            raise ValueError("not a string or a variable")
        if term["default"] and term[0] != source and not re.fullmatch(r"\s*\(.*\)\s*\+?", term[0], re.DOTALL):
            raise ValueError("without parentheses, + binds tighter than ??")
        position = term.end()
        if term["string"]:
            parts.append(_js_string(term["string"]))
        elif term["template"] is None:
            parts.append(_js_variable(draft, term))
        elif "${" in _JS_PLACE.sub("", term["template"]):
            raise ValueError("code in a template literal")
        else:
            parts += substituted(_JS_PLACE, term["template"], lambda place: (_js_variable(draft, place),))
    return parts


def _js_variable(draft: Draft, match: re.Match[str]) -> Variable:
    """`?? ''` is no default: it only keeps DSH booting while the variable is unset."""
    default = match["default"] and _js_string(match["default"])
    return variable(draft, match["dotted"] or match["indexed"], default or None)


def _js_string(quoted: str) -> str:
    as_json = re.sub(r'\\.|"', lambda match: {"\\'": "'", '"': '\\"'}.get(match[0], match[0]), quoted[1:-1])
    return str(json.loads(f'"{as_json}"')).encode().decode()  # half a surrogate pair is a ValueError too
