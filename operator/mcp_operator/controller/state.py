"""What one reconcile step leaves for another. All of it is worked out again after a restart."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from mcp_operator.api.base import Condition
from mcp_operator.api.profile import Drift
from mcp_operator.contract.config import Upstream
from mcp_operator.plan.namespace import NamespacePlan, Refusal
from mcp_operator.plan.rows import Row
from mcp_operator.render.handwritten import Layer


@dataclass(frozen=True)
class LoadedLayer:
    layer: Layer = field(default_factory=Layer)  # the last one that could be read
    fault: Refusal | None = None


@dataclass(frozen=True)
class FilesOutcome:
    """How the last attempt to write a profile's files ended."""

    rendered: Condition
    drifted: Condition
    drift: Drift
    revision: str
    with_rows: tuple[str, ...]


@dataclass
class ProfileState:
    uid: str
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # a server's heal writes the files too
    files: FilesOutcome | None = None
    written_rows: dict[str, Row] | None = None  # by serverName
    # By server: the uid and generation that were judged, and its Rendered condition.
    rendered: dict[str, tuple[str, int, Condition]] = field(default_factory=dict)
    refused: tuple[str, ...] = ()
    agents_behind: bool = False
    refresh_again_at: float = 0
    reported_at: float = 0
    environment_digest: bytes | None = None
    reconnected_at: str = ""  # as its servers were last told


@dataclass
class NamespaceState:
    plan: NamespacePlan = field(default_factory=NamespacePlan)
    hand_written: dict[str, LoadedLayer] = field(default_factory=dict)
    profiles: dict[str, ProfileState] = field(default_factory=dict)
    # By server: how a gateway reaches it, or why it isn't running.
    upstreams_by_server: dict[str, Upstream | Refusal] = field(default_factory=dict)


StateStore = defaultdict[str, NamespaceState]
