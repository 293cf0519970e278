"""Which of a server's tools agents get, and under what names. The gateway, the operator and the CLI all ask here."""

from collections.abc import Container
from functools import cached_property
from typing import Any, Literal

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
    # What agents are shown instead, by the server's own name of the tool.
    names: dict[str, str] = {}
    descriptions: dict[str, str] = {}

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

    def own_name(self, name: str, listed: Container[str] | None) -> str:
        """The tool that agents mean by `name`, among those that the server has `listed`, if they are known.

        A new name wins over the server's own use of it, so a server can't take a name over by adding a tool.
        """
        renamed = self._renamed.get(name)
        return renamed if renamed is not None and (listed is None or renamed in listed) else name

    def shown_name(self, name: str, listed: Container[str]) -> str | None:
        """The reverse of `own_name`. None for a tool whose name was given to another."""
        shown = self.names.get(name, name)
        return shown if self.own_name(shown, listed) == name else None

    def overridden(self, tool: dict[str, Any]) -> dict[str, Any]:
        """A definition as agents are shown it."""
        name, fields = tool["name"], {"name": self.names, "description": self.descriptions}
        changes = {key: values[name] for key, values in fields.items() if name in values}
        return tool | changes if changes else tool

    @cached_property
    def _renamed(self) -> dict[str, str]:
        return {new: name for name, new in self.names.items()}

    @cached_property
    def _approved(self) -> frozenset[str]:
        return frozenset(self.approved or ())
