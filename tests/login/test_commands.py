"""Signing in and out from the command line, against a real provider and the official SDK's server."""

import os
import pty
import re
import subprocess
import sys

import pytest
from mcp import MCPError

from tests.login.person import ANY_PORT, GIVEN_CLIENT, LOGIN, assert_no_token_in, refreshes, stored
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.oidc import MACHINE
from tests.support.operator import CLI
from tests.support.waiting import consistently, eventually

pytestmark = pytest.mark.usefixtures("operator")


def failure_of(gateway, server, tool):
    try:
        result = gateway.call(server, tool)
    except MCPError as error:
        return str(error)
    assert result.is_error
    return result.content[0].text


def test_a_login_outlives_its_mcpserver_and_remove_revokes_it(kube, url, person, provider, cli):
    kube.server("a", url=url, oauth=LOGIN)
    assert (
        f"kubectl mcp login a -n {kube.namespace}" in wait_for(kube, "a", reason="LoginRequired")["status"]["message"]
    )
    assert "mcpserver/a Ready" in person.login("a")
    assert "ownerReferences" not in kube.get("Secret", "a-mcp-login")["metadata"]
    kube.delete("McpServer", "a")
    kube.server("a", url=url, oauth=LOGIN)
    wait_for(kube, "a")
    assert Gateway.of(kube).text("a", "whoami") == "ada"
    assert provider.grants() == 1
    assert "revoked" in cli("remove", "a").output
    assert (provider.grants(), kube.find("Secret", "a-mcp-login")) == (0, None)


def test_a_second_login_changes_the_account_and_logout_revokes_it(kube, url, person, provider, cli):
    kube.server("a", url=url, oauth=LOGIN)
    person.login("a")
    person.user = "grace"
    person.login("a")
    eventually(lambda: Gateway.of(kube).answers("a", "whoami") == "grace")
    assert provider.grants() == 1

    provider.set(down=True)
    assert "was not revoked" in cli("logout", "a", code=1).output
    wait_for(kube, "a", reason="LoginRequired")
    provider.set(down=False)
    cli("logout", "a")
    assert (provider.grants(), kube.find("Secret", "a-mcp-login")) == (0, None)
    assert "has no login" in cli("logout", "a").output


def test_a_changed_url_never_gets_the_old_tokens(kube, url, person, http_server):
    kube.secret("where", url=url)
    kube.server("a", url="cred:where/url", oauth=LOGIN)
    person.login("a")
    # This one would be Ready if it got the token.
    other = http_server(f"--token={stored(kube, 'a')['access_token']['value']}")
    kube.secret("where", url=other.url)
    assert "another spec.url" in wait_for(kube, "a", reason="LoginRequired")["status"]["message"]
    kube.server("b", url=other.url, headers={"X-Stolen": "cred:a-mcp-login/login.json"})
    assert "holds a login" in wait_for(kube, "b", reason="UnresolvedReference")["status"]["message"]
    kube.secret("where", url=url)
    wait_for(kube, "a")


