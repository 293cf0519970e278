"""The release's operator fills a cluster and stops. The CRDs are upgraded, and the current operator takes over."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import yaml

from mcp_operator.demo.cluster import Cluster
from tests.servers.simple import tool
from tests.support.accounts import admin
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.healing import HEAL, backups, drifted, edit, heal, settled
from tests.support.kube import manifest
from tests.support.operator import CLI, Operator
from tests.support.release import release_programs, release_source
from tests.support.servers import HttpServer, stdio, write_tools
from tests.support.waiting import eventually

FORMATS = ["dsh", "claude", "cursor", "vscode", "codex", "gemini", "opencode"]
KINDS = ("McpServer", "McpProfile")
EDIT = "# somebody's edit\n[]\n"
REWORDED = tool("reworded") | {"description": "Not what was approved"}
NAMESPACES = ("served", "edited", "forgotten", "crashed", "reverted")


def fill_served(kube, folder, url):
    """A server of each kind, every format, a hand-written layer, a backup, a retired token and a withheld tool."""
    kube.apply((release_source() / "examples/hand-written.yaml").read_text())
    kube.profile(formats=FORMATS)
    kube.secret("api", key="a-secret-value")
    kube.server("stdio", **stdio(), env={"KEY": "cred:api/key"}, profiles=["default", "team"])
    kube.server("remote", url=url, headers={"X-Key": "${cred:api/key}"})
    kube.server("in-agent", url=url, headers={"X-Key": "cred:api/key"}, runIn="Agent")
    kube.server("disabled", **stdio(), enabled=False)
    tools = write_tools(folder / "tools.json", "echo", "reworded")
    kube.server("guarded", **stdio(f"--tools={tools}", "--notify"), tools={"onChange": "Withhold"})
    for name in ("stdio", "remote", "in-agent", "disabled", "guarded"):
        wait_for(kube, name)
    write_tools(tools, "echo", REWORDED)
    wait_for(kube, "guarded", reason="ToolsWithheld")
    heal(kube, "reconnect@1", "McpServer", "stdio")
    wait_for(kube, "stdio")
    edit(kube, EDIT)
    drifted(kube)
    heal(kube, "overwrite@1")
    settled(kube)
    retired = Gateway.of(kube)
    heal(kube, "rotate-token@1")
    return retired


def fill_the_others(edited, forgotten, crashed, reverted):
    """Returns the status that `crashed` had before its heal."""
    for kube in (edited, forgotten, crashed, reverted):
        kube.server("a", **stdio(), runIn="Agent")
        wait_for(kube, "a")
    heal(edited, "overwrite@1")  # it stays in the annotation, and must not undo the edit that follows it
    for kube in (edited, forgotten):
        edit(kube, EDIT)
        drifted(kube)
    heal(forgotten, "forget")
    heal(reverted, "rotate-token@1")
    heal(reverted, "rotate-token@2")
    status = settled(crashed)["status"]
    heal(crashed, "rotate-token@1")
    return status


def add_agent(kube):
    pod = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "agent", "image": "agent"}]}}
    metadata = {"name": "agent", "annotations": {"mcp-operator.dev/restart-on-change": "default"}}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": pod}
    kube.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})


def wait_for_crds(cluster, *, current):
    """The API server uses a changed CRD a moment after storing it."""
    probe = yaml.safe_dump(manifest("McpServer", "probe", spec={"command": "x", "protocolVersion": "2025-11-25"}))
    eventually(
        lambda: (cluster.kubectl.run("create", "--dry-run=server", "-f-", stdin=probe).returncode == 0) == current
    )


def state_of(kube):
    return SimpleNamespace(
        files={name: each["data"] for name, each in by_name(kube, "ConfigMap").items() if name.endswith("-mcp")},
        secrets={name: without_url(kube.secret_values(name)) for name in by_name(kube, "Secret")},
        resources={(kind, name): each for kind in KINDS for name, each in by_name(kube, kind).items()},
        heals=sum(event.get("count", 1) for event in kube.events(reason="Healed")),
        agents={name: each["spec"] for name, each in by_name(kube, "Deployment").items()},
    )


def without_url(values):
    """The one key that an upgrade adds."""
    return {key: value for key, value in values.items() if key != "MCP_GATEWAY_URL"}


def by_name(kube, kind):
    return {each["metadata"]["name"]: each for each in kube.list(kind)}


def verdicts(resource):
    found = {type_: condition(resource, type_) for type_ in ("Ready", "Rendered", "Drifted", "ToolsDrifted")}
    return {type_: (each.get("status"), each.get("reason")) for type_, each in found.items()}


def mark_statuses(kube):
    """Changes each Ready message. When the mark is gone, the next operator has reconciled that resource."""
    for (kind, name), resource in state_of(kube).resources.items():
        condition(resource, "Ready")["message"] = "not reconciled yet"
        kube.patch(kind, name, {"status": resource["status"]}, "status")


def wait_until_reconciled(kube, before):
    def reconciled():
        for key, resource in state_of(kube).resources.items():
            assert condition(resource, "Ready").get("message") != "not reconciled yet", key
            assert verdicts(resource) == verdicts(before.resources[key]), key
        return True

    eventually(reconciled)


@pytest.fixture(scope="module")
def takeover(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takeover")
    program = [release_programs() / "mcp-operator"]
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(folder / "cluster"))
        cluster.kubectl("apply", "--server-side", f"--filename={release_source()}/crds")
        wait_for_crds(cluster, current=False)
        client = admin(cluster)
        stack.enter_context(client.http)
        kubes = {name: client.within(name) for name in NAMESPACES}
        for name, kube in kubes.items():
            client.create(manifest("Namespace", name))
            add_agent(kube)

        disk = folder / "disk"
        disk.mkdir()
        operator = Operator(cluster, f"--files=served/default={disk}", namespaces=NAMESPACES, program=program)
        stack.enter_context(closing(operator)).start()
        retired = fill_served(kubes["served"], folder, stack.enter_context(HttpServer(folder)).url)
        unhealed = fill_the_others(*(kubes[name] for name in NAMESPACES[1:]))
        wait_for(kubes["forgotten"], "a", "Rendered", reason="Forgotten")
        wait_for(kubes["edited"], "a", "Drifted")
        assert operator.stop() == 0

        # As if it had died between rotating the token and saying so, and as if Git had gone back one commit.
        kubes["crashed"].patch("McpProfile", "default", [{"op": "add", "path": "/status", "value": unhealed}], "status")
        kubes["reverted"].annotate("McpProfile", "default", HEAL, "rotate-token@1")
        before = {name: state_of(kube) for name, kube in kubes.items()}
        on_disk = {path: path.read_bytes() for path in disk.iterdir()}

        cluster.kubectl.install_crds()
        wait_for_crds(cluster, current=True)
        for kube in kubes.values():
            mark_statuses(kube)
        operator.program = [CLI]
        operator.start()
        stack.callback(lambda: print(operator.log()))
        for name, kube in kubes.items():
            wait_until_reconciled(kube, before[name])
        after = {name: state_of(kube) for name, kube in kubes.items()}
        yield SimpleNamespace(cluster=cluster, before=before, after=after, on_disk=on_disk, retired=retired, **kubes)


@pytest.mark.parametrize("name", NAMESPACES)
def test_files_tokens_and_backups_are_unchanged_and_no_agent_is_restarted(takeover, name):
    before, after = takeover.before[name], takeover.after[name]
    assert "default-mcp" in before.files and "default-mcp-env" in before.secrets
    assert after.files == before.files
    assert {secret: after.secrets.get(secret) for secret in before.secrets} == before.secrets
    assert after.agents == before.agents
    assert getattr(takeover, name).secret_values("default-mcp-env")["MCP_GATEWAY_URL"].endswith(f"/{name}/default")


def test_the_files_on_disk_are_unchanged(takeover):
    assert len(takeover.on_disk) >= len(FORMATS)
    assert {path: path.read_bytes() for path in takeover.on_disk} == takeover.on_disk


def test_only_the_edited_file_is_drift(takeover):
    profiles = {name: state.resources["McpProfile", "default"] for name, state in takeover.after.items()}
    assert [name for name, each in profiles.items() if condition(each, "Drifted")["status"] == "True"] == ["edited"]
    assert takeover.edited.rendered() == takeover.forgotten.rendered() == EDIT


def test_no_heal_is_repeated(takeover):
    for name in ("served", "edited", "forgotten", "reverted"):
        assert takeover.after[name].heals == takeover.before[name].heals > 0
    eventually(lambda: settled(takeover.crashed)["status"]["lastHandledHeal"] == "rotate-token@1")
    secrets = state_of(takeover.crashed).secrets
    del secrets["default-mcp-usage"]  # the one Secret that an upgrade adds
    assert secrets == takeover.before["crashed"].secrets
    assert backups(takeover.served) == [EDIT]


def test_the_current_and_the_retired_token_both_work(takeover):
    current = Gateway.of(takeover.served)
    assert current.token != takeover.retired.token
    eventually(lambda: all(current.answers(server, "pid") for server in ("stdio", "remote")))
    assert takeover.retired.text("stdio", "pid") == current.text("stdio", "pid")


def test_a_withheld_tool_stays_withheld_until_it_is_accepted(takeover):
    kube, gateway = takeover.served, Gateway.of(takeover.served)
    assert eventually(lambda: gateway.tool_names("guarded")) == ["echo"]
    digest = takeover.before["served"].resources["McpServer", "guarded"]["status"]["toolsDigest"]
    heal(kube, f"accept-tools@{digest}", "McpServer", "guarded")
    eventually(lambda: gateway.tool_names("guarded") == ["echo", "reworded"])


def test_the_releases_examples_are_still_accepted(takeover):
    examples = f"--filename={release_source()}/examples"
    assert "mcpserver" in takeover.cluster.kubectl("apply", "--dry-run=server", examples)
