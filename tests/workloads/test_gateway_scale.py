"""Scaling a gateway, and the objects that only some gateways have."""

from tests.support.kube import manifest
from tests.support.operator import Operator
from tests.support.waiting import eventually

GATEWAY = "default-mcp-gateway"


def test_kubectl_scale_sets_the_replicas_and_several_get_a_disruption_budget(cluster, kube):
    def scale(*flags):
        return cluster.kubectl.run(f"--namespace={kube.namespace}", "scale", "mcpprofile/default", *flags)

    kube.create(manifest("McpProfile", "default"))
    selector = eventually(lambda: kube.get("McpProfile", "default/scale")["status"]["selector"])
    assert [each["metadata"]["name"] for each in kube.list("Deployment", labelSelector=selector)] == [GATEWAY]
    assert not kube.list("PodDisruptionBudget")

    assert scale("--current-replicas=1", "--replicas=3").returncode == 0
    budget = eventually(
        lambda: (found := kube.get("PodDisruptionBudget", GATEWAY))["metadata"]["annotations"] and found
    )
    deployment = kube.get("Deployment", GATEWAY)["spec"]
    assert (deployment["replicas"], deployment["selector"]) == (3, budget["spec"]["selector"])
    kube.patch("PodDisruptionBudget", GATEWAY, {"spec": {"maxUnavailable": 3}})
    eventually(lambda: kube.get("PodDisruptionBudget", GATEWAY)["spec"]["maxUnavailable"] == 1)

    assert "greater than or equal to 1" in scale("--replicas=0").stderr
    assert scale("--replicas=1").returncode == 0
    eventually(lambda: not kube.list("PodDisruptionBudget"))


def test_istio_gets_a_headless_service_and_its_tunnels_port(cluster, cluster_admin, tmp_path):
    kube = cluster_admin.within("istio-team")
    kube.create(manifest("Namespace", kube.namespace))
    kube.server("a", command="x")
    (settings := tmp_path / "pods.yaml").write_text("{image: ours, istio: true}")
    operator = Operator(cluster, f"--pod-settings={settings}", namespaces=[kube.namespace], runner="pods")
    try:
        operator.start()
        headless = eventually(lambda: kube.get("Service", f"{GATEWAY}-pods"))["spec"]
        assert (headless["clusterIP"], headless["selector"]) == (
            "None",
            kube.get("Service", GATEWAY)["spec"]["selector"],
        )
        for name in (GATEWAY, "a-mcp-server"):
            [rule] = eventually(lambda name=name: kube.get("NetworkPolicy", name))["spec"]["ingress"]
            assert rule["from"] and [each["port"] for each in rule["ports"]] == [8080, 15008]
    finally:
        operator.close()
        kube.delete("McpServer")
        kube.delete("McpProfile")
