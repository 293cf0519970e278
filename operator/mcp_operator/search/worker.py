"""Searches from an event loop without holding it up."""

import asyncio
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from mcp_operator.search.query import Match, ToolDefinition, check_query

if TYPE_CHECKING:
    from mcp_operator.search.index import ToolIndex


class SearchWorker:
    """An index and the one thread that uses it. Neither exists before the first search, and both end with this."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="search")
        self._index: ToolIndex | None = None

    async def search(
        self,
        servers: Mapping[str, Sequence[ToolDefinition]],
        query: str,
        limit: int,
        visible: Callable[[Match], bool] = lambda _: True,
    ) -> list[Match]:
        """Brings the index up to date with `servers`, and searches it. `visible` runs in the thread."""

        def update_and_search() -> list[Match]:
            from mcp_operator.search.index import ToolIndex  # the portable bridge has no SQLite

            if not self._index:
                self._index = ToolIndex()
                weakref.finalize(self, self._index.close)
            self._index.update(servers)
            return self._index.search(query, limit, visible)

        check_query(query)
        return await asyncio.get_running_loop().run_in_executor(self._thread, update_and_search)
