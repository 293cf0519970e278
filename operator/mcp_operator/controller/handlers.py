"""The kopf handlers, one for each kind that is watched.

An apply travels one way from here:

    handlers     pass the event to the kind's informer
    state        stores the change, and enqueues what depends on it
    namespace    plans which server gets which row
    profile      configures the gateway, and writes the files
    server       runs the server, and reads the gateway's report
    agents       provides an McpAgent's Secret, and reads whether the gateway has loaded it
    reconciler   writes the status that each reconcile's result calls for

Only `on.event` is used: kopf's change handlers copy the spec into an annotation, and its daemons add a finalizer.
"""

from collections.abc import Callable
from typing import Any

import kopf

from mcp_operator.api.names import GROUP, VERSION
from mcp_operator.kube.kinds import (
    AGENTS,
    DEPLOYMENTS,
    DISRUPTION_BUDGETS,
    NETWORK_POLICIES,
    PODS,
    PROFILES,
    SERVERS,
    SERVICES,
    Kind,
)

# Hands an event from kopf's thread to the informer of that kind.
Deliver = Callable[[Kind, kopf.RawEvent], None]


def watch_resources(registry: kopf.OperatorRegistry, deliver: Deliver) -> None:
    """The kinds that users apply."""

    @kopf.on.event(GROUP, VERSION, "mcpservers", registry=registry)
    async def on_server(event: kopf.RawEvent, **_: Any) -> None:
        deliver(SERVERS, event)

    @kopf.on.event(GROUP, VERSION, "mcpprofiles", registry=registry)
    async def on_profile(event: kopf.RawEvent, **_: Any) -> None:
        deliver(PROFILES, event)


def watch_agents(registry: kopf.OperatorRegistry, deliver: Deliver) -> None:
    """Separate from the others, because an upgrade may leave this CRD uninstalled."""

    @kopf.on.event(GROUP, VERSION, "mcpagents", registry=registry)
    async def on_agent(event: kopf.RawEvent, **_: Any) -> None:
        deliver(AGENTS, event)


def watch_workloads(registry: kopf.OperatorRegistry, deliver: Deliver) -> None:
    """The kinds that the pods runner generates. The local runner needs no rights on them."""

    @kopf.on.event("apps", "v1", "deployments", registry=registry)
    async def on_deployment(event: kopf.RawEvent, **_: Any) -> None:
        deliver(DEPLOYMENTS, event)

    @kopf.on.event("", "v1", "pods", registry=registry)
    async def on_pod(event: kopf.RawEvent, **_: Any) -> None:
        deliver(PODS, event)

    @kopf.on.event("", "v1", "services", registry=registry)
    async def on_service(event: kopf.RawEvent, **_: Any) -> None:
        deliver(SERVICES, event)

    @kopf.on.event("networking.k8s.io", "v1", "networkpolicies", registry=registry)
    async def on_network_policy(event: kopf.RawEvent, **_: Any) -> None:
        deliver(NETWORK_POLICIES, event)

    @kopf.on.event("policy", "v1", "poddisruptionbudgets", registry=registry)
    async def on_disruption_budget(event: kopf.RawEvent, **_: Any) -> None:
        deliver(DISRUPTION_BUDGETS, event)
