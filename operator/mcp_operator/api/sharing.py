"""Sharing a server with other namespaces. A field's docstring is its description in `kubectl explain`."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from mcp_operator.api.access import Grant, Limits
from mcp_operator.api.base import Model, ObjectName, Spec
from mcp_operator.api.globs import matches
from mcp_operator.api.names import DNS_LABEL

MAX_LISTED_CONSUMERS = 50

_NamespaceGlob = Annotated[str, Field(max_length=256, pattern=r"^[-a-z0-9*?!\[\]]+$")]


class ShareRule(Grant):
    namespaces: Annotated[tuple[_NamespaceGlob, ...], Field(min_length=1, max_length=256)]
    """Globs of the namespaces that it applies to. A rule with nothing else grants all of the server."""
    limits: Limits = Limits()
    """Counted for each namespace. Where several rules apply to one, the lowest limit holds."""


class ServerRef(Spec):
    namespace: Annotated[str, Field(max_length=DNS_LABEL, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]
    """The namespace that shares the server."""
    name: ObjectName
    """The McpServer's name there."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class SharedWith(Model):
    count: int = 0
    """How many namespaces have an enabled serverRef that a share grants."""
    namespaces: tuple[str, ...] = ()
    """Their names, 50 at most."""


def rules_for(namespace: str, rules: Sequence[ShareRule]) -> dict[str, ShareRule]:
    """The rules that apply to a namespace, by their paths in the manifest."""
    return {f"share[{index}]": rule for index, rule in enumerate(rules) if matches(namespace, rule.namespaces)}
