"""Editing within one profile: take the Lease, read, plan, store, and learn whether agents have the change."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from mcp_operator.api import names
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import PROFILES, SERVERS
from mcp_operator.manage.editing import overrides, servers
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.editing.fields import with_defaults
from mcp_operator.manage.editing.lease import editing_lease
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.snapshot import Row, Snapshot, StoredServer, take_snapshot
from mcp_operator.manage.editing.writes import ConflictError, Write
from mcp_operator.manage.resources import NO_CRDS, POLL_SECONDS, is_current

APPLY_SECONDS = 5

Planner = Callable[[EditPlan, Snapshot], None]
RowFinder = Callable[[Snapshot], Row]


@dataclass(frozen=True)
class Edited:
    """The result of an edit, and whether agents have it yet."""

    before: Snapshot
    after: Snapshot
    revision: str  # right after this edit, whatever came later
    waiting_for: str  # why agents don't have the change yet, if they don't

    @property
    def applied(self) -> Literal["live", "pending"]:
        return "pending" if self.waiting_for else "live"


@dataclass(frozen=True)
class Editor:
    """Reads and edits the rows of one profile."""

    kube: KubeClient
    namespace: str
    profile: str

    async def read(self) -> Snapshot:
        return await take_snapshot(self.kube, self.namespace, self.profile)

    async def read_installed(self) -> Snapshot:
        snapshot = await self.read()
        if not snapshot.has_crds:
            raise EditError(Code.ADAPTER_UNAVAILABLE, NO_CRDS)
        return snapshot

    async def remove(self, find: RowFinder, expected: str = "") -> Edited:
        def planner(plan: EditPlan, snapshot: Snapshot) -> None:
            if not isinstance(row := find(snapshot), StoredServer):
                raise EditError(Code.EXTERNAL_ROW_READONLY, f"{row.id} is a hand-written row. Disable it instead.")
            servers.remove(plan, row, self.profile)

        return await self.edit(planner, expected)

    async def revert(self, find: RowFinder, expected: str = "", *, keep_enabled: bool) -> Edited:
        def planner(plan: EditPlan, snapshot: Snapshot) -> None:
            if isinstance(row := find(snapshot), StoredServer):
                message = f"{row.server.server_name} is a managed row, so it has no override. Save it instead."
                raise EditError(Code.NOT_APPLICABLE, message)
            overrides.revert(plan, snapshot, row, keep_enabled=keep_enabled)

        return await self.edit(planner, expected)

    async def set_enabled(self, find: RowFinder, enabled: bool, expected: str = "") -> Edited:
        def planner(plan: EditPlan, snapshot: Snapshot) -> None:
            if isinstance(row := find(snapshot), StoredServer):
                servers.set_enabled(plan, row, enabled)
            else:
                overrides.set_enabled(plan, snapshot, row, enabled)

        edited = await self.edit(planner, expected)
        # Where only the operator can read the file, this is the first sight of a row that the file disables too.
        if enabled and not edited.after.layer and not isinstance(row := find(edited.before), StoredServer):
            still_off = any(each.id == row.id and not each.enabled for each in edited.after.external)
            if still_off and is_current(edited.after.profile):
                return await self.edit(planner)
        return edited

    async def edit(self, planner: Planner, expected: str = "") -> Edited:
        """Writes what `planner` plans, and then waits a little for the operator to see it."""

        def guarded(plan: EditPlan, snapshot: Snapshot) -> None:
            refuse_drift(snapshot)
            planner(plan, snapshot)

        before, after, plan = await self.write(guarded, expected)
        revision, deadline = after.revision, time.monotonic() + APPLY_SECONDS
        with suppress(ApiError):  # the edit is stored, whatever happens now
            while not _is_seen(after, plan) and time.monotonic() < deadline:
                await asyncio.sleep(POLL_SECONDS)
                after = await self.read()
        return Edited(before, after, revision, _waiting_for(after, plan))

    async def write(self, planner: Planner, expected: str = "") -> tuple[Snapshot, Snapshot, EditPlan]:
        """The profile before and after. With `expected`, it must still be at that revision."""
        try:
            async with editing_lease(self.kube, self.namespace) as check:
                before, plan = await self.read_installed(), EditPlan()
                if expected and expected != before.revision:
                    message = f"Profile {self.profile} has changed since it was read. Read it again, then retry."
                    raise EditError(Code.STALE_REVISION, message, revision=before.revision)
                planner(plan, before)
                await plan.store(self.kube, self.namespace, check)
                return before, await self._read_back(), plan
        except ConflictError as error:
            raise EditError(error.code, str(error), revision=(await self.read()).revision) from None
        except ApiError as error:
            raise EditError(Code.WRITE_FAILED, error.message, status=error.status) from error

    async def _read_back(self) -> Snapshot:
        try:
            return await self.read()
        except ApiError as error:  # not `write-failed`, which promises a rollback
            raise EditError(Code.HANDLER_FAILED, f"The change is stored, but can't be read back: {error}") from error


def refuse_drift(snapshot: Snapshot) -> None:
    if snapshot.drifted:
        raise EditError(
            Code.DRIFT_DETECTED,
            f"A file of profile {snapshot.profile.name} was changed by someone else. "
            "Heal it first, with overwrite or forget.",
        )


def _waiting_for(snapshot: Snapshot, plan: EditPlan) -> str:
    if not _is_seen(snapshot, plan):
        return "The operator hasn't picked it up yet."
    if snapshot.why_unwritten and (not plan.writes or any(map(_changes_the_files, plan.writes))):
        return f"It isn't in the agents' file. {snapshot.why_unwritten}"
    return ""


def _is_seen(snapshot: Snapshot, plan: EditPlan) -> bool:
    """A server that is gone has no status, so there the profile's count has to tell."""
    written = {write.metadata["name"] for write in plan.writes}
    if not all(is_current(each.server) for each in snapshot.neighbours if each.server.name in written):
        return False
    if snapshot.profile_body is None:  # the operator creates no other
        return snapshot.profile.name != names.DEFAULT_PROFILE
    counts = snapshot.profile.status.counts
    return is_current(snapshot.profile) and counts is not None and counts.servers == len(snapshot.members)


def _changes_the_files(write: Write) -> bool:
    """False for a change that reaches agents through the gateway alone."""
    if write.kind != SERVERS or not write.old:
        return write.kind in (SERVERS, PROFILES)
    old = with_defaults(write.old["spec"])
    new = with_defaults(write.new["spec"]) if write.new else old
    return (
        "Agent" in (old["runIn"], new["runIn"])
        or old["serverName"] != new["serverName"]
        or (new["enabled"] and not old["enabled"])
    )
