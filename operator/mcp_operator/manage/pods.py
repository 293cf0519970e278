"""Finding where a server or a gateway runs, and reading its output."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

import orjson

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.kinds import PODS
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.resources import read_profile
from mcp_operator.workloads.workload import Component, Workload


class NoPodError(ManageError):
    """There is no pod to read from, because the local runner is in use."""


@dataclass(frozen=True)
class Pod:
    """A server's or a gateway's pod, with the name of its main container."""

    namespace: str
    name: str
    container: str
    running: bool
    ready: bool
    failed_init_container: str = ""  # one that keeps the main container from starting

    @classmethod
    def from_body(cls, body: Body, container: str) -> "Pod":
        metadata, status = body["metadata"], body.get("status", {})
        conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
        running, ready = status.get("phase") == "Running", conditions.get("Ready") == "True"
        inits = status.get("initContainerStatuses", []) if status.get("phase") == "Pending" else []
        failed = next((each["name"] for each in inits if _has_failed(each)), "")
        return cls(metadata["namespace"], metadata["name"], container, running, ready, failed)


def _has_failed(container: Body) -> bool:
    exit_code = container.get("state", {}).get("terminated", {}).get("exitCode")
    return not container.get("ready") and bool(exit_code or container.get("restartCount"))


@dataclass(frozen=True)
class LogSource:
    """A pod whose log is read, and the servers whose lines are kept. With none named, every line is kept."""

    pod: Pod
    only_servers: tuple[str, ...] = ()


@dataclass(frozen=True)
class LogOptions:
    """The flags of `kubectl logs` that are supported."""

    follow: bool = False
    previous: bool = False
    tail: int | None = None


def gateway_url(profile: McpProfile) -> str:
    if not profile.status.gateway:
        raise ManageError(f"Profile {profile.name} has no gateway yet. To see why, run: kubectl mcp doctor")
    return profile.status.gateway.url


def runs_in_pods(profile: McpProfile) -> bool:
    return gateway_url(profile) == Workload.of_gateway(profile).origin


async def gateway_pods(kube: KubeClient, profile: McpProfile) -> list[Pod]:
    """The running replicas, if there are any. An evicted pod can stay listed for weeks, and answers nothing."""
    pods = await _find_pods(kube, profile.namespace, "gateway", profile.name)
    return [pod for pod in pods if pod.running] or pods


async def _find_pods(kube: KubeClient, namespace: str, component: Component, owner: str) -> list[Pod]:
    """Newest first, without those that are being deleted."""
    bodies = await kube.list_all(PODS, namespace, labels=names.selector(names.own_labels(component, owner)))
    bodies.sort(key=lambda body: body["metadata"]["creationTimestamp"], reverse=True)
    return [Pod.from_body(body, component) for body in bodies if "deletionTimestamp" not in body["metadata"]]


async def log_sources(kube: KubeClient, resource: McpServer | McpProfile) -> list[LogSource]:
    """A hosted server's own pod. For a remote server or a profile, every replica of the gateways."""
    namespace = resource.namespace
    about: tuple[str, ...] = ()
    if isinstance(resource, McpProfile):
        profiles = [resource]
    elif resource.spec.in_agent:
        raise ManageError(f"{resource.name} has runIn: Agent, so its output is in the agent's own log.")
    else:
        profiles = [await read_profile(kube, namespace, each) for each in resource.status.profiles]
        about = resource.name, resource.server_name  # connections log the name, calls the serverName
    if profiles and not runs_in_pods(profiles[0]):
        raise NoPodError(
            f"The local runner has no pods: the output of {resource.name} is in that of `mcp-operator run`."
        )
    if isinstance(resource, McpServer) and not resource.spec.is_remote:
        sources = [LogSource(pod) for pod in await _find_pods(kube, namespace, "server", resource.name)][:1]
    else:
        pods = [pod for each in profiles for pod in await gateway_pods(kube, each)]
        sources = [LogSource(pod, about) for pod in pods]
    if not sources:
        why = resource.status.message if isinstance(resource, McpServer) else ""
        raise ManageError(f"{resource.name} has no pod. {why or 'To see why, run: kubectl mcp doctor'}")
    return sources


async def read_log(kube: KubeClient, source: LogSource, options: LogOptions) -> AsyncIterator[str]:
    pod = source.pod
    query = {
        "container": pod.failed_init_container or pod.container,
        "follow": "true" * options.follow,
        "previous": "true" * options.previous,
        "tailLines": "" if options.tail is None else str(options.tail),
    }
    path = PODS.path(pod.namespace, pod.name, "log")
    async with kube.open("GET", path, query=query, accept="*/*", seconds=None) as reply:
        async for line in reply.content:
            if not source.only_servers or _logged_server(line) in source.only_servers:
                yield line.decode(errors="replace").rstrip("\r\n")


def _logged_server(line: bytes) -> object:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    return record.get("server") if isinstance(record, dict) else None
