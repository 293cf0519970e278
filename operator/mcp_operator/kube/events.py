"""Kubernetes Events. They only inform people, so a failure to post one never stops a reconcile."""

import logging
from datetime import UTC, datetime

from mcp_operator.api import names
from mcp_operator.api.base import Resource
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import EVENTS

log = logging.getLogger(__name__)

MAX_MESSAGE = 1024


class EventRecorder:
    """An Event's name is a hash of its reason and its occasion, so that a retry doesn't post it twice.

    Unless another is given, the occasion is this message about this version of the resource.
    """

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube

    async def normal(self, about: Resource, reason: str, message: str, *, occasion: str = "") -> None:
        await self._post(about, "Normal", reason, message, occasion)

    async def warning(self, about: Resource, reason: str, message: str, *, occasion: str = "") -> None:
        await self._post(about, "Warning", reason, message, occasion)

    async def _post(self, about: Resource, severity: str, reason: str, message: str, occasion: str) -> None:
        identity = [about.metadata.uid, reason, occasion or f"{about.metadata.resource_version} {message}"]
        name = names.generated_name(about.name, names.short_hash("\n".join(identity), 16))
        now = timestamp()
        involved = {"apiVersion": names.API_VERSION, "kind": about.kind, "uid": about.metadata.uid}
        event = {
            "metadata": {"name": name, "namespace": about.namespace},
            "involvedObject": involved | {"name": about.name, "namespace": about.namespace},
            "type": severity,
            "reason": reason,
            "message": message[:MAX_MESSAGE],
            "source": {"component": names.MANAGER},
            "reportingComponent": names.MANAGER,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        failure = None
        try:
            if occasion and await self._kube.get(EVENTS, about.namespace, name):
                return
            await self._kube.create(EVENTS, event)
        except ApiError as error:
            if error.namespace_terminating:  # failures are expected while its objects are deleted
                return
            failure = error
        fields = {"kind": about.kind, "namespace": about.namespace, "name": about.name, "reason": reason}
        log.log(logging.INFO if severity == "Normal" else logging.WARNING, message, extra={"fields": fields})
        if failure and failure.status != 409:
            log.warning("can't post an Event on %s/%s: %s", about.namespace, about.name, failure)


def timestamp(*, precise: bool = False) -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ" if precise else "%Y-%m-%dT%H:%M:%SZ")
