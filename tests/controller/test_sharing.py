"""`share` and `serverRef` on a real API server, with the local runner."""

import base64
import json

from tests.servers.simple import tool
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.servers import TOOL_NAMES, stdio, write_tools
from tests.support.waiting import consistently, eventually


def borrow(consumer, owner, name="github", **spec):
    return consumer.server(name, serverRef={"namespace": owner.namespace, "name": "github"}, **spec)


def not_shared(consumer):
    return wait_for(consumer, "github", reason="NotShared")["status"]


def everything_in(kube):
    kinds = ("McpServer", "McpProfile", "ConfigMap", "Event")
    secrets = [base64.b64decode(value) for each in kube.list("Secret") for value in each.get("data", {}).values()]
    return json.dumps([kube.list(kind) for kind in kinds]) + repr(secrets)


def test_three_teams_get_what_the_owner_gives_each(operator, new_namespace, http_server, tmp_path):
    owner, a, b, c = (new_namespace() for _ in range(4))
    tools = write_tools(tmp_path / "tools.json", tool("echo") | {"annotations": {"readOnlyHint": True}}, "pid")
    remote = http_server("--tools", tools, "--token", "first-credential")
    for consumer in (a, c):
        borrow(consumer, owner)
    while_missing = not_shared(c)

    owner.secret("github", token="first-credential")
    share = [{"namespaces": [a.namespace], "readOnly": True}, {"namespaces": [f"{b.namespace[:-1]}*"]}]
    owner.server("github", url=remote.url, headers={"Authorization": "Bearer ${cred:github/token}"}, share=share)
    borrow(b, owner, "code", tools={"deny": ["echo"]})
    assert wait_for(a, "github")["status"]["tools"] == Gateway.of(a).tool_names("github") == ["echo"]
    assert wait_for(b, "code")["status"]["tools"] == ["pid"]
    assert Gateway.of(a).call("github", "pid").is_error
    assert Gateway.of(b).text(None, "code__pid") == str(remote.child.pid)
    assert "serverName: github" in a.rendered()
    using = {"count": 2, "namespaces": sorted([a.namespace, b.namespace])}
    eventually(lambda: owner.get("McpServer", "github")["status"]["sharedWith"] == using)
    assert not_shared(c) == while_missing
    assert Gateway.of(c).tool_names("github") == []
    assert not any(private in everything_in(a) for private in ("first-credential", remote.origin))

    remote.start("--tools", tools, "--token", "second-credential")
    owner.secret("github", token="second-credential")
    key = owner.get("Secret", "github-mcp-share")["data"]
    owner.delete("Secret", "github-mcp-share")
    eventually(lambda: owner.get("Secret", "github-mcp-share")["data"] != key)
    eventually(lambda: Gateway.of(a).answers("github", "echo", {"text": "still"}) == "still")


def test_every_way_of_taking_it_back_cuts_the_consumer_off(operator, new_namespace):
    owner, consumer = new_namespace(), new_namespace()
    spec = stdio() | {"share": [{"namespaces": [consumer.namespace]}]}
    borrow(consumer, owner)
    for take_back, message in [
        (lambda: owner.server("github", **spec, enabled=False), "has been disabled by its owner"),
        (lambda: owner.delete("McpServer", "github"), "No McpServer"),
        (lambda: owner.server("github", **stdio()), "No McpServer"),
    ]:
        owner.server("github", **spec)
        wait_for(consumer, "github")
        assert Gateway.of(consumer).tool_names("github") == TOOL_NAMES
        take_back()
        assert message in not_shared(consumer)["message"]
        assert Gateway.of(consumer).tool_names("github") == []
        assert Gateway.of(consumer).answers("github", "pid") is None
    assert "sharedWith" not in wait_for(owner, "github")["status"]
    assert owner.find("Secret", "github-mcp-share") is None


def test_the_owners_failures_show_without_their_details(operator, new_namespace):
    owner, consumer = new_namespace(), new_namespace()
    share = [{"namespaces": [consumer.namespace]}]
    owner.server("github", **stdio("--exit", 1, "--stderr", "private-output"), share=share)
    borrow(consumer, owner)
    message = wait_for(consumer, "github", reason="Unreachable")["status"]["message"]
    assert message.endswith("is not serving in its own namespace (ProcessExited). Ask its owner.")
    assert not any(private in everything_in(consumer) for private in ("private-output", "simple.py"))

    owner.server("github", **stdio(), share=[share[0] | {"when": "args.a =="}])
    stalled = wait_for(owner, "github", "Stalled", reason="InvalidInput")
    assert "spec.share[0].when" in stalled["status"]["message"]
    not_shared(consumer)
    wait_for(owner, "github", "Serving")


def test_a_consumers_call_wakes_an_idle_server_and_its_listing_does_not(operator, new_namespace):
    owner, consumer = new_namespace(), new_namespace()
    owner.server("github", **stdio(), idleTimeout="1s", share=[{"namespaces": [consumer.namespace]}])
    wait_for(owner, "github", "Serving", reason="Idle")
    borrow(consumer, owner)
    wait_for(consumer, "github")
    assert Gateway.of(consumer).tool_names("github") == TOOL_NAMES
    assert condition(owner.get("McpServer", "github"), "Serving")["reason"] == "Idle"
    assert Gateway.of(consumer).text("github", "echo", {"text": "awake"}) == "awake"


def test_an_operator_of_listed_namespaces_shares_among_them_and_restarts_without_a_write(
    start_operator, kube, new_namespace
):
    consumer, unserved = new_namespace(), new_namespace()
    operator = start_operator(namespaces=[kube.namespace, consumer.namespace])
    for owner, name in ((kube, "github"), (unserved, "unserved")):
        owner.server("github", **stdio(), share=[{"namespaces": ["*"]}])
        borrow(consumer, owner, name)
    wait_for(consumer, "github")
    wait_for(consumer, "unserved", reason="NotShared")
    eventually(lambda: kube.get("McpServer", "github")["status"]["sharedWith"]["count"] == 1)
    eventually(lambda: consumer.get("McpProfile", "default")["status"]["counts"]["ready"] == 1)

    def stored():
        return [each.list(kind) for each in (kube, consumer) for kind in ("McpServer", "Secret")]

    before = stored()
    operator.stop()
    operator.start()
    eventually(lambda: Gateway.of(consumer).answers("github", "pid"))
    consistently(lambda: stored() == before, 1)
