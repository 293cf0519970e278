"""The chart and the plain manifests, against a real API server."""

import tomllib

import pytest
import yaml

from mcp_operator.workloads.settings import PodSettings
from tests.deploy.chart import CHART, DEPLOY, helm, kustomize_files, one, rendered
from tests.support.conditions import wait_for
from tests.support.waiting import eventually


def may(kube, user, verb, resource, group=""):
    attributes = {"namespace": kube.namespace, "verb": verb, "resource": resource, "group": group}
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    return kube.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


def test_the_kustomize_manifests_are_in_step_with_the_chart():
    stale = [path.name for path, text in kustomize_files().items() if path.read_text() != text]
    assert not stale, "run make generate"


def test_the_chart_has_the_packages_version():
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_an_overlays_image_is_also_the_image_of_generated_pods(kubectl, tmp_path):
    (tmp_path / "base").symlink_to(DEPLOY / "kustomize")
    overlay = {"resources": ["base"], "images": [{"name": "mcp-operator", "newName": "mine/op", "newTag": "7"}]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    documents = list(yaml.safe_load_all(kubectl("kustomize", tmp_path).stdout))
    [container] = one(documents, "Deployment")["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "mine/op:7"
    assert {"name": "MCP_OPERATOR_IMAGE", "value": "mine/op:7"} in container["env"]
    assert sum(each["kind"] == "CustomResourceDefinition" for each in documents) == 3


def test_the_operator_reads_what_the_values_say_of_generated_pods(monkeypatch):
    monkeypatch.setenv("MCP_OPERATOR_IMAGE", "ours")
    monkeypatch.setenv("MCP_OPERATOR_NAMESPACE", "platform")
    pods = {"env": {"NO_PROXY": "on"}, "server": {"podTemplate": {"spec": {"securityContext": {"runAsUser": None}}}}}
    documents = rendered(pods=pods, image={"pullSecrets": ["pull"]})
    text = one(documents, "ConfigMap", "mcp-operator-settings")["data"]["pods.yaml"]
    settings = PodSettings.model_validate(yaml.safe_load(text))
    assert (settings.image, settings.image_pull_secrets, settings.env) == ("ours", ("pull",), {"NO_PROXY": "on"})
    assert settings.server.pod_template.spec == {"securityContext": {"runAsUser": None}}
    assert settings.network_policies.operator_namespace == "platform"
    assert settings.network_policies.operator_labels == one(documents, "Deployment")["spec"]["selector"]["matchLabels"]


@pytest.mark.parametrize("tag", [20260131, 1234567, "0.2.0-rc1"])
def test_a_tag_is_used_as_it_is_written_even_if_yaml_reads_it_as_a_number(tag):
    [container] = one(rendered(image={"tag": tag}), "Deployment")["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"mcp-operator:{tag}"


@pytest.mark.parametrize("values", [{"namespace": ["a"]}, {"namespaces": ["team-*"]}, {"pods": {"env": {"A": 1}}}])
def test_a_mistyped_value_is_refused_by_name(values):
    done = helm("template", CHART, "--kube-version=1.34.0", values=values)
    assert done.returncode and next(iter(values)) in done.stderr


def test_for_listed_namespaces_the_operator_works_there_and_has_no_rights_elsewhere(
    cluster, kube, new_namespace, account, start_operator, tmp_path
):
    served, other = new_namespace(), new_namespace()
    options = {"crds": {"install": False}, "rbac": {"aggregate": False}, "panel": {"enabled": True}}
    documents = rendered(namespace=kube.namespace, namespaces=[served.namespace], **options)
    assert not [each for each in documents if "namespace" not in each["metadata"]]
    for document in documents:
        kube.apply(document)
    identity = account("mcp-operator")
    (tmp_path / "pods.yaml").write_text("image: ours")
    flags = ["--leader-elect", f"--pod-settings={tmp_path}/pods.yaml"]
    operator = start_operator(*flags, namespaces=[served.namespace], runner="pods", kubeconfig=identity.kubeconfig)

    served.server("a", command="x")
    wait_for(served, "a", "Rendered")
    assert served.get("Deployment", "a-mcp-server")
    assert "forbidden" not in operator.log()
    assert may(served, identity.user, "get", "secrets")
    assert not any(may(each, identity.user, "get", "secrets") for each in (kube, other))
    assert not may(served, identity.user, "delete", "mcpservers", "mcp-operator.dev")
    assert not may(served, identity.user, "create", "pods")


def test_the_built_in_roles_gain_their_rights_on_both_kinds(kube, kubectl):
    roles = [
        one(rendered(release=kube.namespace), "ClusterRole", f"{kube.namespace}-{name}") for name in ("view", "edit")
    ]
    for role in roles:
        kube.apply(role)
    for name in ("view", "edit", "admin"):
        kubectl("create", "rolebinding", name, f"--clusterrole={name}", f"--user={name}")
        eventually(lambda name=name: may(kube, name, "list", "mcpprofiles", "mcp-operator.dev"))
    eventually(lambda: all(may(kube, name, "create", "mcpservers", "mcp-operator.dev") for name in ("edit", "admin")))
    assert not may(kube, "view", "create", "mcpservers", "mcp-operator.dev")
    for role in roles:
        kube.delete("ClusterRole", role["metadata"]["name"])
