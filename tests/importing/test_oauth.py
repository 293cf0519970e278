"""Clients' settings for a login."""

import json

import pytest

from tests.importing.imports import imported, one, resolved, secret_values, specs

URL = "https://127.0.0.1/mcp"
GIVEN = {"clientId": "id", "clientSecret": "short"}
REMOTE = ["mcp-remote", URL, "--static-oauth-client-info", json.dumps({"client_id": "id", "client_secret": "short"})]


@pytest.mark.parametrize(
    ("entry", "oauth"),
    [
        (
            {"oauth": {"enabled": True, "scopes": ["a", "b"], "audiences": ["c"]}},
            {"scopes": ["a", "b"], "audience": "c"},
        ),
        ({"oauth": {"clientId": "${ID}", "scope": "a b"}}, {"clientId": "env:ID", "scopes": ["a", "b"]}),
        ({"auth": {"CLIENT_ID": " id "}}, {"clientId": "id"}),
        ({"auth": "oauth"}, {}),
        ({"scopes": ["a"], "oauth_resource": URL}, {"scopes": ["a"], "resource": URL}),
    ],
)
def test_a_login_is_carried_over_and_its_command_is_named(entry, oauth):
    spec, warnings = one({"url": URL} | entry)
    assert spec == {"url": URL, "oauth": {"flow": "Login"} | oauth}
    assert "kubectl mcp login a" in warnings


@pytest.mark.parametrize("entry", [{"url": URL, "oauth": GIVEN}, {"command": "npx", "args": REMOTE}])
def test_a_clients_secret_moves_to_a_secret(entry):
    result = imported({"mcpServers": {"a": entry}})
    spec = specs(result)["a"]
    assert resolved(spec["oauth"]["clientSecret"], secret_values(result)) == "short"
    assert "short" not in f"{spec} {result.warnings}"
    assert (spec["oauth"]["clientId"], spec.get("enabled")) == ("id", None)


def test_the_port_that_a_client_is_registered_with_is_named():
    _, warnings = one({"url": URL, "oauth": {"clientId": "id", "callbackPort": 3118}})
    assert "--redirect-uri http://localhost:3118/callback" in warnings
