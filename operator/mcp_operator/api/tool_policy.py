"""Which of a server's tools agents get. The gateway, the operator and the CLI all decide it with this one class."""

from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict

from mcp_operator.api.digests import short_digest
from mcp_operator.api.globs import passes

ToolState = Literal["served", "withheld", "denied"]


class ToolPolicy(BaseModel):
    """Also part of a gateway's configuration, so a new field needs a default."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    # None serves whatever the server lists. Otherwise only tools whose `short_digest` is here are served.
    approved: tuple[str, ...] | None = None

    @property
    def restricts(self) -> bool:
        return bool(self.allow or self.deny) or self.approved is not None

    def allows(self, name: str) -> bool:
        """`name` must be the server's own, never a redacted or a prefixed one."""
        return passes(name, self.allow, self.deny)

    def state(self, allowed: bool, digest: str) -> ToolState:
        """`allowed` is what `allows` said of the tool's name. The digest covers the name too."""
        if not allowed:
            return "denied"
        return "served" if self.approved is None or short_digest(digest) in self._approved else "withheld"

    @cached_property
    def _approved(self) -> frozenset[str]:
        return frozenset(self.approved or ())
