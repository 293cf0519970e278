"""render: the operator's verdicts and its very bytes, with no cluster."""

import json

import pytest
import yaml

from mcp_operator.api.profile import FILE_NAMES
from mcp_operator.cli.render import FORMATS
from tests.support.conditions import wait_for
from tests.support.kube import manifest

HEAD = "apiVersion: mcp-operator.dev/v1alpha1\nkind: McpServer\n"
CLEAN = f"""\
{HEAD}metadata: {{name: files}}
spec:
  command: serve
  args: [данные, "2024-01-01"]
  runIn: Agent
---
{HEAD}metadata: {{name: paused}}
spec: {{url: "http://127.0.0.1:1/mcp", enabled: false}}
"""
OTHER_KINDS = "---\napiVersion: kagent.dev/v1\nkind: McpServer\n---\napiVersion: v1\nkind: Secret\n---\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def server(name, spec="{command: x}"):
    return f"---\n{HEAD}metadata: {{name: {name}}}\nspec: {spec}\n"


def test_it_gives_the_files_that_the_operator_writes(offline, kube, operator, tmp_path):
    manifests = CLEAN + "---\n" + json.dumps(manifest("McpProfile", "default", spec={"formats": list(FILE_NAMES)}))
    kube.apply(manifests)
    wait_for(kube, "files")
    wait_for(kube, "paused")
    url = wait_for(kube, "default", kind="McpProfile")["status"]["gateway"]["url"]

    offline("render", "-", "--gateway-url", url, "--output-dir", tmp_path / "out", input=manifests)
    written = {file.name: file.read_text() for file in (tmp_path / "out" / "default").iterdir()}
    assert written == kube.get("ConfigMap", "default-mcp")["data"]


def test_it_prints_the_chosen_profile_and_format(offline):
    assert list(FORMATS) == list(FILE_NAMES)
    manifests = server("a") + server("b", "{command: x, profiles: [ops]}") + "---\n"
    manifests += json.dumps(manifest("McpProfile", "ops", spec={"formats": ["cursor", "dsh"]}))

    def rendered(*args, **options):
        return offline("render", "-f", "-", "-n", "team", *args, input=manifests, **options)

    assert "url: http://default-mcp-gateway.team.svc:8080/servers/a/mcp" in rendered().stdout
    assert list(json.loads(rendered("-p", "ops").stdout)["mcpServers"]) == ["b"]
    assert "[mcp_servers.a]" in rendered("--format", "codex").stdout
    assert rendered("--check").stdout == "Valid. Servers: 2. Profiles: 2.\n"
    assert "have no profile dev" in rendered("-p", "dev", code=1).stderr


@pytest.mark.parametrize(
    "saved",
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
        CLEAN.encode("utf-16"),
        f"# Ours\n---\n{CLEAN}{OTHER_KINDS}".encode(),
        CLEAN.replace('"2024-01-01"', "2024-01-01").replace("false", "no").encode(),
        CLEAN.replace("{name: files}", "{name: files, creationTimestamp: null}").encode(),
        json.dumps(
            {"apiVersion": "v1", "kind": "List", "items": [*yaml.safe_load_all(CLEAN)][::-1]}, indent="\t"
        ).encode(),
    ],
    ids=["bom-crlf", "utf-16", "other-kinds", "unquoted", "exported", "json-list"],
)
def test_a_file_as_people_save_it_gives_the_same_result(offline, saved):
    assert offline("render", "-", input=saved).stdout == offline("render", "-", input=CLEAN).stdout


