"""Ready is derived from the other conditions by two tables, and `Reconciling` and `Stalled` follow from it."""

from collections.abc import Iterable

from mcp_operator.api.base import Condition, Status
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.kube.events import timestamp

# These don't hold, and that is what the user asked for.
ACCEPTABLE = frozenset({Reason.DISABLED, Reason.NOT_PROBED, Reason.FORGOTTEN})

# These stay until a person acts. The others may pass by themselves.
STALLING = frozenset(
    {
        Reason.INVALID_INPUT,
        Reason.DUPLICATE_SERVER_NAME,
        Reason.ID_CONFLICT,
        Reason.PROFILE_TOO_LARGE,
        Reason.GAVE_UP,
        Reason.DRIFT_DETECTED,
        Reason.TOOLS_WITHHELD,
    }
)


def summarize(needed: Iterable[Condition], well: Condition, *, stalled: bool = False) -> list[Condition]:
    """Ready, and by the kstatus convention, `Reconciling` or `Stalled` while it doesn't hold."""
    failing = next((c for c in needed if not c.holds and c.reason not in ACCEPTABLE), None)
    if not failing:
        return [well]
    why = ConditionType.STALLED if stalled or failing.reason in STALLING else ConditionType.RECONCILING
    return [
        Condition.of(ConditionType.READY, False, failing.reason, failing.message),
        Condition.of(why, True, failing.reason, failing.message),
    ]


def dated(conditions: Iterable[Condition], earlier: Status, generation: int) -> tuple[Condition, ...]:
    since = {(condition.type, condition.status): condition.last_transition_time for condition in earlier.conditions}
    now = timestamp()
    return tuple(
        condition.model_copy(
            update={
                "observed_generation": generation,
                "last_transition_time": since.get((condition.type, condition.status), now),
            }
        )
        for condition in conditions
    )
