"""Stores each server's tool record: the baseline that people approved, and the list last seen."""

from dataclasses import dataclass
from time import monotonic

from pydantic import ValidationError

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.server import McpServer
from mcp_operator.api.tool_policy import ToolPolicy
from mcp_operator.api.tools import ToolChanges, ToolRecord, stored_definitions, tool_policy
from mcp_operator.contract.report import ListedTool
from mcp_operator.controller.heal.receipts import has_receipt, with_receipt
from mcp_operator.controller.ownership import annotations_of, owned_by
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.data import is_own
from mcp_operator.kube.events import EventRecorder
from mcp_operator.kube.kinds import CONFIG_MAPS
from mcp_operator.kube.reference_cache import NamespacedObjects

FREE_CHANGES = 3
FIRST_BACKOFF_SECONDS = 60.0
MAX_BACKOFF_SECONDS = 3600.0


@dataclass
class ToolChurn:
    """Backs off while the same tools keep changing, as one does whose description holds the time."""

    tools: frozenset[str]
    changes: int = 0
    next_write_at: float = 0
    held_back: bool = False  # whether this reconcile has a change that is yet to be stored

    @property
    def delay(self) -> float:
        """The seconds until the change that was held back is stored, or 0."""
        return max(self.next_write_at - monotonic(), 0.01) if self.held_back else 0

    def after_write(self, tools: frozenset[str]) -> "ToolChurn":
        continues = tools <= self.tools and monotonic() < self.next_write_at + MAX_BACKOFF_SECONDS
        changes = self.changes + 1 if continues else 1
        backoff = min(FIRST_BACKOFF_SECONDS * 4.0 ** min(changes - FREE_CHANGES, 5), MAX_BACKOFF_SECONDS)
        watched = tools | self.tools if monotonic() < self.next_write_at + MAX_BACKOFF_SECONDS else tools
        return ToolChurn(watched, changes, monotonic() + (backoff if changes >= FREE_CHANGES else 0))


class Baseline:
    """One server's record, as it was read at the start of a reconcile."""

    def __init__(self, server: McpServer, found: Body | None, objects: NamespacedObjects) -> None:
        self._server = server
        self._found = found
        self._objects = objects
        self.record = _record_in(found)

    @classmethod
    async def read(cls, server: McpServer, objects: NamespacedObjects) -> "Baseline":
        # A new server seldom has a record, and under `Accept` nothing depends on it until it is replaced.
        new = server.status.observed_generation < 1 and server.spec.tools.policy == "Accept"
        found = await objects.get(CONFIG_MAPS, names.tools_config_map(server.name), presume_absent=new)
        return cls(server, found, objects)

    async def follow(
        self, listed: tuple[ListedTool, ...], events: EventRecorder, churn: ToolChurn | None
    ) -> ToolChurn | None:
        """Stores a complete list. The first one is the baseline; under `Accept`, so is every later one.

        Returns the `churn` to pass next time. It only ever holds back a change that would alter no condition.
        """
        tools, old = self._server.spec.tools, self.record
        current = {tool.name: tool.digest for tool in listed}
        baseline = current if old is None or tools.policy == "Accept" else old.baseline
        verdicts = {tool.name: tool.allowed for tool in listed}
        new = ToolRecord(baseline=baseline, current=current).with_verdicts(verdicts, old)
        changed = frozenset(name for name, _ in current.items() ^ old.current.items()) if old else frozenset()
        if old and _owner_uid(self._found) == self._server.metadata.uid:
            if new == old:
                return churn
            same_verdict = (old.current.keys(), old.masked, old.changes(tools)) == (
                current.keys(),
                new.masked,
                new.changes(tools),
            )
            if churn and same_verdict and changed and changed <= churn.tools and monotonic() < churn.next_write_at:
                churn.held_back = True
                return churn
        self.record = new
        await self._save({tool.digest: tool.definition for tool in listed})
        masked = (old.masked if old else {}) | self.record.masked
        if old and tools.policy == "Accept" and (changes := ToolChanges.between(old.baseline, current, tools, masked)):
            await events.normal(self._server, "ToolsChanged", f"The tools changed, and are accepted. {changes}")
        return (churn or ToolChurn(changed)).after_write(changed) if changed else churn

    async def accept(self, reviewed_digest: str, receipt: str) -> str:
        """Says what was approved, if anything."""
        name, tools = self._server.name, self._server.spec.tools
        if has_receipt(self._found, receipt):
            return f"The tools of {name} were approved."
        if tools.approved:
            raise _refusal(f"The tools of {name} are pinned: change spec.tools.approved instead.")
        if not self.record:
            raise _refusal(f"{name} has not listed its tools yet, so there is nothing to approve.")
        if reviewed_digest not in ("", self.record.digest):
            raise _refusal(f"The tools of {name} changed again after they were shown. Review them once more.")
        if self.record.baseline == self.record.current:
            return ""
        changes = self.record.changes(tools)
        self.record = self.record.model_copy(update={"baseline": self.record.current})
        await self._save({}, receipt)
        return f"The tools of {name} were approved. {changes}".strip()

    def policy(self) -> ToolPolicy:
        return tool_policy(self._server.spec.tools, self.record)

    async def _save(self, listed: dict[str, Body], receipt: str = "") -> None:
        assert self.record
        server, found = self._server, self._found
        name = names.tools_config_map(server.name)
        if found and not is_own(found):
            raise ReasonedError(Reason.WRITE_FAILED, f"The ConfigMap {name} isn't the operator's. Rename or delete it.")
        needed = {*self.record.baseline.values(), *self.record.current.values(), *server.spec.tools.approved.values()}
        known = stored_definitions(found or {}) | listed
        metadata = owned_by(server, name, "tools", found) | {
            "annotations": with_receipt(annotations_of(found), receipt)
        }
        contents = self.record.contents({digest: known[digest] for digest in needed & known.keys()})
        try:
            await self._objects.save(CONFIG_MAPS, found, {"metadata": metadata, **contents})
        except ApiError as error:
            if error.transient:
                raise
            raise ReasonedError(Reason.WRITE_FAILED, f"Can't store the tool baseline: {error.message}") from error


def _record_in(found: Body | None) -> ToolRecord | None:
    if not found or not is_own(found):
        return None
    try:
        return ToolRecord.from_config_map(found)
    except ValidationError:
        # Damage must not approve anything: with an empty baseline, every tool waits for a review.
        return ToolRecord(baseline={}, current={})


def _owner_uid(found: Body | None) -> str | None:
    return next((owner["uid"] for owner in found["metadata"].get("ownerReferences", [])), None) if found else None


def _refusal(message: str) -> ReasonedError:
    return ReasonedError(Reason.INVALID_INPUT, message)
