"""The one status write."""

from mcp_operator.api.base import Body, Status
from mcp_operator.controller.request import R
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.informer import Informer


async def write_status(kube: KubeClient, informer: Informer[R], resource: R, status: Status) -> None:
    """Replaces the whole status, unless the resource has been re-created. A user's edit never conflicts with it."""
    patch: list[Body] = [
        {"op": "test", "path": "/metadata/uid", "value": resource.metadata.uid},
        {"op": "add", "path": "/status", "value": status.to_body()},
    ]
    try:
        written = await kube.patch(informer.kind, resource.namespace, resource.name, patch, subresource="status")
    except ApiError as error:
        if error.status != 404:
            raise
    else:
        informer.put(written)
