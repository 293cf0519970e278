"""What the current spec asks of one slot, and how that differs from what the slot runs."""

from dataclasses import dataclass
from typing import Self

from mcp_operator.api.base import Body
from mcp_operator.contract.config import CONFIG_FILE, BridgeConfig, BridgeTarget, ToolPolicy, Upstream
from mcp_operator.controller.resolve import ResolvedServer
from mcp_operator.controller.runtime.pods.observed import ObservedObject
from mcp_operator.workloads.bridge import bridge_pod
from mcp_operator.workloads.deployment import fingerprint, install_fingerprint, process_fingerprint
from mcp_operator.workloads.hosted import HostedCommand, hosted_pod
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import Workload


@dataclass(frozen=True, repr=False)
class ServerVersion:
    """The pod, the Secret and the upstream that run one spec in one slot."""

    workload: Workload
    token: str
    files: dict[str, bytes]  # of its Secret
    pod: Body
    upstream: Upstream  # before it is tied to a pod

    @classmethod
    def of(cls, resolved: ResolvedServer, workload: Workload, token: str, settings: PodSettings) -> Self:
        """Raises ReasonedError for a misshapen podTemplate."""
        server = resolved.server
        if not server.spec.is_stdio:
            command = HostedCommand.of(server, resolved.args, resolved.env, resolved.restart)
            pod = hosted_pod(server, settings, command, token, workload.slot)
            hosted = resolved.http_target(hosted_at=workload.origin + server.spec.path)
            return cls(workload, token, command.secret_values, pod, resolved.upstream(hosted))
        # What only the gateway applies is left out, so that a change to it leaves the process alone.
        process = resolved.upstream(resolved.stdio_target()).but(tools=ToolPolicy(), tool_call_timeout_ms=60_000)
        files = {CONFIG_FILE: BridgeConfig(upstream=process, token=token).pack()}
        bridge = BridgeTarget(kind="bridge", url=workload.origin, token=token, revision=process.revision)
        return cls(workload, token, files, bridge_pod(server, settings, workload.slot), resolved.upstream(bridge))


@dataclass(frozen=True)
class Change:
    """What differs between the version that a slot runs and the one that is wanted."""

    pod: bool  # the image, the template or the install's settings
    process: bool  # the command, its arguments or its environment
    from_install: bool  # the pod differs, and the resource asks for the same pod as before

    @classmethod
    def between(cls, running: ObservedObject, serving: Upstream, wanted: ServerVersion, settings: PodSettings) -> Self:
        differs = running.pod_revision != fingerprint(wanted.pod)
        edited = running.is_edited_by(wanted.workload)
        before, now = serving.target, wanted.upstream.target
        if isinstance(now, BridgeTarget):
            process = not isinstance(before, BridgeTarget) or before.revision != now.revision
            return cls(differs, process, differs and not edited)
        # A hosted server's process is part of its pod, so neither can be replaced without the other.
        process = differs and running.process != process_fingerprint(wanted.pod)
        pod = differs and (edited or not process or running.install != install_fingerprint(settings))
        return cls(pod, process, pod and not edited and not process)
