"""Ready, `Reconciling` and `Stalled`, derived from the other conditions by what their reasons mean."""

from collections.abc import Iterable
from typing import TypeVar

from mcp_operator.api.base import Condition, Status
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.reasons import meaning_of
from mcp_operator.kube.events import timestamp

S = TypeVar("S", bound=Status)


def summarize(needed: Iterable[Condition], ready: Condition, *, stalled: bool = False) -> list[Condition]:
    """Ready, and by the kstatus convention, `Reconciling` or `Stalled` while it doesn't hold."""
    failing = next((c for c in needed if not c.holds and not meaning_of(c.reason).fine), None)
    if not failing:
        return [ready]
    why = ConditionType.STALLED if stalled or meaning_of(failing.reason).stalled else ConditionType.RECONCILING
    return [
        Condition.of(ConditionType.READY, False, failing.reason, failing.message),
        Condition.of(why, True, failing.reason, failing.message),
    ]


def not_ready(earlier: S, generation: int, reason: Reason, message: str, *others: Condition) -> S:
    """A stored status, made unready. Its other conditions stay, with the generation that they describe."""
    failing = Condition.of(ConditionType.READY, False, reason, message)
    new = dated([*summarize([failing], failing), *others], earlier, generation)
    replaced = {ConditionType.RECONCILING, ConditionType.STALLED, *(condition.type for condition in new)}
    kept = (condition for condition in earlier.conditions if condition.type not in replaced)
    return earlier.model_copy(update={"observed_generation": generation, "conditions": (*new, *kept)})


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