def test_a_folder_is_read_whole(offline, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "servers.YML").write_text(CLEAN)
    (tmp_path / "kustomization.yaml").write_text("resources: [deep]\n")
    (tmp_path / "README.md").write_text("Not: [YAML")
    assert offline("render", tmp_path).stdout == offline("render", "-", input=CLEAN).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (server("a", "{comand: x}"), "stdin:2: McpServer a: spec.comand: there is no such field"),
        (server("a", "{command: x, server_name: b}"), "spec.server_name: there is no such field"),
        (server("a", "{command: x, url: 'http://hunter2@h'}"), "spec.url: url names a remote server"),
        (server("a", "{command: x, enabled: 'false'}"), "spec.enabled: write true or false"),
        (server("a", "{command: x, env: {PORT: 80}}"), "spec.env.PORT"),
        (server("a", "{command: x, command: hunter2}"), "stdin:5: duplicate key"),
        (server("a", "{command: x, enabled: !!bool hunter2}"), "isn't the number or the type"),
        (server("a", "{command: x, env: !!map hunter2}"), "isn't valid YAML"),
        (server("a") + "profiles: [ops]\n", "profiles: there is no such field"),
        (server("a") + server("a"), "stdin:7: McpServer a is also at stdin:2"),
        (server("a") + server("b", "{command: x, serverName: a}"), "McpServer b: DuplicateServerName"),
        (server("a", "{command: x, profiles: [opps]}"), "NoSuchProfile"),
        (server("a").replace("McpServer", "MCPServer"), "with the kind McpServer, McpProfile or McpAgent"),
        (server("a").replace("{name: a}", "{name: a, namespace: ../up}"), "metadata.namespace"),
        (server("a", "{command: 'hunter2"), "isn't valid YAML"),
        (server("a", "\n\tcommand: x"), "There is a tab here"),
        (server("Été"), "metadata.name: write a name of lower-case"),
        (server("a").replace("operator", "operater"), "this McpServer is passed over"),
        ('{"mcpServers": {}}', "mcp-operator import"),
        ("", "There is no McpServer or McpProfile"),
        (server("a", "{command: café}").encode("latin-1"), "stdin:5: this isn't UTF-8"),
        pytest.param("[" * 500 + "]" * 500, "100 levels", id="deep"),
        pytest.param(BOMB, "1,000,000 values", id="aliases"),
        pytest.param("#" * (17 << 20), "16 MiB", id="large"),
    ],
)
def test_a_fault_is_named_with_its_place_and_nothing_is_written(offline, tmp_path, text, message):
    result = offline("render", "-", "--output-dir", tmp_path / "out", input=text, code=1)
    assert message in result.stderr
    assert "hunter2" not in result.stderr
    assert result.stdout == ""
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "spec", "valid"),
    [
        ("a", "{command: x, args: [-y, =, 12:30, 1.2.3, 2024-01-01], enabled: n}", True),
        ("a, labels: {tier: '1'}", "{<<: {command: x}}", True),
        ("a", "{command: x, args: [y]}", False),
        ("a", "{command: x, args: [1e3]}", False),
        ("a, labels: {tier: 1}", "{command: x}", False),
        ("a, lables: {tier: a}", "{command: x}", False),
        ("a..b", "{command: x, serverName: a}", False),
    ],
)
def test_it_refuses_what_kubectl_apply_refuses(offline, kubectl, name, spec, valid):
    done = kubectl("apply", "--dry-run=server", "--filename=-", stdin=server(name, spec), check=False)
    assert (done.returncode == 0) == valid, done.stderr
    offline("render", "--check", "-", input=server(name, spec), code=0 if valid else 1)


def test_a_clash_with_the_hand_written_file_is_found(offline):
    row = "- insert: [{id: old, name: '@deepseek-ai/dsh-mcp-client', config: {serverName: a}}]"
    profile = manifest("McpProfile", "default", spec={"handWritten": {"configMapKeyRef": {"name": "mine", "key": "f"}}})
    manifests = f"{server('a')}---\n{json.dumps(profile)}\n---\n"
    assert "is not among the manifests" in offline("render", "-", input=manifests).stderr
    manifests += json.dumps(manifest("ConfigMap", "mine", data={"f": row}))
    assert "DuplicateServerName" in offline("render", "-", input=manifests, code=1).stderr
