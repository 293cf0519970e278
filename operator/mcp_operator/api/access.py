"""Access rules and limits, as users write them. A field's docstring is its description in `kubectl explain`."""

from typing import Annotated

from pydantic import ConfigDict, Field, field_validator

from mcp_operator.api.base import Ruled, Spec

Globs = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=256)], ...],
    Field(min_length=1, max_length=256),
]


class Grant(Ruled):
    """What a rule allows on one server. Unset may mean everything here, so unlike in a Spec, empty is refused."""

    model_config = ConfigDict(extra="forbid")

    tools: Globs | None = None
    """Globs of the tools that it grants, by the server's own names."""
    resources: Globs | None = None
    """Globs of the resource URIs that it grants."""
    prompts: Globs | None = None
    """Globs of the prompts that it grants."""
    read_only: bool = False
    """Grants only tools whose `readOnlyHint` is true."""
    when: Annotated[str, Field(min_length=1, max_length=4096)] | None = None
    """CEL over `args`, `tool`, `server` and `claims`. It grants a tool call only if the value is `true`."""

    @field_validator("tools", "resources", "prompts", "when", mode="before")
    @classmethod
    def _refuse_null(cls, value: object) -> object:
        if value is None:
            raise ValueError("give it a value, or remove the field")
        return value

    @property
    def is_whole(self) -> bool:
        """Whether it grants all of a server, methods that the gateway doesn't know included."""
        return not (self.tool_globs or self.resources or self.prompts)

    @property
    def tool_globs(self) -> tuple[str, ...]:
        return self.tools or (("*",) if self.read_only or self.when else ())


class AccessRule(Grant):
    servers: Globs
    """Globs of the serverNames that it applies to. A rule with nothing else grants all of those servers."""


class Limits(Spec):
    calls_per_minute: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    """The most calls in a minute, on each gateway replica."""
    open_calls: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """The most calls at once, on each gateway replica."""
