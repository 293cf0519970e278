"""Reading the three kinds as models, and waiting for the operator to catch up with them."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar, cast

from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body, Metadata
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.reasons import meaning_of
from mcp_operator.api.server import McpServer
from mcp_operator.contract.login import login_advice
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.data import config_map_data
from mcp_operator.kube.kinds import AGENTS, CONFIG_MAPS, PROFILES, SERVERS, Kind
from mcp_operator.manage.errors import ManageError, NotFoundError
from mcp_operator.render.handwritten import Layer, load_layer

Managed = McpServer | McpProfile | McpAgent
R = TypeVar("R", bound=Managed)

POLL_SECONDS = 0.2
NO_CRDS = "This cluster doesn't have mcp-operator's CRDs. Install the operator, or choose a cluster with --context."
NO_AGENT_CRD = "This cluster doesn't have the CRD of McpAgent. Upgrade the chart, or run: kubectl apply -f crds/"


async def list_bodies(kube: KubeClient, kind: Kind, namespace: str, labels: str = "") -> list[Body]:
    """An empty namespace means all of them."""
    try:
        return await kube.list_all(kind, namespace, labels=labels)
    except ApiError as error:
        if error.status == 404:
            raise ManageError(NO_AGENT_CRD if kind == AGENTS else NO_CRDS) from error
        raise


async def read_body(kube: KubeClient, kind: Kind, namespace: str, name: str) -> Body:
    if not name:
        raise NotFoundError(f"The {kind.name}'s name is empty.")
    try:
        return await kube.request("GET", kind.path(namespace, name))
    except ApiError as error:
        if error.status != 404:
            raise
        if kind.plural not in error.message:
            raise ManageError(NO_AGENT_CRD if kind == AGENTS else NO_CRDS) from error
        raise NotFoundError(
            f"There is no {kind.name} {name} in namespace {namespace}. Check the name and the namespace."
        ) from error


async def read_servers(kube: KubeClient, namespace: str) -> list[McpServer]:
    return [McpServer.read(body) for body in await list_bodies(kube, SERVERS, namespace)]


async def read_profiles(kube: KubeClient, namespace: str) -> list[McpProfile]:
    return [McpProfile.read(body) for body in await list_bodies(kube, PROFILES, namespace)]


async def read_agents(kube: KubeClient, namespace: str) -> list[McpAgent]:
    return [McpAgent.read(body) for body in await list_bodies(kube, AGENTS, namespace)]


async def read_agent(kube: KubeClient, namespace: str, name: str) -> McpAgent:
    return McpAgent.read(await read_body(kube, AGENTS, namespace, name))


async def read_server(kube: KubeClient, namespace: str, name: str) -> McpServer:
    return McpServer.read(await read_body(kube, SERVERS, namespace, name))


async def read_profile(kube: KubeClient, namespace: str, name: str) -> McpProfile:
    return McpProfile.read(await read_body(kube, PROFILES, namespace, name))


async def read_hand_written(kube: KubeClient, profile: McpProfile) -> Layer | None:
    """The profile's hand-written layer, if it names a ConfigMap. Raises ReasonedError as `load_layer` does."""
    reference = profile.spec.hand_written.config_map_key_ref
    if not reference:
        return None
    return load_layer(reference, config_map_data(await kube.get(CONFIG_MAPS, profile.namespace, reference.name)))


def kind_of(resource: Managed) -> Kind:
    return next(kind for kind in (SERVERS, PROFILES, AGENTS) if kind.name == resource.kind)


def renewed(resource: R, body: Body) -> R:
    """A newer body of this resource, as its model."""
    return cast(R, type(resource).read(body))


async def wait_until(kube: KubeClient, resource: R, reached: Callable[[R], object], seconds: float) -> R:
    """The resource once it has `reached` that state, or as it is when the time is up. Needs only the right to get."""
    deadline = time.monotonic() + seconds
    while not reached(resource) and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
        resource = renewed(resource, await read_body(kube, kind_of(resource), resource.namespace, resource.name))
    return resource


def is_current(resource: Managed) -> bool:
    """Whether the status speaks of the spec as it is now."""
    return resource.status.observed_generation == resource.metadata.generation


def is_ready(resource: Managed) -> bool:
    return is_current(resource) and resource.status.holds(ConditionType.READY)


def is_settled(resource: Managed) -> bool:
    """Ready, or not ready for a reason that waiting is unlikely to fix."""
    ready = resource.status.condition(ConditionType.READY)
    return is_current(resource) and ready is not None and not meaning_of(ready.reason).during_start


def wants_login(resource: Managed) -> bool:
    """Also of a server that is Ready, where only some calls need a login or more scopes."""
    return isinstance(resource, McpServer) and login_advice(resource.name) in resource.status.message


def headline(resource: Managed) -> tuple[str, str]:
    """The reason and the message that a person should see first. An outdated status is never passed off as current."""
    status = resource.status
    ready = status.condition(ConditionType.READY)
    if ready is None or not is_current(resource):
        return "Pending", "The operator has not seen this spec yet. If that lasts, run: kubectl mcp doctor"
    caveats = (each for each in status.conditions if meaning_of(each.reason).caveat)
    telling = next(caveats, ready) if ready.reason == Reason.READY else ready
    return telling.reason, with_previous_version(resource, telling.message)


def with_previous_version(resource: Managed, message: str) -> str:
    """A message about a server's current spec, after the fact that agents still get answers, if they do."""
    return f"{previous_version_note(resource)} {message}".strip()


def previous_version_note(resource: Managed) -> str:
    """Empty unless agents get their answers from the version before the current spec."""
    serving = resource.status.condition(ConditionType.SERVING)
    return serving.message if serving and serving.reason == Reason.PREVIOUS else ""


def gitops_manager(metadata: Metadata) -> str:
    """`Argo CD` or `Flux` if that will undo a change made here, else nothing."""
    groups = {key.partition("/")[0] for key in (*metadata.labels, *metadata.annotations)}
    if "argocd.argoproj.io" in groups:
        return "Argo CD"
    return "Flux" if groups & {"kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"} else ""
