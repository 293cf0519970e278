"""The API server and the models give one verdict on a spec, and both name the field."""

import json
import re

import pytest
from pydantic import ValidationError

from mcp_operator.api.base import explain
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer, McpServerSpec
from mcp_operator.api.server_rules import SERVER_RULES
from tests.support.kube import KubeError, manifest

STDIO = {"command": "npx"}
REMOTE = {"url": "https://127.0.0.1/mcp"}
HOSTED = {"image": "tools:1", "port": 8080}
OAUTH = {"tokenUrl": "https://127.0.0.1/token", "clientId": "a", "clientSecret": "cred:a/b"}
KEY = {"name": "a", "key": "b"}
IN_AGENT = {"runIn": "Agent"}
BORROWED = {"serverRef": {"namespace": "platform", "name": "github"}}
TO_A = {"namespaces": ["team-a"]}

EVERYTHING_EMPTY = {
    **dict.fromkeys(["serverName", "transport", "cwd", "url", "tlsCaFile", "runIn", "image", "path", "sessions"], ""),
    **dict.fromkeys(["protocolVersion", "updateStrategy", "idleTimeout"], ""),
    **{name: [] for name in ("profiles", "args", "envFrom")},
    **{name: {} for name in ("env", "headers", "podTemplate")},
    "oauth": {"tokenUrl": "", "clientId": "", "clientSecret": "", "scopes": []},
    "serverRef": {"namespace": "", "name": ""},
    "share": [],
    "tlsCa": {"configMapKeyRef": {"name": "", "key": ""}, "secretKeyRef": {}},
    "tools": {"allow": [], "deny": [], "onChange": "", "approved": {}, "overrides": {}},
}

VALID = [
    BORROWED | {"tools": {"deny": ["delete_*"], "onChange": "Withhold"}, "toolCallTimeoutMs": 1000},
    STDIO | {"share": [TO_A | {"readOnly": True, "limits": {"callsPerMinute": 600}}, {"namespaces": ["b", "ci-*"]}]},
    STDIO | {"tools": {"overrides": {"a.b": {"name": "b"}, "b": {"name": "", "description": "c"}, "c": {"name": ""}}}},
    STDIO | {"tools": {"overrides": {f"tool{number}": {"name": f"{number:064}"} for number in range(128)}}},
    STDIO,
    STDIO | EVERYTHING_EMPTY,
    STDIO | EVERYTHING_EMPTY | IN_AGENT,
    STDIO | {"image": "tools:1", "sessions": "PerClient", "args": [""], "env": {"a.b-c": "", "名": "😀"}},
    REMOTE | {"oauth": {"flow": "Login"}},
    REMOTE | {"transport": "sse", "oauth": OAUTH, "tlsCa": {"secretKeyRef": KEY}, "headers": {"X-Key": "a\n"}},
    REMOTE | IN_AGENT | {"tlsInsecure": False, "sessions": "Shared", "tools": {"onChange": "Accept"}},
    REMOTE | {"sessions": "PerClient", "protocolVersion": "2026-07-28"},
    HOSTED | {"sessions": "Shared", "transport": "sse", "protocolVersion": "2024-11-05"},
    REMOTE | {"sessions": "", "protocolVersion": "", "updateStrategy": "Auto", "idleTimeout": ""},
    STDIO | {"updateStrategy": "Verified", "idleTimeout": "1h30m0s"},
    {"url": "HTTPS://127.0.0.1"},
    {"url": "cred:vendor/url"},
    {"url": "${env:BASE}/mcp", "envFrom": [{"configMapRef": {"name": "a", "optional": True}, "prefix": "A_"}]},
    HOSTED | {"command": "serve", "headers": {"A": "b"}, "path": "/v1/mcp"},
]

