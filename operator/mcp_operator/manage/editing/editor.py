"""The steps that every edit of a profile goes through, and the edits themselves."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from mcp_operator.api import names
from mcp_operator.api.heal import Heal, HealMode
from mcp_operator.api.profile import ExternalRow
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.manage.editing import managed, overrides
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.editing.lease import editing_lease
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.secrets import drop_unused_credentials, store_credentials
from mcp_operator.manage.editing.settings import Settings
from mcp_operator.manage.editing.snapshot import Snapshot, take_snapshot
from mcp_operator.manage.editing.writes import ConflictError, commit
from mcp_operator.manage.heal import request_heal
from mcp_operator.manage.resources import NO_CRDS, POLL_SECONDS, is_current

APPLY_SECONDS = 5

Planner = Callable[[EditPlan, Snapshot], None]


@dataclass(frozen=True)
class Edited:
    before: Snapshot
    after: Snapshot
    revision: str  # right after this edit, whatever came later
    applied: Literal["live", "pending"]


@dataclass(frozen=True)
class Editor:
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

    async def save(self, row_id: str, given: Settings, expected: str) -> Edited:
        def planner(plan: EditPlan, snapshot: Snapshot) -> None:
            if not row_id:
                managed.create(plan, snapshot, given)
            elif isinstance(row := snapshot.find(row_id), ExternalRow):
                overrides.save(plan, snapshot, row, given)
            else:
                managed.update(plan, snapshot, row, given)

        return await self.edit(planner, expected)

    async def remove(self, row_id: str, expected: str) -> Edited:
        def planner(plan: EditPlan, snapshot: Snapshot) -> None:
            if isinstance(row := snapshot.find(row_id), ExternalRow):
                raise EditError(Code.EXTERNAL_ROW_READONLY, f"{row_id} is a hand-written row. Disable it instead.")
            managed.remove(plan, snapshot, row)

        return await self.edit(planner, expected)

    async def revert(self, row_id: str, expected: str) -> Edited:
        def planner(plan: EditPlan, snapshot: Snapshot) -> None:
            if not isinstance(row := snapshot.find(row_id), ExternalRow):
                raise EditError(
                    Code.NOT_APPLICABLE, f"{row_id} is a managed row, so it has no override. Save it instead."
                )
            overrides.revert(plan, snapshot, row)

        return await self.edit(planner, expected)

    async def set_enabled(self, row_id: str, enabled: bool, expected: str) -> Edited:
        def planner(plan: EditPlan, snapshot: Snapshot) -> None:
            if isinstance(row := snapshot.find(row_id), ExternalRow):
                overrides.set_enabled(plan, snapshot, row, enabled)
            else:
                managed.set_enabled(plan, row, enabled)

        return await self.edit(planner, expected)

    async def replace_all(self, entries: Sequence[object], expected: str) -> str:
        """The new revision. Servers that stay as they are, and are failing, are reconnected."""

        def planner(plan: EditPlan, snapshot: Snapshot) -> None:
            managed.replace_all(plan, snapshot, entries)
            if plan.writes:
                _refuse_drift(snapshot)

        _, after, plan = await self._write(planner, expected)
        written = {write.metadata["name"] for write in plan.writes}
        for server in (member.server for member in after.members):
            if server.status.state == "error" and server.name not in written:
                try:
                    await request_heal(self.kube, server, Heal(HealMode.RECONNECT))
                except ApiError as error:  # a failure would say that the list wasn't stored
                    if not plan.writes and error.status != 404:
                        raise
        return after.revision

    async def edit(self, planner: Planner, expected: str = "") -> Edited:
        """Writes what `planner` plans, and then waits a little for the operator to see it."""

        def guarded(plan: EditPlan, snapshot: Snapshot) -> None:
            _refuse_drift(snapshot)
            planner(plan, snapshot)

        before, after, plan = await self._write(guarded, expected)
        revision, deadline = after.revision, time.monotonic() + APPLY_SECONDS
        with suppress(ApiError):  # the edit is stored, whatever happens now
            while not _is_applied(after, plan) and time.monotonic() < deadline:
                await asyncio.sleep(POLL_SECONDS)
                after = await self.read()
        return Edited(before, after, revision, "live" if _is_applied(after, plan) else "pending")

    async def _write(self, planner: Planner, expected: str) -> tuple[Snapshot, Snapshot, EditPlan]:
        try:
            async with editing_lease(self.kube, self.namespace) as check:
                before, plan = await self.read_installed(), EditPlan()
                if expected and expected != before.revision:
                    message = f"Profile {self.profile} has changed since it was read. Read it again, then retry."
                    raise EditError(Code.STALE_REVISION, message, revision=before.revision)
                planner(plan, before)
                secrets = [await store_credentials(self.kube, self.namespace, *new) for new in plan.credentials.items()]
                await commit(self.kube, [*secrets, *plan.writes], check)
                if plan.to_tidy:
                    await drop_unused_credentials(self.kube, self.namespace, plan.to_tidy)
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


def _refuse_drift(snapshot: Snapshot) -> None:
    if snapshot.drifted:
        raise EditError(
            Code.DRIFT_DETECTED,
            f"A file of profile {snapshot.profile.name} was changed by someone else. "
            "Heal it first, with overwrite or forget.",
        )


def _is_applied(snapshot: Snapshot, plan: EditPlan) -> bool:
    """A server that is gone has no status, so there the profile's count has to tell."""
    written = {write.metadata["name"] for write in plan.writes}
    if not all(is_current(each.server) for each in snapshot.neighbours if each.server.name in written):
        return False
    if snapshot.profile_body is None:  # the operator creates no other
        return snapshot.profile.name != names.DEFAULT_PROFILE
    counts = snapshot.profile.status.counts
    return is_current(snapshot.profile) and counts is not None and counts.servers == len(snapshot.members)
