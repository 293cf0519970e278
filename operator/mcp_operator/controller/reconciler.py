"""What the reconcilers of all kinds share: each way that a reconcile can end leads to the one status write here."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Generic

from mcp_operator.api.base import Status
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.heal.annotation import heal_fields, remove_bare_heal
from mcp_operator.controller.keys import Key
from mcp_operator.controller.request import R, ReconcileRequest
from mcp_operator.controller.result import Done, Requeue, Result, Stalled, Waiting
from mcp_operator.controller.status.conditions import not_ready
from mcp_operator.controller.status.write import write_status
from mcp_operator.kube.client import ApiError, StaleReadError, is_transient
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.lease import LeaseLost

WAITING_GRACE_SECONDS = 10.0
QUIET_RETRIES = 5  # a conflict or an overloaded API server shows in the status only after this many


class Reconciler(ABC, Generic[R]):
    """The base of a kind's reconciler. A subclass returns results, and neither writes its status nor enqueues."""

    def __init__(self, context: ControllerContext, informer: Informer[R]) -> None:
        self._context = context
        self._state = context.state
        self._informer: Informer[R] = informer

    @abstractmethod
    async def reconcile(self, request: ReconcileRequest[R]) -> Result:
        """Makes the cluster match the resource. An exception is reported as ReconcileFailed, and retried."""

    @abstractmethod
    def forget(self, key: Key) -> None:
        """Drops what is remembered of a resource that is gone."""

    @abstractmethod
    async def announce(self, request: ReconcileRequest[R], status: Status) -> None:
        """Posts Events for what is new in a status that is about to be written."""

    def unfinished(self, resource: R, reason: Reason, message: str) -> Status:
        """The status of a reconcile that could not work out a whole one."""
        return not_ready(resource.status, resource.metadata.generation, reason, message)

    async def __call__(self, key: Key) -> Result:
        resource, request = self._informer.get(key.namespace, key.name), None
        try:
            with self._context.reference_cache.reading(key, key.namespace) as objects:
                if not resource or resource.metadata.deletion_timestamp:
                    self._context.debouncer.forget(key)
                    self.forget(key)
                    return Done()
                request = ReconcileRequest(key, resource, objects, resource.status)
                result = await self.reconcile(request)
            status = self._status_for(request, result)
            if status:
                await self._write(request, status)
        except LeaseLost:
            raise
        except Exception as error:
            if request and (not is_transient(error) or self._context.queue.failures(key) >= QUIET_RETRIES):
                with suppress(ApiError, StaleReadError):  # the first error is the one to log and to retry
                    await self._write(request, self._failed(request.resource, error))
            raise
        if status:
            await remove_bare_heal(self._context.kube, self._informer, request.resource, request.heals)
        if request.heal_error:
            raise request.heal_error
        return result

    def _status_for(self, request: ReconcileRequest[R], result: Result) -> Status | None:
        resource, debouncer = request.resource, self._context.debouncer
        if not isinstance(result, Waiting):
            debouncer.stop_waiting(request.key)
        match result:
            case Done(status) | Requeue(status):
                return status
            case Stalled(reason, message):
                return self.unfinished(resource, reason, message)
            case Waiting(on):
                observed = resource.status.observed_generation
                if observed == resource.metadata.generation:  # as after a restart: the stored status still applies
                    return None
                if debouncer.within_grace(request.key, on, WAITING_GRACE_SECONDS):
                    return None
                status = self.unfinished(resource, Reason.PROGRESSING, f"Waiting for {on}.")
                return status.model_copy(update={"observed_generation": observed})

    def _failed(self, resource: R, error: Exception) -> Status:
        """The text of an unexpected exception may hold a Secret's value, so only its type is shown."""
        expected = isinstance(error, ApiError | StaleReadError | ReasonedError)
        cause = (
            str(error)[:1000] if expected else f"an internal error ({type(error).__name__}). See the operator's log."
        )
        return self.unfinished(resource, Reason.RECONCILE_FAILED, f"The operator failed, and will try again: {cause}")

    async def _write(self, request: ReconcileRequest[R], status: Status) -> None:
        status = status.model_copy(update=heal_fields(request.heals))
        if status != request.resource.status:
            await self.announce(request, status)
            await write_status(self._context.kube, self._informer, request.resource, status)