INVALID = [
    *(
        (BORROWED | other, f"{next(iter(other))} can't be used with serverRef")
        for other in (
            *(STDIO, REMOTE, {"image": "a"}, {"share": [TO_A]}, {"transport": "sse"}, {"sessions": "Shared"}),
            *({"protocolVersion": "2025-06-18"}, {"envFrom": [{"secretRef": {"name": "a"}}]}),
            *({"tlsInsecure": True}, {"tlsCaFile": "/ca.pem"}, {"tlsCa": {"secretKeyRef": KEY}}),
        )
    ),
    (BORROWED | IN_AGENT, "serverRef: .*runIn"),
    (BORROWED | {"headers": {"A": "b"}}, "headers: .*needs url"),
    ({"serverRef": {"name": "github"}}, "serverRef.*namespace"),
    (STDIO | IN_AGENT | {"share": [TO_A]}, "share: .*runIn"),
    (STDIO | {"share": [{"readOnly": True}]}, "share.*namespaces"),
    (STDIO | {"share": [{"namespaces": []}]}, "share.*namespaces"),
    (STDIO | {"share": [{"namespaces": ["Team-A"]}]}, "share.*namespaces"),
    (STDIO | {"share": [TO_A | {"tools": []}]}, "share.*tools"),
    (STDIO | {"share": [TO_A | {"tools": None}]}, "share.*give it a value"),
    (STDIO | {"share": [TO_A | {"readonly": True}]}, "share.*(unknown|no such field)"),
    (STDIO | {"tools": {"overrides": {"a": {"name": "c"}, "b": {"name": "c"}}}}, "tools.overrides: .*same name"),
    (STDIO | {"tools": {"overrides": {"a": {"name": "a.b"}}}}, "tools.overrides.a.name: "),
    (STDIO | IN_AGENT | {"tools": {"overrides": {"a": {"name": "b"}}}}, "tools: .*runIn"),
    ({}, "set command"),
    ({"image": "tools:1", "transport": "sse"}, "transport is stdio"),
    (STDIO | REMOTE, "url: .*remote server"),
    ({"url": "example.test/mcp"}, "url: .*must start with"),
    (REMOTE | {"transport": "stdio"}, "transport: "),
    (STDIO | {"transport": "sse"}, "transport: "),
    (STDIO | {"transport": "websocket"}, "transport: "),
    (STDIO | {"port": 80}, "port: .*needs image"),
    (REMOTE | {"args": ["a"]}, "args: .*needs command"),
    (REMOTE | {"env": {"A": "b"}}, "env: .*use headers"),
    (REMOTE | {"cwd": "/"}, "cwd: .*needs command"),
    (REMOTE | {"podTemplate": {"spec": {"priority": 1}}}, "podTemplate: .*no pod"),
    (STDIO | {"headers": {"A": "b"}}, "headers: .*use env"),
    (STDIO | {"oauth": OAUTH}, "oauth: .*use env"),
    (REMOTE | {"updateStrategy": "Verified"}, "updateStrategy: .*remote server"),
    (REMOTE | {"idleTimeout": "5m"}, "idleTimeout: .*remote server"),
    (STDIO | IN_AGENT | {"updateStrategy": "Recreate"}, "updateStrategy: .*runIn"),
    (STDIO | IN_AGENT | {"idleTimeout": "1h30m"}, "idleTimeout: .*runIn"),
    (STDIO | {"idleTimeout": "0s"}, "idleTimeout: "),
    (REMOTE | {"protocolVersion": "2025-01-01"}, "protocolVersion: "),
    (REMOTE | {"transport": "sse", "protocolVersion": "2026-07-28"}, "protocolVersion: .*no sse"),
    (REMOTE | IN_AGENT | {"protocolVersion": "2025-06-18"}, "protocolVersion: .*runIn"),
    (HOSTED | IN_AGENT, "image: .*runIn"),
    (REMOTE | IN_AGENT | {"oauth": OAUTH}, "oauth: .*runIn"),
    (REMOTE | IN_AGENT | {"tlsInsecure": True}, "tlsInsecure: .*runIn"),
    (REMOTE | IN_AGENT | {"tlsCaFile": "/ca.pem"}, "tlsCaFile: .*runIn"),
    (REMOTE | IN_AGENT | {"tlsCa": {"configMapKeyRef": KEY}}, "tlsCa: .*runIn"),
    (STDIO | IN_AGENT | {"envFrom": [{"secretRef": {"name": "a"}}]}, "envFrom: .*runIn"),
    (STDIO | IN_AGENT | {"podTemplate": {"metadata": {"labels": {"a": "b"}}}}, "podTemplate: .*runIn"),
    (STDIO | IN_AGENT | {"sessions": "PerClient"}, "sessions: .*runIn"),
    (STDIO | IN_AGENT | {"tools": {"deny": ["*"]}}, "tools: .*runIn"),
    (STDIO | IN_AGENT | {"resources": {"deny": ["*"]}}, "resources: .*runIn"),
    (STDIO | IN_AGENT | {"prompts": {"deny": ["*"]}}, "prompts: .*runIn"),
    (STDIO | {"env": {"__jsExpr": "1"}}, "env: .*__jsExpr"),
    (STDIO | {"env": {"A=B": "1"}}, "env: .*legal variable"),
    (STDIO | {"env": {"PORT": 8080}}, "env.PORT"),
    (REMOTE | {"headers": {"__jsExpr": "1"}}, "headers: .*__jsExpr"),
    (REMOTE | {"headers": {"Two Words": "1"}}, "headers: .*legal header"),
    (REMOTE | {"headers": {"A": "b\r\nC: d"}}, "headers.A"),
    (REMOTE | {"oauth": OAUTH | {"clientId": ""}}, "oauth.*clientId"),
    (REMOTE | {"oauth": {"scopes": ["read"]}}, "oauth.tokenUrl: .*flow: Login"),
    (REMOTE | {"oauth": {"flow": "Login", "clientSecret": "cred:a/b"}}, "oauth.clientSecret: .*needs clientId"),
    ({"image": "a", "port": 80, "oauth": {"flow": "Login"}}, "oauth: .*for a remote server"),
    (REMOTE | IN_AGENT | {"oauth": {"flow": "Login"}}, "oauth: .*with runIn"),
    (REMOTE | {"oauth": OAUTH | {"tokenUrl": "token"}}, "oauth.tokenUrl: "),
    (REMOTE | {"tlsCa": {"configMapKeyRef": KEY, "secretKeyRef": KEY}}, "tlsCa: .*not both"),
    (REMOTE | {"tlsCa": {"configMapKeyRef": {"name": "a"}}}, "tlsCa.configMapKeyRef.*key"),
    (STDIO | {"envFrom": [{"prefix": "A"}]}, "envFrom.*exactly one"),
    (STDIO | {"serverName": "two words"}, "serverName"),
    (STDIO | {"profiles": ["Upper"]}, "profiles"),
    (STDIO | {"toolCallTimeoutMs": 0}, "toolCallTimeoutMs"),
    (STDIO | {"tools": {"approved": {"a": "123"}}}, "tools.approved.a"),
    (STDIO | {"args": ["a"] * 257}, "args"),
    (STDIO | {"comand": "typo"}, "comand"),
]


