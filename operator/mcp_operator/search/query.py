"""What a search takes and returns. It is apart from the index so that it can be imported without SQLite."""

from collections.abc import Mapping
from typing import Any, NamedTuple

MAX_QUERY = 1000  # characters
DEFAULT_LIMIT = 5

ToolDefinition = Mapping[str, Any]


class Match(NamedTuple):
    server: str
    tool: ToolDefinition


class QueryTooLongError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"A query may have {MAX_QUERY} characters at most. Describe the task in a few words.")


def check_query(query: str) -> None:
    if len(query) > MAX_QUERY:
        raise QueryTooLongError
