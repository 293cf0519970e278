"""`mcp-operator import`, from the command line to a real API server."""

import json
import subprocess

import pytest
import trustme
import yaml

from tests.importing.imports import SAMPLES
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.operator import CLI
from tests.support.servers import stdio


def run(*args, stdin=""):
    return subprocess.run([CLI, "import", *args], input=stdin, capture_output=True, text=True, check=False)


def test_every_sample_imports_and_applies_with_its_credentials_in_secrets(kube, kubectl):
    done = run(*sorted(SAMPLES.iterdir()))
    kubectl("apply", "-f", "-", stdin=done.stdout)

    servers, secrets = kube.list("McpServer"), kube.list("Secret")
    assert {each["metadata"]["name"] for each in servers} == {
        *("brave-search", "db", "windows", "vendor", "boxed", "tickets", "files", "search", "clock", "notes-local"),
        *("intranet", "docs", "git", "repo", "design", "weather", "weather-remote", "weather-oci"),
        *("repo-2", "repo-3", "wiki", "wiki-2", "files-2", "older", "remote"),
    }
    assert "not-a-real" not in json.dumps(servers) + done.stderr
    assert kube.secret_values("db-mcp-credentials") == {"PASSWORD": "not-a-real-password"}
    assert [each["metadata"].get("labels") for each in secrets] == [None] * 5
    assert kube.get("McpServer", "boxed")["spec"].keys() == {"image", "env"}


def test_text_that_kubectl_could_take_for_something_else_arrives_as_text(kube, kubectl):
    env = {"y": "n", "on": "1e3", "0o7": "010", "NULL": "~", "A": "a\nb\n", "B": "服务器 😀\x85", "C": ""}
    done = run("-", stdin=json.dumps({"mcpServers": {"1e3": {"command": "no", "env": env}}}))
    kubectl("apply", "-f", "-", stdin=done.stdout)
    assert kube.get("McpServer", "1e3")["spec"] == {"command": "no", "env": env}


def test_imported_servers_connect_with_their_token_variable_and_ca(operator, kube, kubectl, http_server, tmp_path):
    remote = http_server("--token=not-a-real-token", tls=True)
    wrapped = {
        "command": "npx",
        "args": ["mcp-remote", remote.url, "--header", "Authorization:${AUTH}"],
        "env": {"AUTH": "Bearer not-a-real-token", "NODE_EXTRA_CA_CERTS": remote.ca_file.name},
    }
    local = stdio() | {"env": {"GREETING": "${WORD:-hello} ${WHO}"}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"wrapped": wrapped, "local": local}}))

    kubectl("apply", "-f", "-", stdin=run(tmp_path / ".mcp.json").stdout)
    wait_for(kube, "local", "Connected", reason="UnresolvedReference")
    kube.patch("Secret", "local-mcp-variables", {"stringData": {"WHO": "world"}})

    wait_for(kube, "wrapped")
    wait_for(kube, "local")
    assert Gateway.of(kube).text("local", "env", {"name": "GREETING"}) == "hello world"


def test_a_private_key_in_a_ca_file_stays_out_of_the_config_map(tmp_path):
    authority = trustme.CA()
    certificate = authority.cert_pem.bytes()
    (tmp_path / "ca.pem").write_bytes((authority.private_key_pem.bytes() + certificate).replace(b"\n", b"\r\n"))
    entry = {"serverName": "a", "url": "https://a.example/mcp", "tlsCaFile": "ca.pem"}
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump({"mcp": {"servers": [entry]}}))

    config_map, server = yaml.safe_load_all(run(tmp_path / "settings.yaml", "-n", "team", "--profile", "p").stdout)

    assert config_map["data"] == {"ca.crt": certificate.decode()}
    assert config_map["metadata"] == {"name": "a-mcp-ca", "namespace": "team"}
    assert server["spec"]["tlsCa"] == {"configMapKeyRef": {"name": "a-mcp-ca", "key": "ca.crt"}}
    assert server["spec"]["profiles"] == ["p"]


def test_the_namespace_may_stand_before_the_command_and_reaches_the_advice():
    done = subprocess.run([CLI, "-n", "team", "import", SAMPLES / "settings.yaml"], capture_output=True, check=True)
    assert {each["metadata"]["namespace"] for each in yaml.safe_load_all(done.stdout)} == {"team"}
    assert b"--from-literal=NOTES_TOKEN=... -n team" in done.stderr


def test_a_broken_file_among_good_ones_gives_its_place_and_no_output(tmp_path):
    (tmp_path / "broken.json").write_text('{\n  "mcpServers": {"a" 1}\n}')
    done = run(SAMPLES / "servers.json", tmp_path / "broken.json")
    assert (done.returncode, done.stdout) == (1, "")
    assert (
        done.stderr == f"Error: {tmp_path}/broken.json: line 2, column 22: this isn't JSON: Expecting ':' delimiter\n"
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [(["no-such.json"], "No such file"), (["-", "--profile", "A B"], "lower-case"), (["-", "-n", "a.b"], "lower-case")],
)
def test_a_wrong_argument_is_explained(args, message):
    done = run(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
