"""The tools that clients' own sessions list differently from the supervisor's session, which are reported too."""

from mcp_operator.relay import limits
from mcp_operator.relay.protocol.frames import Json
from mcp_operator.relay.upstream.catalog import Catalog


class SessionTools:
    """A definition stays after its session has ended, so that a short session's drift can still be reviewed.

    A tool that a session lacks is not recorded: servers hide the tools that a client is not able to use.
    """

    def __init__(self) -> None:
        self._tools: dict[str, Json] = {}

    def record(self, base: Catalog, before: Catalog | None, now: Catalog) -> bool:
        """Takes in one session's new list. Returns whether the report changes."""
        known = dict(self._tools)
        for name, tool in before.tools.items() if before else ():
            if self._tools.get(name) == tool:
                del self._tools[name]
        for name, tool in now.tools.items():
            if now.digests[name] != base.digests.get(name) and len(self._tools) < limits.SESSION_TOOLS:
                self._tools[name] = tool
        return self._tools != known

    def rebase(self, old: Catalog | None, new: Catalog) -> None:
        """Where the supervisor's own list has changed, that is the newer definition."""
        if old and self._tools:
            same = {name for name in self._tools if old.digests.get(name) == new.digests.get(name)}
            self._tools = {name: tool for name, tool in self._tools.items() if name in same}

    def over(self, base: Catalog) -> Catalog:
        return Catalog(list((base.tools | self._tools).values()), base.extras) if self._tools else base
