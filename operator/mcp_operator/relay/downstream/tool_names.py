"""The names of tools and prompts on `/mcp`, where those of all servers meet.

A model's API refuses a whole request over one tool name that is too long or has a dot in it. So a tool is listed under
a name that any of them takes. Its `prefixed_names` name, which clients may have stored, can always be called too.
"""

import hashlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from mcp_operator.relay.protocol import frames

Pair = tuple[str, str]  # a serverName, and the name of one of its tools or prompts

_PREFIXED_LENGTH = 64
_HASH_LENGTH = 12
_ALWAYS_KEPT = 32 - _HASH_LENGTH - 1  # characters of a name, at the lowest `toolNames.maxLength`
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


class NamingRules(NamedTuple):
    """An McpProfile's `toolNames`."""

    always_prefix: bool = True
    max_length: int = _PREFIXED_LENGTH


class _Group(NamedTuple):
    listed: dict[Pair, str]
    accepted: dict[str, Pair]  # every name that can be called


class NameTable:
    """The name of each tool, and the tool of each name.

    Prefixed names can collide only among servers whose names begin alike. Each such group is named when it is first
    asked for, so that after a change a call doesn't wait for thousands of other names.
    """

    def __init__(self, tools: Mapping[str, Mapping[str, str]], rules: NamingRules) -> None:
        """`tools` maps each serverName, and then each name on that server's route, to the server's own name."""
        self.tools = tools
        self.rules = rules
        self._groups: dict[str, _Group] = {}
        self._servers: defaultdict[str, list[str]] = defaultdict(list)
        for server in tools:
            self._servers[_group_key(server)].append(server)

    def listed(self, server: str, tool: str) -> str:
        """`tool` is the name on the server's route."""
        if self._bare.get(tool) == server:
            return tool
        return self._group(_group_key(server)).listed[server, tool]

    def find(self, name: str) -> Pair | None:
        """The serverName, and the server's own name of the tool."""
        if server := self._bare.get(name):
            return server, self.tools[server][name]
        key = _group_key(name)
        return self._group(key).accepted.get(name) if key in self._servers else None

    @cached_property
    def _bare(self) -> dict[str, str]:
        """The server of each tool that needs no prefix. A name that could pass for a prefixed one gets a prefix."""
        if self.rules.always_prefix:
            return {}
        uses = Counter(itertools.chain.from_iterable(self.tools.values()))
        usable = re.compile(rf"(?!.*__|.*_[0-9a-f]{{{_HASH_LENGTH}}}$)[A-Za-z0-9_-]{{1,{self.rules.max_length}}}")
        pairs = ((server, tool) for server, tools in self.tools.items() for tool in tools)
        return {tool: server for server, tool in pairs if uses[tool] == 1 and usable.fullmatch(tool)}

    def _group(self, key: str) -> _Group:
        if key not in self._groups:
            own = {
                (server, name): (server, tool)
                for server in self._servers[key]
                for name, tool in self.tools[server].items()
            }
            listed, accepted = _name_group(list(own), self.rules.max_length)
            before_renaming = {name: pair for pair, name in prefixed_names(own.values()).items()}
            self._groups[key] = _Group(listed, before_renaming | {name: own[pair] for name, pair in accepted.items()})
        return self._groups[key]


def prefixed_names(pairs: Iterable[Pair]) -> dict[Pair, str]:
    """`<serverName>__<name>`, shortened with a hash where that is too long or could mean two things."""
    plain = {pair: "__".join(pair) for pair in pairs}
    uses = Counter(plain.values())
    hashed = {pair: _hashed(pair) for pair, name in plain.items() if len(name) > _PREFIXED_LENGTH or uses[name] > 1}
    taken = set(hashed.values())
    return {pair: hashed.get(pair) or (_hashed(pair) if name in taken else name) for pair, name in plain.items()}


def _name_group(pairs: list[Pair], max_length: int) -> _Group:
    group = _Group({}, {name: pair for pair, name in prefixed_names(pairs).items()})
    wanted = {pair: _UNSAFE.sub("_", "__".join(pair)) for pair in pairs}
    uses = Counter(wanted.values())
    for pair, name in wanted.items():
        is_free = group.accepted[name] == pair if name in group.accepted else uses[name] == 1
        if len(name) > max_length or not is_free:
            hashed = (_UNSAFE.sub("_", _hashed(pair, max_length, attempt)) for attempt in itertools.count())
            name = next(each for each in hashed if group.accepted.get(each, pair) == pair)
        group.listed[pair], group.accepted[name] = name, pair
    return group


def _hashed(pair: Pair, length: int = _PREFIXED_LENGTH, attempt: int = 0) -> str:
    digest = hashlib.sha256(frames.encode(pair) + b" " * attempt).hexdigest()[:_HASH_LENGTH]
    return f"{'__'.join(pair)[: length - _HASH_LENGTH - 1]}_{digest}"


def _group_key(name: str) -> str:
    """The same for a serverName and for every prefixed name of its tools."""
    return name.partition("_")[0][:_ALWAYS_KEPT]
