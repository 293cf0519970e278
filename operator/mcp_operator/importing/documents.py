"""Parses JSON, TOML and YAML. An error names the line and column but no value, which may be a credential."""

import json
import re
import tomllib
from pathlib import PurePath
from typing import Any

from mcp_operator.render import cordis
from mcp_operator.render.cordis import MAX_DEPTH, Position, fault, likely_cause

MAX_BYTES = 4 << 20

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])")
_TOKEN = re.compile(rf"({_STRING})(\s*+:)?|[{{}}\[\]]")
_STARTS_AS_JSON = re.compile(r"\s*(\{|//|/\*)")
_DEEP_TOML_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|{_STRING}|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")
_TOML_SERVERS = re.compile(r"^[ \t]*(\[[ \t]*mcp_servers\b|mcp_servers[ \t]*[.=])", re.MULTILINE)


def parse(name: str, content: bytes) -> Any:
    """Numbers keep their spelling where they can, so that `VERSION: 1.10` doesn't come back as 1.1."""
    if len(content) > MAX_BYTES:
        raise fault((1, 1), f"the file passes {MAX_BYTES >> 20} MiB; copy its MCP servers into a smaller one")
    text, suffix = cordis.decode(content), PurePath(name).suffix.lower()
    if suffix not in (".yaml", ".yml"):
        if suffix in (".json", ".jsonc") or _STARTS_AS_JSON.match(text):
            return _json(text)
        if suffix == ".toml" or _TOML_SERVERS.search(text):
            return _toml(text)
    return cordis.load(text, numbers_as_text=True)


def _json(text: str) -> Any:
    """VS Code's dialect. Its comments and trailing commas become spaces, which keeps every position."""
    for extra in (_COMMENT, _TRAILING_COMMA):
        text = extra.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
    try:
        _check_structure(text)
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        advice = ". Write each backslash twice" if "escape" in problem else _likely_cause(text, error.lineno)
        raise fault((error.lineno, error.colno), f"this isn't JSON: {problem}{advice}") from None


def _check_structure(text: str) -> None:
    """Refuses deep nesting, broken surrogates and duplicate keys. The JSON parser would silently keep the last."""
    open_keys: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        if token[0] in "{[":
            open_keys.append(set())
            if len(open_keys) > MAX_DEPTH:
                raise fault(_position(text, token.start()), f"nesting passes {MAX_DEPTH} levels; flatten it")
        elif token[0] in "}]":
            del open_keys[-1:]
        elif re.search("[\ud800-\udfff]", string := json.JSONDecoder().raw_decode(text, token.start())[0]):
            raise fault(_position(text, token.start()), "this text holds half of a \\u surrogate pair; correct it")
        elif token[2] and open_keys:
            if string in open_keys[-1]:
                raise fault(_position(text, token.start()), "duplicate key; remove or rename one")
            open_keys[-1].add(string)


def _toml(text: str) -> Any:
    if deep := _DEEP_TOML_KEY.search(text):  # tomllib's memory grows with the square of a key's parts
        raise fault(_position(text, deep.start()), f"nesting passes {MAX_DEPTH} levels; flatten it")
    try:
        return tomllib.loads(text, parse_float=str)
    except RecursionError:
        raise fault((1, 1), "its arrays or tables nest too deeply; flatten them") from None
    except ValueError as error:
        problem, _, place = str(error).rpartition(" (at ")
        numbers = [int(number) for number in re.findall(r"\d+", place)] if problem else []
        position = (numbers[0], numbers[1]) if numbers else _position(text, len(text))
        raise fault(position, f"this isn't TOML: {problem or place}{_likely_cause(text, position[0])}") from None


def _likely_cause(text: str, line: int) -> str:
    return likely_cause(text.replace("\t", " "), line)  # only YAML minds a tab


def _position(text: str, offset: int) -> Position:
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
