"""What the API server and the model refuse in an McpAgent, and what is left of an invalid one."""

import json

import pytest
from pydantic import ValidationError

from mcp_operator.api.agent import McpAgent
from tests.support.kube import KubeError, manifest

OIDC = {"issuer": "https://issuer.example", "audience": "mcp", "claims": {"team": "a"}}
WIDENING = [{"tools": []}, {"tools": None}, {"when": ""}, {"when": None}, {"readOnly": None}, {"readonly": True}]


def with_rule(**fields):
    return manifest("McpAgent", "a", spec={"access": [{"servers": ["github"]} | fields]})


def test_a_field_that_would_be_dropped_and_so_widen_a_rule_is_refused(kube):
    for fields in [*WIDENING, {"servers": []}, {"resources": []}, {"prompts": []}]:
        with pytest.raises(KubeError, match=r"spec\.access\[0\]"):
            kube.request("POST", kube.path("McpAgent"), with_rule(**fields), fieldValidation="Ignore")
        with pytest.raises(ValidationError):
            McpAgent.model_validate(with_rule(**fields))


@pytest.mark.parametrize(
    "fields", [{"claims": None}, {"claims": {}}, {"claims": {"team": None}}, {"claim": {"a": "b"}}]
)
def test_claims_that_would_be_dropped_and_so_admit_every_token_are_refused(kube, fields):
    agent = manifest("McpAgent", "a", spec={"access": [{"servers": ["*"]}], "oidc": OIDC | fields})
    with pytest.raises(KubeError, match=r"spec\.oidc"):
        kube.request("POST", kube.path("McpAgent"), agent, fieldValidation="Ignore")
    with pytest.raises(ValidationError):
        McpAgent.model_validate(agent)


def test_a_server_side_apply_can_not_widen_a_rule_with_null(kube, kubectl):
    flags = ["--server-side"]
    null = json.dumps(with_rule(tools=None))
    assert "null or unknown" in kubectl("apply", *flags, "-f-", stdin=null, check=False).stderr
    kubectl("apply", *flags, "-f-", stdin=json.dumps(with_rule(tools=["a"], readOnly=False)))
    assert "null or unknown" in kubectl("apply", *flags, "-f-", stdin=null, check=False).stderr


def test_it_needs_a_rule_and_one_way_to_prove_itself(kube):
    for spec, message in [({"access": []}, "spec.access"), ({"serviceAccount": "a", "oidc": OIDC}, "not both")]:
        with pytest.raises(KubeError, match=message):
            kube.agent("a", **spec)
    assert not McpAgent.read(kube.agent("a", serviceAccount="", oidc={}, limits={}, profile="")).invalid


def test_an_invalid_agent_has_no_access_and_keeps_who_it_names():
    spec = {"enabled": False, "profile": "p", "oidc": OIDC | {"future": 1}, "access": [{"servers": ["*"]}]}
    agent = McpAgent.read(manifest("McpAgent", "a", spec=spec))
    assert agent.invalid == "spec.oidc.future: there is no such field"
    assert agent.spec.to_body() == {"enabled": False, "profile": "p", "oidc": OIDC, "access": []}
