"""Where the namespace must end up when left alone: files and statuses as a plan made from scratch has them."""

from contextlib import suppress

import psutil

from mcp_operator.api import names
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.plan.namespace import plan_namespace
from mcp_operator.render.files import profile_context, render_files, row_size
from mcp_operator.render.layer import Layer
from tests.chaos.agents import check_agent_statuses
from tests.chaos.history import FILE
from tests.support.conditions import condition
from tests.support.gateway import Gateway
from tests.support.servers import TOOL_NAMES
from tests.support.waiting import eventually


def settle(world):
    return eventually(lambda: _settled(world), timeout=100)


def _settled(world):
    """A file that holds a hand edit must be reported as drifted instead. Returns the plan."""
    world.revive()
    servers, profiles = world.kube.list("McpServer"), world.kube.list("McpProfile")
    sites = [
        profile_context(McpProfile.model_validate(each), each["status"]["gateway"]["url"], Layer()) for each in profiles
    ]
    plan = plan_namespace(map(McpServer.read, servers), sites, row_size)
    drifted = set()
    for profile in profiles:
        name, status = profile["metadata"]["name"], profile["status"]
        found = world.kube.rendered(name)
        if found in world.history.hand_edits:
            drifted.add(name)
        else:
            assert found == render_files(plan.profiles[name], Layer())[FILE].text, f"the file of {name} is stale"
        assert condition(profile, "Drifted")["status"] == str(name in drifted), status
        assert status.get("lastHandledHeal") == profile["metadata"].get("annotations", {}).get(names.HEAL), status
        its_plan = plan.profiles[name]
        assert status["counts"].get("servers", 0) == len(its_plan.members) + len(its_plan.refused), status
    held = [(name, each["spec"]["serverName"]) for each in servers for name in each["status"].get("profiles", [])]
    assert len(set(held)) == len(held), f"two servers hold one name: {sorted(held)}"
    for server in servers:
        _check_status(server, plan.admissions[server["metadata"]["name"]], drifted)
    check_agent_statuses(world.kube)
    with suppress(psutil.NoSuchProcess):
        _check_one_version_each(world, plan, servers)
        return plan
    return None


def _check_one_version_each(world, plan, servers):
    """One that may be idle has at most one process, and any other stdio server exactly one."""
    idle = {each["metadata"]["name"] for each in servers if condition(each, "Serving")["reason"] == "Idle"}
    members = {server.name: server.spec for profile in plan.profiles.values() for server in profile.members}
    awake = {name: spec for name, spec in members.items() if spec.command and spec.enabled and name not in idle}
    processes = [each.cmdline() for each in world.stdio_processes()]
    least = sum(not spec.idle_timeout for spec in awake.values())
    assert least <= len(processes) <= len(awake), f"{sorted(awake)} should have one process each: {processes}"


def _check_status(server, admission, drifted):
    status, connected = server["status"], condition(server, "Connected")
    about = f"{server['metadata']['name']}, with {server['spec']} and {admission}, has {status}"
    assert status["observedGeneration"] == server["metadata"]["generation"], about
    assert set(status.get("profiles", [])) == set(admission.profiles), about
    if admission.refusal:
        assert connected["reason"] in (admission.refusal.reason, "Disabled"), about
    elif server["spec"].get("enabled", True):
        reasons = ("Connected", "Idle") if "idleTimeout" in server["spec"] else ("Connected",)
        assert connected["reason"] in reasons and status.get("toolCount") == len(TOOL_NAMES), about
        assert condition(server, "Serving")["reason"] in ("Current", "Idle"), about
    else:
        assert connected["reason"] == "Disabled", about
    if not drifted & set(server["spec"]["profiles"]):
        assert condition(server, "Drifted").get("status") != "True", about
        assert admission.refusal or condition(server, "Ready")["status"] == "True", about


def check_gateways(world, plan):
    """Each profile serves its servers and no others, and every process has the Secret's last value."""
    value = world.kube.secret_values("credentials")["key"]
    for name, profile in plan.profiles.items():
        gateway = Gateway.of(world.kube, name)
        running = [server for server in profile.members if server.spec.enabled]
        assert gateway.tool_names() == sorted(f"{each.server_name}__{tool}" for each in running for tool in TOOL_NAMES)
        for server in running:
            assert not server.spec.command or gateway.text(server.server_name, "env", {"name": "KEY"}) == value
    return True
