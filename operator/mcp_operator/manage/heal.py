"""Asking the operator for a heal, and waiting to learn what came of it."""

import asyncio
import time
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.heal import Heal, HealMode, heal_value, is_due, modes_for
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import EVENTS
from mcp_operator.manage.errors import ManageError, StillWaitingError
from mcp_operator.manage.resources import POLL_SECONDS, Managed, R, is_settled, kind_of, renewed, wait_until

HEALED, REFUSED = "Healed", "HealRefused"
EVENT_SECONDS = 5  # Events are best effort, so the answer may never come
CONDITION_SECONDS = 15  # if the condition still stands by then, the problem is back

_CLEARS = {
    HealMode.OVERWRITE: ConditionType.DRIFTED,
    HealMode.FORGET: ConditionType.DRIFTED,
    HealMode.ACCEPT_TOOLS: ConditionType.TOOLS_DRIFTED,
}


class HealRefusedError(ManageError):
    pass


@dataclass(frozen=True)
class Healed:
    resource: Managed  # as it is afterwards
    message: str  # the operator's account, if the caller may read Events
    took_effect: bool  # whether the condition that this mode clears is gone


async def heal(kube: KubeClient, resource: Managed, request: Heal, seconds: float = 60) -> Healed:
    deadline = time.monotonic() + seconds
    earlier = await _answers(kube, resource)
    resource = await request_heal(kube, resource, request)
    resource = await wait_until(kube, resource, lambda now: _handled(now, request), seconds)
    if not _handled(resource, request):
        raise StillWaitingError(
            f"The operator has not handled the heal within {seconds:g} s. It stays on {resource.kind} "
            f"{resource.name} until it does. To see why, run: kubectl mcp doctor"
        )
    answer = {} if earlier is None else await _new_answer(kube, resource, earlier)
    if answer.get("reason") == REFUSED:
        raise HealRefusedError(answer["message"])
    left = deadline - time.monotonic() if request.mode == HealMode.RECONNECT else min(seconds, CONDITION_SECONDS)
    resource = await wait_until(kube, resource, lambda now: _took_effect(now, request.mode), left)
    took_effect = _took_effect(resource, request.mode)
    if request.mode == HealMode.RECONNECT:
        took_effect = took_effect and resource.status.holds(ConditionType.READY)
    return Healed(resource, answer.get("message", ""), took_effect)


async def request_heal(kube: KubeClient, resource: R, request: Heal) -> R:
    """Sets the annotation and doesn't wait."""
    if request.mode not in modes_for(resource.kind):
        if resource.kind == "McpAgent":
            raise HealRefusedError(f"{request.mode} is not for an McpAgent, whose only mode is rotate-token.")
        raise HealRefusedError(f"{request.mode} is for an McpProfile or an McpAgent. Name one, as in profile/default.")
    patch = {"metadata": {"annotations": {names.HEAL: str(request)}}}
    return renewed(resource, await kube.patch(kind_of(resource), resource.namespace, resource.name, patch))


def queued_heal(resource: Managed) -> str:
    """The mode of a heal that was asked for and that the operator hasn't handled yet. Empty if there is none."""
    request = Heal.parse(value := heal_value(resource), resource.kind)
    return request.mode if request and is_due(value, resource.status) else ""


def _handled(resource: Managed, request: Heal) -> bool:
    if request.token:
        return resource.status.last_handled_heal == str(request)
    return resource.metadata.annotations.get(names.HEAL) != str(request)


def _took_effect(resource: Managed, mode: HealMode) -> bool:
    if mode in _CLEARS:
        drifted = resource.status.condition(ConditionType.DRIFTED)
        still_forgotten = mode == HealMode.OVERWRITE and drifted and drifted.reason == Reason.FORGOTTEN
        return not (resource.status.holds(_CLEARS[mode]) or still_forgotten)
    return mode != HealMode.RECONNECT or is_settled(resource)


async def _answers(kube: KubeClient, resource: Managed) -> dict[str, Body] | None:
    """The Events about the resource's heals, by version, as a repeat may only raise a count. None if forbidden."""
    try:
        events = await kube.list_all(EVENTS, resource.namespace, fields=f"involvedObject.uid={resource.metadata.uid}")
    except ApiError as error:
        if error.status == 403:
            return None
        raise
    return {event["metadata"]["resourceVersion"]: event for event in events if event.get("reason") in (HEALED, REFUSED)}


async def _new_answer(kube: KubeClient, resource: Managed, earlier: dict[str, Body]) -> Body:
    deadline = time.monotonic() + EVENT_SECONDS
    while time.monotonic() < deadline:
        for version, event in (await _answers(kube, resource) or {}).items():
            if version not in earlier:
                return event
        await asyncio.sleep(POLL_SECONDS)
    return {}
