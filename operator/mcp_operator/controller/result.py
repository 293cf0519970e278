"""How a reconcile ended. The result decides which status is written, and when the next reconcile is."""

from dataclasses import dataclass

from mcp_operator.api.base import Status
from mcp_operator.api.conditions import Reason
from mcp_operator.kube.workqueue import Priority


@dataclass(frozen=True)
class Done:
    """Nothing is left to do until something changes. A namespace and a deleted resource have no status."""

    status: Status | None = None


@dataclass(frozen=True)
class Requeue:
    """Reconcile again in `after` seconds. With no status, the stored one stands until then."""

    status: Status | None = None
    after: float = 0
    priority: Priority | None = None  # the usual one for the key, unless set


@dataclass(frozen=True)
class Waiting:
    """Another part has to act first, and the state store enqueues this resource when it has.

    Most waits last milliseconds, so the status names what is awaited only after a grace period.
    """

    on: str  # completes the sentence "Waiting for ..."


@dataclass(frozen=True)
class Stalled:
    """Nothing can be done until a person changes the resource."""

    reason: Reason
    message: str


Result = Done | Requeue | Waiting | Stalled

WAITING_FOR_PLAN = Waiting("the plan of its namespace")
