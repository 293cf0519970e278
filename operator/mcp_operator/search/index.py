"""A full-text index of tools, ranked by BM25. It is SQLite's FTS5, in memory."""

import itertools
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing

from mcp_operator.search.query import Match, ToolDefinition, check_query
from mcp_operator.search.terms import query_terms, terms

_MAX_TERMS = 64
_MAX_FIELD = 4000  # characters of a description, and of all parameters, that are indexed

_SCHEMA = """
    CREATE VIRTUAL TABLE words USING fts5(
        name, server, description, parameters, tokenize = 'porter unicode61 remove_diacritics 2'
    );
    CREATE VIRTUAL TABLE names USING fts5(name, tokenize = 'trigram');
"""
# `names` finds a word inside a name that runs words together, such as `getweather`. FTS5's best score is the lowest.
_RANKED = """
    SELECT rowid FROM (
        SELECT rowid, bm25(words, 3, 2, 1, 0.3) AS score FROM words WHERE words MATCH :words
        UNION ALL
        SELECT rowid, 0.3 * bm25(names) FROM names WHERE names MATCH :names
    ) GROUP BY rowid ORDER BY sum(score), rowid
"""


class ToolIndex:
    """The tools of several servers. Its methods block, and may be called from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._row_ids = itertools.count()
        self._servers: dict[str, tuple[Sequence[ToolDefinition], list[int]]] = {}
        self._matches: dict[int, Match] = {}
        self._by_name: dict[str, list[int]] = {}

    def update(self, servers: Mapping[str, Sequence[ToolDefinition]]) -> None:
        """Makes the index hold exactly these tools. Only a server whose list has changed is indexed again."""
        with self._lock, self._database:
            for server, (indexed, rows) in list(self._servers.items()):
                if (tools := servers.get(server)) is indexed:
                    continue
                if tools is None or tools != indexed:
                    self._remove(server)
                else:  # an equal copy, as after a reconnect. Keeping it spares later updates the comparison
                    self._servers[server] = tools, rows
                    self._matches.update((row, Match(server, tool)) for row, tool in zip(rows, tools, strict=True))
            for server, tools in servers.items():
                if server not in self._servers:
                    self._servers[server] = tools, [self._add(Match(server, tool)) for tool in tools]

    def search(self, query: str, limit: int, visible: Callable[[Match], bool] = lambda _: True) -> list[Match]:
        """The best matches among those that are `visible`, best first. An exact name comes before all others."""
        check_query(query)
        with self._lock, closing(self._database.cursor()) as cursor:
            matches = (self._matches[row] for row in self._ranked(cursor, query))
            return list(itertools.islice(filter(visible, matches), limit))

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _ranked(self, cursor: sqlite3.Cursor, query: str) -> Iterator[int]:
        exact = self._by_name.get(query.strip().casefold(), [])
        yield from exact
        words = query_terms(query)[:_MAX_TERMS]
        stems = list(dict.fromkeys(word[:6] for word in words if len(word) > 3))
        cursor.execute(_RANKED, {"words": _any_of(words), "names": _any_of(stems)})
        yield from (row for (row,) in cursor if row not in exact)

    def _add(self, match: Match) -> int:
        row, tool = next(self._row_ids), match.tool
        name = " ".join(terms(f"{tool['name']} {_text(tool, 'title')}"))
        description = " ".join(terms(_text(tool, "description")))
        parameters = " ".join(dict.fromkeys(terms(_parameters(tool))))
        self._database.execute(
            "INSERT INTO words (rowid, name, server, description, parameters) VALUES (?, ?, ?, ?, ?)",
            (row, name, " ".join(terms(match.server)), description, parameters),
        )
        self._database.execute("INSERT INTO names (rowid, name) VALUES (?, ?)", (row, name))
        self._matches[row] = match
        for spelling in _spellings(match):
            self._by_name.setdefault(spelling, []).append(row)
        return row

    def _remove(self, server: str) -> None:
        _, rows = self._servers.pop(server)
        for row in rows:
            self._database.execute("DELETE FROM words WHERE rowid = ?", (row,))
            self._database.execute("DELETE FROM names WHERE rowid = ?", (row,))
            for spelling in _spellings(self._matches.pop(row)):
                self._by_name[spelling].remove(row)
                if not self._by_name[spelling]:
                    del self._by_name[spelling]


def _any_of(words: list[str]) -> str:
    """An FTS5 query. A term holds only letters and digits, and inside quotes it is never an operator."""
    return " OR ".join(f'"{word}"' for word in words) or '""'


def _spellings(match: Match) -> list[str]:
    """A tool's own name, its name on `/mcp`, and the name that an agent gives it."""
    own = str(match.tool["name"])
    return [name.casefold() for name in (own, f"{match.server}__{own}", f"mcp__{match.server}__{own}")]


def _text(owner: object, key: str) -> str:
    """A server may put anything in any member of a definition."""
    value = owner.get(key) if isinstance(owner, Mapping) else None
    return value[:_MAX_FIELD] if isinstance(value, str) else ""


def _parameters(tool: ToolDefinition) -> str:
    match tool.get("inputSchema"):
        case {"properties": dict(properties)}:
            text = " ".join(f"{name} {_text(schema, 'description')}" for name, schema in properties.items())
            return text[:_MAX_FIELD]
    return ""
