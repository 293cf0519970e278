"""The checks of `doctor`. They run in dependency order, so that the first failure is the one to fix."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Literal

from mcp_operator.api import names
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.conditions import ConditionType, Reason, name_some
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.reasons import meaning_of
from mcp_operator.api.server import McpServer
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import AGENTS, DEPLOYMENTS, PROFILES, SERVERS
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.operator_state import operator_state, wait_for_renewal
from mcp_operator.manage.resources import (
    NO_AGENT_CRD,
    NO_CRDS,
    Managed,
    headline,
    is_current,
    is_ready,
    read_agents,
    read_profiles,
    read_servers,
    wants_login,
    with_previous_version,
)

Level = Literal["ok", "unknown", "warning", "error"]

CATCH_UP_SECONDS = 3  # how long to wait for a busy operator to write the statuses

# Verb, API group, resource, and the commands that need it.
_RIGHTS = (
    *(("get", names.GROUP, kind.plural, "any command that names one") for kind in (SERVERS, PROFILES, AGENTS)),
    ("list", names.GROUP, SERVERS.plural, "list, diff"),
    ("list", names.GROUP, PROFILES.plural, "list profiles"),
    ("list", names.GROUP, AGENTS.plural, "list agents"),
    ("patch", names.GROUP, AGENTS.plural, "enable, disable and heal of an agent"),
    ("create", names.GROUP, SERVERS.plural, "add"),
    ("delete", names.GROUP, SERVERS.plural, "remove"),
    ("patch", names.GROUP, SERVERS.plural, "enable, disable, heal"),
    ("patch", names.GROUP, PROFILES.plural, "heal"),
    ("get", "", "configmaps", "tools, diff"),
    ("list", "", "configmaps", "search"),
    ("list", "", "events", "the operator's answer to a heal"),
    ("create", "", "secrets", "add with a credential, login"),
    ("get", "", "secrets", "call, usage, login"),
    ("patch", "", "secrets", "login, logout"),
    ("delete", "", "secrets", "remove with a credential, logout"),
    ("create", "", "serviceaccounts/token", "--as, for an agent with a ServiceAccount"),
    ("list", "", "pods", "call, logs, usage"),
    ("get", "", "pods/portforward", "call, usage"),
    ("create", "", "pods/portforward", "call, usage"),
    ("get", "", "pods/log", "logs"),
)

_FILE_FIX = "kubectl mcp diff {name} -n {namespace}"


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    level: Level
    subject: str
    message: str
    detail: str = ""
    command: str = ""  # the one to run next


async def run_checks(kube: KubeClient, namespace: str) -> AsyncIterator[Finding]:
    """Checks `namespace`, or every namespace if it is empty. Nothing is changed."""
    try:
        version = (await kube.request("GET", "/version"))["gitVersion"]
        yield Finding("ok", "cluster", f"Kubernetes {version} at {kube.cluster_config.server}")
        yield (crds := await _check_crds(kube))
        if crds.level == "error":
            return
        resources, refusal = await _read_all(kube, namespace)
        if not refusal:
            await wait_for_renewal(kube, namespace)
            yield (operator := await check_operator(kube, namespace, resources))
        yield await _check_rights(kube, namespace)
        for update in await _check_updates(kube, namespace):
            yield update
    except ApiError as error:
        yield Finding("error", "cluster", f"{error.message.rstrip('.')}. Check the kubeconfig and --context.")
        return
    if refusal:
        yield Finding("error", "servers", refusal)
        return
    for resource in resources:
        if finding := _check_resource(resource, qualified=not namespace):
            yield finding
    servers = [each for each in resources if isinstance(each, McpServer)]
    ready = sum(is_current(each) and each.status.holds(ConditionType.READY) for each in servers)
    yield _count_ready("servers", ready, len(servers), operator)
    if agents := [each for each in resources if isinstance(each, McpAgent)]:
        yield _count_ready("agents", sum(map(is_ready, agents)), len(agents), operator)


def _count_ready(subject: str, ready: int, total: int, operator: Finding) -> Finding:
    if total and operator.level != "ok":
        return Finding("unknown", subject, f"{ready} of {total} were ready when the operator last reported")
    return Finding("ok" if ready == total else "warning", subject, f"{ready} of {total} are ready")


async def _check_crds(kube: KubeClient) -> Finding:
    """Discovery is open to every user, unlike the CRDs themselves."""
    try:
        served = {each["name"] for each in (await kube.request("GET", f"/apis/{names.API_VERSION}"))["resources"]}
    except ApiError as error:
        if error.status != 404:
            raise
        return Finding("error", "CRDs", NO_CRDS)
    if missing := [kind.name for kind in (SERVERS, PROFILES) if kind.plural not in served]:
        return Finding("error", "CRDs", f"The CRD of {missing[0]} is missing. Apply crds/ again.")
    if AGENTS.plural not in served:
        return Finding("warning", "CRDs", NO_AGENT_CRD)
    return Finding("ok", "CRDs", f"McpServer, McpProfile and McpAgent, {names.API_VERSION}")


async def _read_all(kube: KubeClient, namespace: str) -> tuple[list[Managed], str]:
    """The resources, or else why the caller may not read them."""
    resources: list[Managed] = []
    try:
        for _ in range(CATCH_UP_SECONDS):
            resources = [*await read_profiles(kube, namespace), *await read_servers(kube, namespace)]
            resources += await _readable_agents(kube, namespace)
            if all(map(is_current, resources)):
                break
            await asyncio.sleep(1)
    except ApiError as error:
        if error.status != 403:
            raise
        return [], error.message
    return resources, ""


async def _readable_agents(kube: KubeClient, namespace: str) -> list[McpAgent]:
    """None if their CRD or the right to list them is missing, each of which has a check of its own."""
    try:
        return await read_agents(kube, namespace)
    except ManageError:
        return []
    except ApiError as error:
        if error.status != 403:
            raise
        return []


async def check_operator(kube: KubeClient, namespace: str, resources: Sequence[Managed]) -> Finding:
    found = await operator_state(kube, namespace, [each for each in resources if isinstance(each, McpProfile)])
    if found.state == "stopped" or found.likely_stopped:
        return Finding("error", "operator", found.message, command=found.command)
    if behind := tuple(f"{each.kind.lower()}/{each.name}" for each in resources if not is_current(each)):
        advice = (
            "It is running: check that it watches this namespace, and look in its log for rights that it lacks."
            if found.state == "running"
            else "Check that it is running and watches this namespace."
        )
        return Finding("error", "operator", f"It has not seen the current spec of {name_some(behind, 3)}. {advice}")
    return Finding("ok" if found.state == "running" else "unknown", "operator", found.message)


async def _check_updates(kube: KubeClient, namespace: str) -> list[Finding]:
    """A pause holds up every namespace, so its cause is looked for wherever the caller may list Deployments."""
    findings = [
        Finding(
            "error",
            "updates",
            f"Paused: a change to the install's image or pod settings failed on {kind}/{name} in namespace {where}. "
            "Correct the chart's values, or roll them back.",
            command=f"kubectl describe {kind} {name} -n {where}",
        )
        for where, kind, name in await _owners_in_state(kube, names.UpdateState.FAILED, "", namespace)
    ]
    if updating := await _owners_in_state(kube, names.UpdateState.IN_PROGRESS, namespace):
        some = name_some(tuple(f"{where}/{kind}/{name}" for where, kind, name in updating), 3)
        message = f"In progress: a change to the install's image or pod settings has yet to prove itself on {some}."
        findings.append(Finding("warning", "updates", message))
    return findings


async def _owners_in_state(kube: KubeClient, state: names.UpdateState, *scopes: str) -> list[tuple[str, str, str]]:
    """The namespace, kind and name of each, from the first scope in which the caller may list Deployments."""
    labels = names.selector({names.MANAGED_BY: names.MANAGER, names.UPDATE: state})
    deployments = []
    for scope in dict.fromkeys(scopes):
        try:
            deployments = await kube.list_all(DEPLOYMENTS, scope, labels=labels, metadata_only=True)
            break
        except ApiError as error:
            if error.status != 403:
                raise
    owners = {
        (each["metadata"]["namespace"], owner["kind"].lower(), owner["name"])
        for each in deployments
        for owner in each["metadata"].get("ownerReferences", [])
    }
    return sorted(owners)


async def _check_rights(kube: KubeClient, namespace: str) -> Finding:
    allowed = await asyncio.gather(*(may(kube, namespace, *right[:3]) for right in _RIGHTS))
    lacking = [right for right, granted in zip(_RIGHTS, allowed, strict=True) if not granted]
    where = f"in namespace {namespace}" if namespace else "in all namespaces"
    if not lacking:
        return Finding("ok", "RBAC", f"You may use every command {where}")
    detail = "\n".join(f"{verb} {resource}, for: {commands}" for verb, _, resource, commands in lacking)
    return Finding("warning", "RBAC", f"You lack these rights {where}. Ask for those that you need.", detail)


async def may(kube: KubeClient, namespace: str, verb: str, group: str, path: str) -> bool:
    """Whether RBAC allows the caller this, as `kubectl auth can-i` tells. `path` is like `pods` or `pods/log`."""
    resource, _, subresource = path.partition("/")
    asked = {"namespace": namespace, "verb": verb, "group": group, "resource": resource, "subresource": subresource}
    review = {"spec": {"resourceAttributes": asked}}
    answer = await kube.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
    return bool(answer["status"]["allowed"])


def _check_resource(resource: Managed, *, qualified: bool) -> Finding | None:
    status = resource.status
    subject = f"{resource.namespace}/" * qualified + f"{resource.kind.lower()}/{resource.name}"
    ready, tools = status.condition(ConditionType.READY), status.condition(ConditionType.TOOLS_DRIFTED)
    fault = ready if ready and not ready.holds else tools if tools and tools.holds else None
    if not is_current(resource):
        return None
    if fault is None:
        return Finding("warning", subject, headline(resource)[1]) if wants_login(resource) else None
    command = meaning_of(fault.reason).next_command
    if isinstance(resource, McpProfile) and status.holds(ConditionType.DRIFTED):
        command = _FILE_FIX
    if fault.reason == Reason.INVALID_INPUT and not isinstance(resource, McpServer):
        command = command.replace("mcpsrv", resource.kind.lower())
    failure = resource.status.failure if isinstance(resource, McpServer) else ""
    level: Level = "warning"
    if fault is ready and meaning_of(fault.reason).failed:
        level = "unknown" if fault.status == "Unknown" else "error"
    return Finding(
        level,
        subject,
        f"{fault.reason}: {with_previous_version(resource, fault.message)}",
        "" if failure in fault.message else failure,
        command.format(name=resource.name, namespace=resource.namespace),
    )
