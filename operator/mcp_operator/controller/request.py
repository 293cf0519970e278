"""The input of one reconcile of one resource."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Status
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.controller.keys import Key
from mcp_operator.kube.reference_cache import NamespacedObjects

R = TypeVar("R", McpServer, McpProfile, McpAgent)  # every kind that has a reconciler


@dataclass
class ReconcileRequest(Generic[R]):
    """The healer updates `resource` and `heals`, so that a handled heal is recorded however the reconcile ends."""

    key: Key
    resource: R
    objects: NamespacedObjects  # a change to anything that is read through it enqueues `key`
    heals: Status  # only its fields about heals are used
    heal_error: Exception | None = None  # raised after the status is written, so that the heal is retried
