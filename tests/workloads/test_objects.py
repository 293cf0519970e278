"""The objects that the pods runner keeps: made once, put back, removed, and never taken from others."""

import base64
import json
import random
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from mcp_operator.api.names import SLOT, STORED
from tests.support.conditions import wait_for
from tests.support.kube import manifest
from tests.support.waiting import consistently, eventually

KINDS = ("Secret", "NetworkPolicy", "Service", "Deployment")
NAME = "a-mcp-server"


def made(kube, name=NAME):
    return eventually(lambda: (found := kube.get("Deployment", name))["metadata"]["annotations"][STORED] and found)


class Injector(BaseHTTPRequestHandler):
    """As a mesh and a registry mirror do."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        own = request["object"]["spec"]["template"]["spec"]["containers"][0]
        containers = [own | {"image": "mirror/ours"}, {"name": "mesh", "image": "mesh"}]
        patch = [{"op": "replace", "path": "/spec/template/spec/containers", "value": containers}]
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": encoded}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        self.wfile.write(json.dumps(review).encode())


@pytest.fixture
def injecting_webhook(kube):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with ThreadingHTTPServer(("127.0.0.1", 0), Injector) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        bundle = base64.b64encode(authority.cert_pem.bytes()).decode()
        rule = {
            "apiGroups": ["apps"],
            "apiVersions": ["v1"],
            "resources": ["deployments"],
            "operations": ["CREATE", "UPDATE"],
        }
        webhook = {
            "name": "inject.test.invalid",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
            "rules": [rule],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        kind, version = "MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1"
        kube.create(manifest(kind, kube.namespace, apiVersion=version, webhooks=[webhook]))
        trial = foreign("Deployment")
        eventually(lambda: "mesh" in json.dumps(kube.request("POST", kube.path("Deployment"), trial, dryRun="All")))
        yield
        kube.delete(kind, kube.namespace)
        server.shutdown()


def foreign(kind):
    pod = {"metadata": {"labels": {"app": "mine"}}, "spec": {"containers": [{"name": "mine", "image": "mine"}]}}
    fields = {
        "Secret": {},
        "Service": {"spec": {"ports": [{"port": 1}]}},
        "Deployment": {
            "apiVersion": "apps/v1",
            "spec": {"selector": {"matchLabels": {"app": "mine"}}, "template": pod},
        },
    }
    return manifest(kind, NAME, **fields[kind])


def test_nothing_is_written_at_rest_or_on_a_restart_though_fields_were_defaulted_and_injected(
    kube, pods_operator, injecting_webhook
):
    kube.server(
        "a",
        command="x",
        podTemplate={"spec": {"containers": [{"name": "server", "resources": {"requests": {"cpu": "0.5"}}}]}},
    )
    kube.server("b", image="i", port=80, env={"A": "b"})
    assert [each["image"] for each in made(kube)["spec"]["template"]["spec"]["containers"]] == ["mirror/ours", "mesh"]
    for name in "ab":
        wait_for(kube, name, reason="Connecting")
    eventually(lambda: kube.get("McpProfile", "default")["status"]["counts"]["servers"] == 2)
    at_rest = pods_operator.writes(kube.namespace)
    pods_operator.restart()
    consistently(lambda: pods_operator.writes(kube.namespace) == at_rest, 3, 0.5)
    assert not kube.events(reason="WorkloadRestored")


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("Deployment", {"spec": {"replicas": 3}}),
        ("Deployment", {"spec": {"template": {"spec": {"hostNetwork": True, "securityContext": None}}}}),
        ("Deployment", {"metadata": {"labels": None}}),
        ("Service", {"spec": {"selector": {"app": "mine"}}}),
        ("NetworkPolicy", {"spec": {"ingress": [{}]}}),
    ],
)
def test_an_edit_is_put_back_with_an_event(kube, kind, edit):
    kube.server("a", command="x")
    made(kube)
    before = kube.get(kind, NAME)
    kube.patch(kind, NAME, edit)
    [event] = eventually(lambda: kube.events("a", "WorkloadRestored"))
    assert f"{kind} {NAME}" in event["message"]
    after = kube.get(kind, NAME)
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], before["metadata"]["labels"])


def test_a_rollout_restart_and_another_tools_label_outlast_a_change_of_spec(kube, kubectl):
    kube.server("a", command="x")
    made(kube)
    kubectl("rollout", "restart", f"deployment/{NAME}")
    kubectl("label", f"deployment/{NAME}", "cost=team")
    kube.server("a", command="x", image="theirs")
    eventually(lambda: made(kube)["spec"]["template"]["spec"]["initContainers"])
    assert "kubectl.kubernetes.io/restartedAt" in made(kube)["spec"]["template"]["metadata"]["annotations"]
    assert made(kube)["metadata"]["labels"]["cost"] == "team"
    assert not kube.events(reason="WorkloadRestored")


def test_deleted_objects_are_made_again(kube):
    kube.server("a", command="x")
    made(kube)
    for kind in KINDS:
        kube.delete(kind, NAME)
    eventually(lambda: all(kube.find(kind, NAME) for kind in KINDS))


@pytest.mark.parametrize("spec", [{"command": "x", "enabled": False}, {"url": "http://127.0.0.1:1"}, None])
def test_the_workload_goes_when_its_server_is_disabled_remote_or_deleted(kube, spec):
    kube.server("a", command="x")
    made(kube)
    kube.server("a", **spec) if spec else kube.delete("McpServer", "a")
    eventually(lambda: not any(kube.find(kind, NAME) for kind in KINDS))


def test_a_workload_that_was_restored_without_its_owner_goes_too(kube, pods_operator):
    kube.server("a", command="x")
    made(kube)
    pods_operator.stop()
    for kind in KINDS:
        kube.patch(kind, NAME, {"metadata": {"ownerReferences": None}})
    kube.server("a", command="x", enabled=False)
    pods_operator.start()
    eventually(lambda: not any(kube.find(kind, NAME) for kind in KINDS))


@pytest.mark.parametrize("kind", ["Secret", "Service", "Deployment"])
def test_an_object_of_the_same_name_is_never_taken_over_or_removed(kube, kind):
    theirs = kube.create(foreign(kind))
    kube.server("a", command="x")
    assert f"{kind} {NAME} that isn't the operator's" in wait_for(kube, "a", reason="PodNotReady")["status"]["message"]
    assert [each for each in KINDS if kube.find(each, NAME)] == [kind]
    kube.server("a", command="x", enabled=False)
    wait_for(kube, "a", "Connected", reason="Disabled")
    assert kube.get(kind, NAME) == theirs


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"command": "x", "podTemplate": {"spec": {"nodeSelecter": {"a": "b"}}}}, "nodeSelecter"),
        ({"command": "x", "podTemplate": {"spec": {"containers": [{"name": "mcp"}]}}}, "containers[1].image"),
        ({"command": "x", "podTemplate": {"spec": {"volumes": {"a": "b"}}}}, "volumes must be a list"),
        ({"url": "https://127.0.0.1:1", "tlsCaFile": "/ca.pem"}, "set tlsCa"),
    ],
)
def test_what_cannot_run_in_a_cluster_names_its_fault(kube, spec, named):
    kube.server("a", **spec)
    assert named in wait_for(kube, "a", reason="InvalidInput")["status"]["message"]


def test_the_operators_own_environment_is_out_of_reach(kube):
    kube.server("a", command="x", env={"STOLEN": "env:PATH"})
    wait_for(kube, "a", reason="UnresolvedReference")


@pytest.mark.parametrize("name", ["1password", "a.b", "long" * 50])
def test_any_name_gets_a_workload_that_is_looked_after(kube, name):
    kube.server(name, serverName="a", command="x")
    [service] = eventually(lambda: kube.list("Service", labelSelector="app.kubernetes.io/component=server"))
    workload = made(kube, service["metadata"]["name"])["metadata"]["name"]
    wait_for(kube, name, reason="Connecting")
    kube.patch("Deployment", workload, {"spec": {"replicas": 0}})
    eventually(lambda: made(kube, workload)["spec"]["replicas"] == 1)


def test_only_its_own_profiles_gateways_may_reach_a_server(kube):
    kube.profile("red")
    kube.server("a", command="x", profiles=["red"])
    gateway = made(kube, "red-mcp-gateway")["spec"]["template"]["metadata"]["labels"]
    server = made(kube)["spec"]["template"]["metadata"]["labels"]
    policy = kube.get("NetworkPolicy", NAME)["spec"]
    assert policy["podSelector"]["matchLabels"] | {SLOT: "a"} == server
    assert [rule["from"] for rule in policy["ingress"]] == [[{"podSelector": {"matchLabels": gateway}}]]


def test_a_newcomer_that_overfills_the_gateways_secret_is_refused_until_there_is_room(kube):
    for seed, name in enumerate(["old", "young"]):
        kube.secret(name, ca=random.Random(seed).randbytes(480_000).hex())
        kube.server(name, url="https://127.0.0.1:1", tlsCa={"secretKeyRef": {"name": name, "key": "ca"}})
    wait_for(kube, "young", reason="ProfileTooLarge")
    wait_for(kube, "old", reason="Connecting")
    kube.delete("McpServer", "old")
    wait_for(kube, "young", reason="Connecting")
