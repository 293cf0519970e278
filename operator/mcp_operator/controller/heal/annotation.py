"""How the status records that the heal annotation was handled."""

from mcp_operator.api import names
from mcp_operator.api.base import Status
from mcp_operator.api.heal import Heal
from mcp_operator.controller.request import R
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.informer import Informer

EARLIER_HEALS_KEPT = 20


def as_handled(status: Status, heal: Heal, value: str) -> Status:
    if not heal.token:
        return status.model_copy(update={"handled_bare_heal": value})
    last = [names.short_hash(status.last_handled_heal)] if status.last_handled_heal else []
    earlier = (*status.earlier_heals, *last)[-EARLIER_HEALS_KEPT:]
    return status.model_copy(update={"last_handled_heal": value, "earlier_heals": earlier})


def heal_fields(status: Status) -> dict[str, object]:
    fields = ("last_handled_heal", "earlier_heals", "handled_bare_heal", "reconnected_at")
    return {field: getattr(status, field) for field in fields}


async def remove_bare_heal(kube: KubeClient, informer: Informer[R], resource: R, heals: Status) -> None:
    """Removes a handled value that has no token, and then its mark in the status, so that it can be given again."""
    if not heals.handled_bare_heal:
        return
    for subresource, path in (
        ("", "/metadata/annotations/" + names.HEAL.replace("/", "~1")),
        ("status", "/status/handledBareHeal"),
    ):
        patch = [{"op": "test", "path": path, "value": heals.handled_bare_heal}, {"op": "remove", "path": path}]
        try:
            informer.put(
                await kube.patch(informer.kind, resource.namespace, resource.name, patch, subresource=subresource)
            )
        except ApiError as error:
            # A failed `test` is a 422 with no cause: the value is gone or differs. A policy's refusal has causes.
            if error.status != 404 and (error.status != 422 or error.causes):
                raise