@pytest.fixture(scope="module")
def dry_run(cluster_admin):
    def create(body):
        path = cluster_admin.path(body["kind"])
        return cluster_admin.request("POST", path, body, dryRun="All", fieldValidation="Strict")

    return create


def assert_both_refuse(dry_run, model, body, message):
    with pytest.raises(KubeError, match=message):
        dry_run(body)
    with pytest.raises(ValidationError) as refusal:
        model.model_validate(body)
    assert re.search(message, explain(refusal.value))


@pytest.mark.parametrize("spec", VALID, ids=json.dumps)
def test_a_valid_spec_is_accepted_and_stored_as_it_was_written(dry_run, spec):
    stored = dry_run(manifest("McpServer", "a", spec=spec))
    assert stored["spec"] == spec
    assert McpServer.read(stored).invalid == ""


@pytest.mark.parametrize(("spec", "message"), INVALID, ids=[message for _, message in INVALID])
def test_an_invalid_spec_is_refused_naming_the_field(dry_run, spec, message):
    assert_both_refuse(dry_run, McpServer, manifest("McpServer", "a", spec=spec), message)


def test_every_rule_has_a_refused_example():
    said = " ".join(McpServer.read(manifest("McpServer", "a", spec=spec)).invalid for spec, _ in INVALID)
    assert [rule.message for rule in SERVER_RULES if rule.message not in said] == []


def test_empty_means_unset():
    assert McpServerSpec.model_validate(STDIO | EVERYTHING_EMPTY) == McpServerSpec(command="npx")


def test_an_empty_variable_or_argument_is_a_value():
    spec = McpServerSpec.model_validate(STDIO | {"args": [""], "env": {"A": ""}})
    assert (spec.args, spec.env) == (("",), {"A": ""})


@pytest.mark.parametrize("name", ["a.b", "x" * 33])
def test_a_name_that_is_no_server_name_asks_for_one(dry_run, name):
    assert_both_refuse(dry_run, McpServer, manifest("McpServer", name, spec=STDIO), "set spec.serverName")


@pytest.mark.parametrize(
    ("name", "spec", "message"),
    [
        ("a", {"formats": ["emacs"]}, "formats"),
        ("a", {"gateway": {"tokenGracePeriod": "1 day"}}, "tokenGracePeriod"),
        ("a", {"overrides": [{"id": "x"}, {"id": "x"}]}, "overrides: .*duplicate id"),
        ("a", {"handWritten": {"configMapKeyRef": {"key": "a"}}}, "configMapKeyRef.*name"),
        ("x" * 64, {}, "63 characters"),
    ],
)
def test_an_invalid_profile_is_refused_naming_the_field(dry_run, name, spec, message):
    assert_both_refuse(dry_run, McpProfile, manifest("McpProfile", name, spec=spec), message)


def test_a_profile_of_empty_values_is_the_default_one(dry_run):
    gateway = {"tokenGracePeriod": "", "podTemplate": {}}
    empty = {"formats": [], "rows": "", "driftPolicy": "", "gateway": gateway, "handWritten": {"configMapKeyRef": {}}}
    stored = dry_run(manifest("McpProfile", "a", spec=empty))
    assert McpProfile.model_validate(stored).spec.to_body() == {}


def test_a_refusal_by_the_models_never_quotes_the_value():
    server = McpServer.read(manifest("McpServer", "a", spec=STDIO | {"env": {"A": "cred:hunter2 oops"}}))
    assert "spec.env.A: a reference to a Secret is written" in server.invalid
    assert "hunter2" not in server.invalid
