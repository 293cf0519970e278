"""What the builders put in a pod, and what a podTemplate can and can't change."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import HttpTarget, ProfileConfig, Upstream
from mcp_operator.workloads.bridge import bridge_pod
from mcp_operator.workloads.gateway import gateway_pod
from mcp_operator.workloads.gateway_config import gateway_config
from mcp_operator.workloads.hosted import HostedCommand, hosted_pod
from mcp_operator.workloads.merge import merge
from mcp_operator.workloads.pod import can_overlap
from mcp_operator.workloads.settings import PodSettings

SETTINGS = PodSettings(image="ours", server={"resources": {"limits": {"memory": "1Gi"}}})
FIELDS = ["containers", "initContainers", "volumes", "name", "env", "volumeMounts", "mountPath", "labels", "resources"]
ANYTHING = st.recursive(
    st.none() | st.integers() | st.sampled_from(["server", "mcp-config", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=3),
    max_leaves=8,
)


def server(**spec):
    return McpServer.model_validate({"metadata": {"name": "a", "namespace": "team"}, "spec": spec})


def named(items, name):
    [found] = [item for item in items if item["name"] == name]
    return found


def main(pod):
    return named(pod["spec"]["containers"], "server")


def test_a_pod_template_adds_to_the_pod_and_keeps_the_rest():
    container = {
        "name": "server",
        "resources": {"requests": {"memory": "2Gi"}},
        "env": [{"name": "HOME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "securityContext": {"readOnlyRootFilesystem": False},
    }
    template = {
        "metadata": {"labels": {"env": "prod"}},
        "spec": {"containers": [container, {"name": "sidecar", "image": "x"}], "securityContext": {"runAsUser": None}},
    }
    pod = bridge_pod(server(command="x", podTemplate=template), SETTINGS)
    assert pod["metadata"]["labels"]["env"] == "prod"
    assert [each["name"] for each in pod["spec"]["containers"]] == ["server", "sidecar"]
    assert main(pod)["resources"] == container["resources"]  # with no default limit below the request
    assert main(pod)["env"] == container["env"]
    assert main(pod)["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert main(pod)["securityContext"]["readOnlyRootFilesystem"] is False
    assert "runAsUser" not in pod["spec"]["securityContext"] and pod["spec"]["securityContext"]["runAsNonRoot"]


def test_a_port_is_matched_by_its_number_and_protocol():
    ports = [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]
    under, over = ({"ports": each} for each in (ports, [{"containerPort": 53, "protocol": "TCP", "name": "dns"}]))
    assert merge(under, over)["ports"] == [*over["ports"], ports[1]]


@pytest.mark.parametrize("image", ["", "theirs"])
def test_a_pod_template_cannot_displace_the_labels_the_token_or_the_bridge(image):
    plain = bridge_pod(server(command="x", image=image), SETTINGS)
    mounts = [{"name": "mine", "mountPath": path, "subPath": "x"} for path in ("/etc/mcp-operator", "/.mcp-bridge")]
    template = {
        "metadata": {"labels": dict.fromkeys(plain["metadata"]["labels"], "mine")},
        "spec": {
            "containers": [{"name": "server", "image": "mine", "command": ["sh"], "args": [], "volumeMounts": mounts}],
            "initContainers": [{"name": "mcp-bridge", "image": "mine"}],
            "volumes": [{"name": "mcp-config", "emptyDir": {}}],
        },
    }
    pod = bridge_pod(server(command="x", image=image, podTemplate=template), SETTINGS)
    assert pod["metadata"]["labels"] == plain["metadata"]["labels"]
    assert all(main(pod)[field] == main(plain)[field] for field in ("image", "command", "args"))
    assert all(mount in main(pod)["volumeMounts"] for mount in main(plain)["volumeMounts"])
    assert all(volume in pod["spec"]["volumes"] for volume in plain["spec"]["volumes"])
    assert not image or pod["spec"]["initContainers"] == plain["spec"]["initContainers"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(*[st.dictionaries(st.sampled_from(FIELDS), ANYTHING, max_size=3)] * 2)
def test_a_template_of_any_shape_gives_a_pod_with_its_bridge_or_a_clear_error(metadata, spec):
    try:
        pod = bridge_pod(server(command="x", image="i", podTemplate={"metadata": metadata, "spec": spec}), SETTINGS)
    except ReasonedError as error:
        assert error.reason == Reason.INVALID_INPUT and "podTemplate" in error.message
    else:
        assert main(pod)["args"][0] == "bridge"
        assert named(pod["spec"]["volumes"], "mcp-config")["secret"]["secretName"] == "a-mcp-server"


def test_an_init_containers_lists_are_checked_like_any_containers():
    def pod_with(ports):
        template = {"spec": {"initContainers": [{"name": "setup", "image": "i", "ports": ports}]}}
        return bridge_pod(server(command="x", podTemplate=template), SETTINGS)

    assert can_overlap(pod_with(None))
    with pytest.raises(ReasonedError, match="ports must be a list whose items each have a containerPort"):
        pod_with([8080])


def test_the_installs_settings_reach_every_pod_under_its_own_template():
    everywhere = {"podTemplate": {"spec": {"nodeSelector": {"pool": "tools", "disk": "ssd"}}}}
    install = PodSettings(
        image="ours", image_pull_secrets=["pull"], env={"HTTPS_PROXY": "p"}, server=everywhere, gateway=everywhere
    )
    own = {"podTemplate": {"spec": {"nodeSelector": {"pool": "mine"}}}}
    profile = McpProfile.model_validate({"metadata": {"name": "p"}, "spec": {"gateway": own}})
    hosted = server(image="i", port=80, **own)
    for pod in (
        bridge_pod(server(command="x", **own), install),
        hosted_pod(hosted, install, HostedCommand.of(hosted, [], {}, ""), "token"),
        gateway_pod(profile, install),
    ):
        assert pod["spec"]["nodeSelector"] == {"pool": "mine", "disk": "ssd"}
        assert pod["spec"]["imagePullSecrets"] == [{"name": "pull"}]
        assert named(pod["spec"]["containers"][0]["env"], "HTTPS_PROXY")["value"] == "p"
        assert pod["spec"]["automountServiceAccountToken"] is False


def test_a_hosted_pod_names_its_secrets_and_changes_when_they_do():
    hosted = server(image="i", port=80, args=["--key=${cred:s/k}", "$(PATH)"])

    def pod(value):
        launch = HostedCommand.of(hosted, [f"--key={value}", "$(PATH)"], {"odd name": value}, "")
        assert sorted(launch.secret_values.values()) == [f"--key={value}".encode(), value.encode()]
        return hosted_pod(hosted, SETTINGS, launch, "token")

    assert main(pod("hunter2"))["args"] == ["$(MCP_OPERATOR_ARG_0)", "$$(PATH)"]
    assert "hunter2" not in json.dumps(pod("hunter2"))
    assert pod("hunter2") == pod("hunter2") != pod("hunter3")


def test_past_a_mebibyte_the_newest_servers_are_left_out_of_the_gateway():
    noise = random.Random(0)
    upstreams = {
        name: Upstream(target=HttpTarget(kind="sse", url="u", tls_ca=noise.randbytes(280_000).hex()))
        for name in "zyxwv"
    }
    config = gateway_config(
        ProfileConfig(name="p", tokens=(), servers={name: name for name in upstreams}), upstreams, "t"
    )
    assert set(config.upstreams) == set(config.profiles[""].servers) == set("zyx")
    assert set(config.profiles[""].stopped) == set("wv")
    assert len(config.pack()) < 2**20


def test_only_the_container_that_reads_the_entrypoint_gets_the_pull_secrets():
    proxy = {"name": "HTTPS_PROXY", "value": "http://proxy.test"}
    template = {"spec": {"imagePullSecrets": [{"name": "login"}], "containers": [{"name": "server", "env": [proxy]}]}}
    pod = bridge_pod(server(image="theirs", podTemplate=template), SETTINGS)
    [volume] = [each["name"] for each in pod["spec"]["volumes"] if each.get("secret", {}).get("secretName") == "login"]
    containers = [*pod["spec"]["initContainers"], *pod["spec"]["containers"]]
    [reader] = [each for each in containers if volume in [mount["name"] for mount in each["volumeMounts"]]]
    assert reader["image"] == "ours" and proxy in reader["env"]
    assert "login" not in json.dumps(
        bridge_pod(server(image="theirs", command="x", podTemplate=template), SETTINGS)["spec"]["volumes"]
    )
