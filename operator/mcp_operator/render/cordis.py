"""YAML as DSH reads it: js-yaml's JSON schema, plus `!!js` expressions.

PyYAML follows YAML 1.1, in which `no` is false, `010` is 8 and `1e3` is text. DSH disagrees on all three, so scalars
are typed here, and only those that both read alike are written without quotes.
"""

import json
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import yaml

from mcp_operator.api.conditions import Reason, ReasonedError

MAX_DEPTH = 100  # js-yaml's own limit
MAX_EXPANDED_SIZE = 4 << 20  # with aliases written out
EXPRESSION_KEY = "__jsExpr"

_PASTED = (("```", "a Markdown fence"), ("\u00a0", "a no-break space"), ("\u201c", "a curly quote"), ("\t", "a tab"))


@dataclass(frozen=True)
class JsExpression:
    """JavaScript that DSH evaluates when it loads the row. The operator never does."""

    source: str


Value: TypeAlias = "str | int | float | bool | JsExpression | Sequence[Value] | Mapping[str, Value] | None"
Position = tuple[int, int]  # line and column, from 1


class Map(dict[str, Value]):
    """A mapping with the position at which it starts in its file."""

    position: Position = (1, 1)


def fault(position: Position, problem: str) -> ReasonedError:
    """The error for a problem at one place in a file."""
    return ReasonedError(Reason.INVALID_INPUT, f"line {position[0]}, column {position[1]}: {problem}")


def likely_cause(text: str, line: int) -> str:
    """A sentence to add to a syntax error, if the line has a character that pasting often brings in."""
    nearby = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    return next((f". There is {cause} here: replace or remove it" for mark, cause in _PASTED if mark in nearby), "")


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise fault(_end_of(error.object[: error.start]), "this isn't UTF-8; save the file as UTF-8") from None


def load(text: str, *, numbers_as_text: bool = False) -> Value:
    """Parses one document. An error names the line and column but no value, which may be a credential."""
    try:
        return _Reader(yaml.parse(text, yaml.CSafeLoader), _TYPES[:2] if numbers_as_text else _TYPES).document()
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, [error.problem, error.context]))
        position = _position(error.problem_mark)
        raise fault(position, problem + likely_cause(text, position[0])) from None
    except yaml.reader.ReaderError as error:
        raise fault(_end_of(text.encode()[: error.position]), "remove the control character") from None


def dump(value: Value, indent: str = "") -> str:
    """The value as block-style YAML that ends in a newline."""
    if isinstance(value, Mapping) and value:
        return "".join(_entry(key, item, indent) for key, item in value.items())
    if isinstance(value, list | tuple) and value:
        return "".join(f"{indent}- {dump(item, indent + '  ').lstrip(' ')}" for item in value)
    return f"{indent}{_scalar(value)}\n"


_TAG = "tag:yaml.org,2002:"
_Types = Sequence[tuple[str, re.Pattern[str], Callable[[str], Value]]]
_TYPES: _Types = (
    ("null", re.compile("|~|null|Null|NULL"), lambda _: None),
    ("bool", re.compile("true|True|TRUE|false|False|FALSE"), lambda text: text[0] in "tT"),
    ("int", re.compile("[-+]?[0-9]{1,308}"), int),
    ("int", re.compile("[-+]?0(b[01]{1,999}|o[0-7]{1,333}|x[0-9a-fA-F]{1,250})"), lambda text: int(text, 0)),
    ("float", re.compile(r"([-+]?[0-9]{1,308}(\.[0-9]*)?|\.[0-9]+)([eE](-[0-9]+|\+?[0-2]?[0-9]{1,2}))?"), float),
    ("float", re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"), lambda text: float(text.replace(".", ""))),
)


class _Reader:
    """Builds values from the parser's events, and checks depth and size as it goes."""

    def __init__(self, events: Iterator[yaml.Event], types: _Types) -> None:
        self._events = events
        self._types = types
        self._anchors: dict[str, tuple[Value, int, int]] = {}  # with its size and its height
        self._size = 0
        self._deepest = 0

    def document(self) -> Value:
        values: list[Value] = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                if values:
                    raise fault(_position(event.start_mark), "a second document starts here; keep only one")
                values.append(self._node(next(self._events), 1))
        return values[0] if values else None

    def _node(self, event: yaml.Event, depth: int) -> Value:
        assert isinstance(event, yaml.NodeEvent)
        position, size_before, deepest_before = _position(event.start_mark), self._size, self._deepest
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise fault(position, "this alias has no anchor before it; quote the text if it is no alias")
            value, size, height = self._anchors[event.anchor]
            self._count(position, size, depth + height)
            return value
        self._deepest = 0
        self._count(position, 1 + len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            value = _typed(event, self._types)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(position, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _mapping(self, position: Position, depth: int) -> Value:
        found = Map()
        found.position = position
        for event in self._until(yaml.MappingEndEvent):
            key = self._node(event, depth + 1)
            if isinstance(key, list | dict | JsExpression):
                raise fault(_position(event.start_mark), "a key must be text; put quotes around it")
            name = key if isinstance(key, str) else json.dumps(key)
            if name in found:
                raise fault(_position(event.start_mark), "duplicate key; remove one")
            found[name] = self._node(next(self._events), depth + 1)
        return JsExpression(str(found[EXPRESSION_KEY])) if EXPRESSION_KEY in found else found

    def _until(self, end: type[yaml.Event]) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _count(self, position: Position, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise fault(position, f"nesting passes {MAX_DEPTH} levels; flatten it")
        if self._size > MAX_EXPANDED_SIZE:
            raise fault(position, f"with its aliases written out the file passes {MAX_EXPANDED_SIZE >> 20} MiB")


def _typed(event: yaml.ScalarEvent, types: _Types) -> Value:
    if event.tag == f"{_TAG}js":
        return JsExpression(event.value)
    if event.tag in (None, "!", f"{_TAG}str") and (event.tag or event.style):
        return event.value
    for name, pattern, build in types:
        if event.tag in (None, _TAG + name) and pattern.fullmatch(event.value):
            return build(event.value)
    if event.tag:
        raise fault(_position(event.start_mark), "DSH can't read this tag; an expression's tag is !!js")
    return event.value


def _position(mark: object) -> Position:
    return getattr(mark, "line", 0) + 1, getattr(mark, "column", 0) + 1


def _end_of(content: bytes) -> Position:
    return content.count(b"\n") + 1, len(content.rpartition(b"\n")[2].decode(errors="replace")) + 1


_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z/_][\w./:@=+-]*(?<!:)", re.ASCII)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_SIMPLE_LINES = re.compile(r"([!-~][ -~]*\n){2,}")
_LONGEST_SIMPLE_KEY = 1000


def _entry(key: str, value: Value, indent: str) -> str:
    name = _scalar(key)
    if len(name) > _LONGEST_SIMPLE_KEY:
        name = f"? {name}\n{indent}"
    if isinstance(value, Mapping | list | tuple) and value:
        return f"{indent}{name}:\n{dump(value, indent + '  ')}"
    if isinstance(value, str) and _SIMPLE_LINES.fullmatch(value):
        return f"{indent}{name}: |\n{textwrap.indent(value, indent + '  ')}"
    return f"{indent}{name}: {_scalar(value)}\n"


def _scalar(value: Value) -> str:
    if isinstance(value, str):
        if _PLAIN.fullmatch(value):
            return value
        return f"'{value}'" if value.isprintable() and "'" not in value else _quoted(value)
    if isinstance(value, JsExpression):
        return f"!!js {_quoted(value.source)}"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf").replace("nan", ".nan")
    return json.dumps(value)


def _quoted(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))