def test_add_offers_the_login_on_a_terminal_and_takes_a_pasted_redirect(kube, url, provider, kubeconfig):
    keyboard, terminal = pty.openpty()
    env = os.environ | {"KUBECONFIG": str(kubeconfig), "BROWSER": f"{sys.executable} -c pass %s"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([CLI, "add", "a", url], stdin=terminal, env=env, **output) as add:
        try:
            os.write(keyboard, b"y\n")
            address = next(line for line in add.stdout if line.startswith(provider.issuer))
            os.write(keyboard, f"http://127.0.0.1/?state=other\n {provider.sign_in(address.strip())} \n".encode())
            rest = add.stdout.read()
            assert add.wait() == 0, rest
        finally:
            add.kill()
            os.close(keyboard)
            os.close(terminal)
    assert "That is not the address" in rest
    assert kube.get("McpServer", "a")["spec"]["oauth"] == LOGIN
    assert Gateway.of(kube).text("a", "whoami") == "ada"


def test_without_a_terminal_add_names_the_command_and_no_browser_reads_a_pipe(kube, url, provider, cli, kubeconfig):
    assert re.search("Unauthorized.*kubectl mcp login a", cli("add", "a", url, code=1).output)
    command = [CLI, "login", "a", "--no-browser", f"--kubeconfig={kubeconfig}"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as login:
        try:
            address = next(line for line in login.stderr if line.startswith(provider.issuer))
            output = login.communicate(provider.sign_in(address.strip()) + "\r\n")
        finally:
            login.kill()
    assert "mcpserver/a Ready" in output[0], output
    assert_no_token_in(provider, output)


def test_a_challenge_at_a_call_and_one_for_more_scope_name_the_command_that_fixes_them(kube, url, person, cli):
    kube.server("a", url=f"{url}?lazy=1")
    wait_for(kube, "a")
    gateway = Gateway.of(kube)
    for tool, answer, command in (("whoami", "ada", "login a"), ("edit", "edited", "login a --scope write")):
        assert failure_of(gateway, "a", tool).endswith(f"run: kubectl mcp {command}")
        eventually(lambda end=command: wait_for(kube, "a")["status"]["message"].endswith(end))
        eventually(lambda end=command: any(each["message"].endswith(end) for each in kube.events("a", "LoginRequired")))
        assert cli("list", "-o", "wide").stdout.rstrip().endswith(command)
        assert re.search(f"warn mcpserver/a: .*{command}", cli("doctor").stdout)
        person.login(*command.split()[1:])
        assert eventually(lambda tool=tool: gateway.answers("a", tool)) == answer
    eventually(lambda: "login" not in wait_for(kube, "a")["status"]["message"])


def test_a_refused_token_is_replaced_and_the_call_goes_through(kube, url, person, provider):
    kube.secret("client", secret=GIVEN_CLIENT["client_secret"])
    client = {"clientId": "given", "clientSecret": "cred:client/secret", "scopes": ["read"], "audience": "api"}
    kube.server("a", url=url, oauth=LOGIN | client)
    person.login("a", ANY_PORT)
    gateway = Gateway.of(kube)
    gateway.text("a", "refuse_this_token")
    assert gateway.text("a", "whoami") == "ada"
    assert [(each["resource"], each["audience"], each["error"]) for each in refreshes(provider)] == [(url, "api", None)]


def test_a_wrong_client_secret_loses_no_grant_and_a_corrected_one_is_used(kube, url, person, provider):
    provider.set(lifetime=2)
    kube.secret("client", secret=GIVEN_CLIENT["client_secret"])
    kube.server("a", url=url, oauth=LOGIN | {"clientId": "given", "clientSecret": "cred:client/secret"})
    person.login("a", ANY_PORT)
    kube.secret("client", secret="mistaken")
    eventually(lambda: "Check spec.oauth.clientSecret" in failure_of(Gateway.of(kube), "a", "whoami"))
    kube.secret("client", secret=GIVEN_CLIENT["client_secret"])
    assert eventually(lambda: Gateway.of(kube).answers("a", "whoami")) == "ada"


def test_a_provider_that_is_down_is_retried_and_loses_no_grant(kube, url, person, provider):
    provider.set(lifetime=2)
    kube.server("a", url=url, oauth=LOGIN)
    person.login("a")
    provider.set(down=True)
    gateway = Gateway.of(kube)
    assert "answered HTTP 503" in eventually(lambda: failure_of(gateway, "a", "whoami"))
    eventually(lambda: sum(each["error"] == "down" for each in provider.token_requests()) >= 2)
    provider.set(down=False, lifetime=600)
    assert eventually(lambda: gateway.answers("a", "whoami")) == "ada"
    assert sum(each["error"] == "down" for each in provider.token_requests()) <= 5


def test_a_revoked_grant_needs_a_login_and_is_not_tried_again(kube, url, person, provider, operator):
    provider.set(lifetime=2)
    kube.server("a", url=url, oauth=LOGIN)
    person.login("a")
    provider.revoke_grants()
    server = wait_for(kube, "a", reason="LoginRequired")
    assert "has ended the login (invalid_grant)" in server["status"]["message"]
    eventually(lambda: any("invalid_grant" in each["message"] for each in kube.events("a", "LoginRequired")))
    consistently(lambda: sum(bool(each["error"]) for each in refreshes(provider)) == 1)
    assert_no_token_in(provider, server, kube.events(), kube.list("ConfigMap"), operator.log())


def test_an_answer_from_another_issuer_is_never_exchanged(kube, url, person, provider):
    kube.server("a", url=url, oauth=LOGIN)
    person.tamper = lambda redirect: redirect.replace("iss=http", "iss=https")
    assert "iss is not" in person.login("a", code=1)
    assert (provider.token_requests(), kube.find("Secret", "a-mcp-login")) == ([], None)


def test_what_cannot_be_signed_in_to_is_refused_with_the_cause(kube, url, person, monkeypatch):
    monkeypatch.setenv("MINE", url)
    kube.secret("taken-mcp-login", mine="kept")
    for name, spec, cause in (
        ("other", {"url": url.replace("127.0.0.1", "localhost")}, "different resource. Check spec.url"),
        ("pinned", {"url": url, "oauth": LOGIN | {"tokenUrl": f"{url}/token"}}, "not spec.oauth.tokenUrl"),
        ("variable", {"url": "env:MINE"}, "MINE isn't set"),
        ("taken", {"url": url}, "is in the way"),
        ("local", {"command": "a"}, "not a remote server"),
    ):
        kube.server(name, enabled=False, **spec)
        assert cause in person.login(name, code=1)
    assert "must be on this machine" in person.login("pinned", "--redirect-uri=https://127.0.0.1:1/", code=1)


@pytest.mark.parametrize("given", [True, False], ids=["given", "after a refusal"])
def test_client_credentials_send_the_resource(kube, url, provider, given):
    client = {"clientId": MACHINE["client_id"], "clientSecret": MACHINE["client_secret"], "scopes": ["read"]}
    wanted = {"resource": url, "audience": "api"} if given else {}
    kube.server("a", url=url, oauth={"tokenUrl": f"{provider.issuer}/token"} | client | wanted)
    wait_for(kube, "a")
    first, *_ = requests = provider.token_requests()
    assert {key: first[key] for key in ("resource", "audience") if key in first} == wanted
    assert requests[-1]["resource"] == url
