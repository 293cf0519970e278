"""One server's pod, and three namespaces that ask for it."""

import base64
import gzip
import json
import time

from tests.e2e.installation import gateway_of, pods, stdio, team
from tests.servers.simple import tool
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.waiting import eventually

CUT_OFF_SECONDS = 5
CREDENTIAL = "credential-of-the-platform"
TOOLS = [tool("pid") | {"annotations": {"readOnlyHint": True}}, tool("env", name="string")]


def gateway_secret(kube):
    return gzip.decompress(base64.b64decode(kube.get("Secret", "default-mcp-gateway")["data"]["config.json.gz"]))


def admitted_namespaces(kube):
    [rule] = kube.get("NetworkPolicy", "default-mcp-gateway")["spec"]["ingress"]
    selectors = [peer.get("namespaceSelector", {}).get("matchExpressions", []) for peer in rule["from"]]
    return {name for selector in selectors for each in selector for name in each["values"]}


def test_one_pod_serves_each_team_its_share_until_it_is_taken_back(cluster_admin, kube):
    with team(cluster_admin) as a, team(cluster_admin) as b, team(cluster_admin) as c:
        for consumer in (a, b, c):
            consumer.server("github", serverRef={"namespace": kube.namespace, "name": "github"})
        while_missing = wait_for(c, "github", reason="NotShared")["status"]
        kube.patch("ConfigMap", "programs", {"data": {"tools.json": json.dumps(TOOLS)}})
        kube.secret("github", token=CREDENTIAL)
        share = [{"namespaces": [a.namespace], "readOnly": True}, {"namespaces": [b.namespace]}]
        kube.server("github", **stdio("--tools=/programs/tools.json"), env={"TOKEN": "cred:github/token"}, share=share)

        assert wait_for(a, "github", timeout=240)["status"]["tools"] == ["pid"]
        assert wait_for(b, "github", timeout=240)["status"]["tools"] == ["env", "pid"]
        from_a, from_b = gateway_of(a), gateway_of(b)
        assert from_a.text("github", "pid") == from_b.text("github", "pid")
        assert from_a.call("github", "env", {"name": "TOKEN"}).is_error
        assert [len(pods(each, "app.kubernetes.io/component=server")) for each in (kube, a, b, c)] == [1, 0, 0, 0]
        assert c.get("McpServer", "github")["status"] == while_missing
        assert admitted_namespaces(kube) == {a.namespace, b.namespace}
        owners = [CREDENTIAL, Gateway.of(kube).token, "simple.py", json.loads(gateway_secret(kube))["state_token"]]
        assert not any(private.encode() in gateway_secret(a) for private in owners)
        [gateway] = pods(kube, "app.kubernetes.io/component=gateway")
        log = kube.path("Pod", f"{gateway['metadata']['name']}/log")
        eventually(lambda: f'"namespace":"{a.namespace}"' in kube.http.get(log).text)

        began = time.monotonic()
        kube.patch("McpServer", "github", {"spec": {"share": share[1:]}})
        wait_for(a, "github", reason="NotShared")
        eventually(lambda: from_a.tool_names("github") == [])
        print(f"Cut off after {(seconds := time.monotonic() - began):.2f} s")
        assert from_a.answers("github", "pid") is None and from_b.answers("github", "pid")
        eventually(lambda: admitted_namespaces(kube) == {b.namespace})

        before = gateway_secret(b)
        kube.delete("Secret", "github-mcp-share")
        kube.secret("github", token="rotated")
        eventually(lambda: gateway_secret(b) != before)
        eventually(lambda: from_b.answers("github", "env", {"name": "TOKEN"}) == "rotated")
        assert seconds < CUT_OFF_SECONDS
