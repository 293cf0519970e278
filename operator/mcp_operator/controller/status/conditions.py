"""Ready, `Reconciling` and `Stalled`, derived from the other conditions by what their reasons mean."""

from collections.abc import Iterable

from mcp_operator.api.base import Condition, Status
from mcp_operator.api.conditions import ConditionType
from mcp_operator.api.reasons import meaning_of
from mcp_operator.kube.events import timestamp


def summarize(needed: Iterable[Condition], well: Condition, *, stalled: bool = False) -> list[Condition]:
    """Ready, and by the kstatus convention, `Reconciling` or `Stalled` while it doesn't hold."""
    failing = next((c for c in needed if not c.holds and not meaning_of(c.reason).fine), None)
    if not failing:
        return [well]
    why = ConditionType.STALLED if stalled or meaning_of(failing.reason).stalled else ConditionType.RECONCILING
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
