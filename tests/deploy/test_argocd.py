"""Argo CD's health check, run by the Lua that Argo CD speaks, on statuses that the operator wrote."""

import pytest
import yaml
from lupa.lua51 import LuaRuntime

from mcp_operator.api.crds import crds
from mcp_operator.api.reasons import MEANINGS, Severity
from tests.deploy.chart import DEPLOY
from tests.support.conditions import wait_for
from tests.support.servers import stdio

CHECKS = yaml.safe_load((DEPLOY / "argocd" / "argocd-cm.yaml").read_text())["data"]


def health(resource):
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(resource, recursive=True)
    lua.execute("string, math, os, io = nil")  # Argo CD opens none of these by default
    verdict = lua.execute(CHECKS[f"resource.customizations.health.mcp-operator.dev_{resource['kind']}"])
    return verdict.status, verdict.message


@pytest.mark.parametrize("kind", [crd["spec"]["names"]["kind"] for crd in crds()])
def test_every_kind_is_progressing_for_a_pending_reason_and_degraded_for_a_stalled_one(kind):
    expected = {Severity.PENDING: "Progressing", Severity.STALLED: "Degraded"}
    for reason, meaning in MEANINGS.items():
        if meaning.severity in expected:
            ready = {"type": "Ready", "status": "False", "reason": str(reason)}
            status = {"observedGeneration": 1, "conditions": [ready]}
            resource = {"kind": kind, "metadata": {"generation": 1}, "status": status}
            assert health(resource) == (expected[meaning.severity], reason)


def test_a_server_is_progressing_until_it_is_healthy_or_degraded(kube, operator):
    assert health(kube.server("good", **stdio()))[0] == "Progressing"
    kube.server("broken", command="no-such-program")
    kube.server("slow", **stdio("--silent"))
    kube.server("off", **stdio(), enabled=False)

    assert health(wait_for(kube, "good"))[0] == "Healthy"
    assert health(wait_for(kube, "off"))[0] == "Healthy"
    assert health(wait_for(kube, "slow", reason="Connecting"))[0] == "Progressing"
    status, message = health(wait_for(kube, "broken", reason="PreflightFailed"))
    assert status == "Degraded" and "no-such-program" in message
    assert health(kube.server("good", **stdio("changed")))[0] == "Progressing"  # its status is of the old spec


def test_a_server_that_waits_for_a_secret_or_a_profile_is_progressing(kube, operator):
    kube.server("secret", **stdio(), env={"KEY": "cred:late/key"})
    kube.server("profile", **stdio(), profiles=["late"])
    for name, reason in {"secret": "UnresolvedReference", "profile": "NoSuchProfile"}.items():
        status, message = health(wait_for(kube, name, reason=reason))
        assert status == "Progressing" and "late" in message
    kube.secret("late", key="value")
    kube.profile("late")
    assert [health(wait_for(kube, name))[0] for name in ("secret", "profile")] == ["Healthy"] * 2


def test_drift_degrades_a_profile(kube, operator):
    kube.profile()
    assert health(wait_for(kube, "default", kind="McpProfile"))[0] == "Healthy"
    kube.patch("ConfigMap", "default-mcp", {"data": {"cordis.patch.yml": "[]"}})
    assert health(wait_for(kube, "default", "Drifted", kind="McpProfile"))[0] == "Degraded"
