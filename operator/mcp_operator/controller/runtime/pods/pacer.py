"""Paces changes that come from the install, which would otherwise replace every pod at once.

A change goes to one workload first, then to `maxConcurrentUpdates` at a time, and pauses while one of them fails.
Servers and gateways have separate settings, so each of the two has its own first workload. Each workload's progress
is a label on its Deployments, so a pause outlasts a restart of the operator.
"""

from dataclasses import dataclass
from time import monotonic

from mcp_operator.api import names
from mcp_operator.api.names import UpdateState
from mcp_operator.controller import metrics
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.kube.kinds import DEPLOYMENTS
from mcp_operator.workloads.deployment import install_fingerprint
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import SLOTS, Workload

RECHECK_SECONDS = 30  # for a turn that is freed with no reconcile, as by a deletion
HEAD_START_SECONDS = 10  # for a workload that can overlap to be the first, before one whose failure is an outage

# The namespace, the component, and the owner's uid, which a re-created resource doesn't share.
_Key = tuple[str, str, str]


@dataclass
class _Update:
    """One workload's progress with a change from the install."""

    state: UpdateState
    deployments: set[str]


class UpdatePacer:
    """Decides which workloads may take a change from the install now."""

    def __init__(self, context: ControllerContext, workloads: WorkloadCache, settings: PodSettings) -> None:
        self._kube = context.kube
        self._events = context.events
        self._workloads = workloads
        self._limit = settings.max_concurrent_updates
        self._install = install_fingerprint(settings)
        self._updates: dict[_Key, _Update] = {}  # in progress or failed
        self._waiting: dict[_Key, tuple[Workload, bool]] = {}  # with whether it can overlap
        self._proven: set[str] = set()  # the components on which these settings have worked
        self._turn_freed_at = 0.0

    def load(self) -> None:
        """Reads the progress that an earlier operator stored. Call it once the Deployments are listed."""
        for deployment in self._workloads.objects[DEPLOYMENTS]:
            state, is_current = deployment.update, deployment.update_to == self._install
            if state == UpdateState.DONE and is_current:
                self._proven.add(deployment.workload[1])
            elif state in (UpdateState.IN_PROGRESS, UpdateState.FAILED) and deployment.owners:
                key = (*deployment.workload[:2], deployment.owners[0])
                update = self._updates.setdefault(key, _Update(UpdateState.IN_PROGRESS, set()))
                update.deployments.add(deployment.name)
                if state == UpdateState.FAILED and is_current:
                    update.state = UpdateState.FAILED
        self._turn_freed_at = monotonic()
        metrics.UPDATES_PAUSED.set_function(lambda: self._is_paused)

    def is_updating(self, workload: Workload) -> bool:
        return _key(workload) in self._updates

    async def admit(self, workload: Workload, works: bool, overlaps: bool = True) -> bool:
        """Whether the workload may take the change now. If not, its owner is reconciled again when it may.

        One that doesn't work takes no turn, because the change may fix it and its failure would prove nothing.
        """
        key = _key(workload)
        if key in self._updates:
            return True
        running = len(self._existing_updates())
        is_safe = not self._is_paused and (workload.component in self._proven or not running)
        if not is_safe or (works and running >= self._limit):
            self._waiting[key] = workload, overlaps
            self._workloads.recheck(workload, RECHECK_SECONDS)
            return False
        self._waiting.pop(key, None)
        head_start = self._turn_freed_at + HEAD_START_SECONDS - monotonic()
        if works and not overlaps and workload.component not in self._proven and head_start > 0:
            self._waiting[key] = workload, overlaps
            self._workloads.recheck(workload, head_start)
            return False
        if works:
            self._updates[key] = _Update(UpdateState.IN_PROGRESS, _deployment_names(workload))
            try:
                await self._store(workload, UpdateState.IN_PROGRESS)
            except BaseException:
                self._updates.pop(key, None)
                raise
        return True

    async def observe(self, workload: Workload, *, proven: bool, failure: str) -> None:
        """Records whether the change has worked or failed on a workload that was admitted."""
        if not (update := self._updates.get(_key(workload))):
            return
        update.deployments = _deployment_names(workload)
        if proven:
            await self._store(workload, UpdateState.DONE)
            self._proven.add(workload.component)
            self.forget(workload)
        elif failure:
            was_failed, update.state = update.state == UpdateState.FAILED, UpdateState.FAILED
            await self._store(workload, UpdateState.FAILED)
            if not was_failed:
                message = f"A change to the install's settings failed here, so no other workload gets it. {failure}"
                await self._events.warning(workload.owner, "UpdatesPaused", message, occasion=self._install)
        else:
            await self._store(workload, update.state)

    def forget(self, workload: Workload) -> None:
        self._waiting.pop(_key(workload), None)
        if self._updates.pop(_key(workload), None):
            self._turn_freed_at = monotonic()
            overlapping_first = sorted(self._waiting, key=lambda key: not self._waiting[key][1])
            for component in ("gateway", "server"):
                for key in [key for key in overlapping_first if key[1] == component][: self._limit]:
                    self._workloads.recheck(self._waiting.pop(key)[0], 0)

    @property
    def _is_paused(self) -> bool:
        return any(update.state == UpdateState.FAILED for update in self._existing_updates())

    def _existing_updates(self) -> list[_Update]:
        deployments = self._workloads.objects[DEPLOYMENTS]
        return [
            update
            for (namespace, _, owner), update in list(self._updates.items())
            if any((found := deployments.get(namespace, name)) and owner in found.owners for name in update.deployments)
        ]

    async def _store(self, workload: Workload, state: UpdateState) -> None:
        deployments = self._workloads.objects[DEPLOYMENTS]
        patch = {"metadata": {"labels": {names.UPDATE: state}, "annotations": {names.UPDATE_TO: self._install}}}
        for name in sorted(_deployment_names(workload)):
            found = deployments.get(workload.namespace, name)
            if found and (found.update, found.update_to) != (state, self._install):
                deployments.put(await self._kube.patch(DEPLOYMENTS, workload.namespace, name, patch), notify=False)


def _key(workload: Workload) -> _Key:
    return workload.namespace, workload.component, workload.owner.metadata.uid


def _deployment_names(workload: Workload) -> set[str]:
    return {workload.in_slot(slot).name for slot in SLOTS}
