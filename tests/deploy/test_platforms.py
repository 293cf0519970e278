"""What particular clusters need: IPv6, assigned user ids, a chart that comes from Git, and limits on egress."""

import re
import sys
from contextlib import ExitStack

import httpx2
import pytest
import yaml

from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import BridgeConfig, BridgeTarget, Upstream
from mcp_operator.demo.processes import free_port
from mcp_operator.workloads.bridge import bridge_pod
from mcp_operator.workloads.gateway import gateway_pod
from mcp_operator.workloads.settings import PodSettings
from tests.deploy.chart import DEPLOY, one, rendered
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.relays import TOKEN, gateway_config, relay_process, stdio_upstream
from tests.support.servers import stdio
from tests.support.waiting import eventually

METADATA = {"name": "a", "namespace": "team"}


def generated_pods(**values):
    text = one(rendered(pods=values), "ConfigMap", "mcp-operator-settings")["data"]["pods.yaml"]
    settings = PodSettings.model_validate(yaml.safe_load(text) | {"image": "ours"})
    server = McpServer.model_validate({"metadata": METADATA, "spec": {"command": "x"}})
    return bridge_pod(server, settings), gateway_pod(McpProfile.model_validate({"metadata": METADATA}), settings)


def test_with_the_charts_health_address_the_probes_answer_on_both_ip_families(start_operator):
    [container] = one(rendered(), "Deployment")["spec"]["template"]["spec"]["containers"]
    [flag] = [each for each in container["args"] if each.startswith("--health-address")]
    port = free_port()
    start_operator(flag.replace("8081", str(port)))
    for host in ("127.0.0.1", "[::1]"):
        assert httpx2.get(f"http://{host}:{port}/healthz", trust_env=False).text == "ok\n"


def test_a_gateway_and_a_bridge_started_as_in_a_pod_are_reached_over_ipv6(tmp_path):
    def over_ipv6(command, config):
        _, origin = relays.enter_context(relay_process(tmp_path, command, "--host=", config=config))
        return origin.replace("127.0.0.1", "[::1]")

    with ExitStack() as relays:
        upstream = stdio_upstream(**stdio())
        bridge = over_ipv6("bridge", BridgeConfig(upstream=upstream, token=TOKEN))
        target = BridgeTarget(kind="bridge", url=bridge, token=TOKEN, revision=upstream.revision)
        gateway = Gateway(over_ipv6("gateway", gateway_config(a=Upstream(target=target))), TOKEN)
        assert eventually(lambda: gateway.answers("a", "echo", {"text": "six"})) == "six"


def test_a_gateway_on_both_ip_families_logs_a_clients_address_as_the_client_has_it(tmp_path):
    config = gateway_config(a=stdio_upstream(**stdio()))
    with relay_process(tmp_path, "gateway", "--host=", config=config) as (child, origin):
        for each in (origin, origin.replace("127.0.0.1", "[::1]")):
            eventually(lambda each=each: Gateway(each, TOKEN).answers("a", "echo", {"text": "six"}))
        eventually(lambda: set(re.findall(r'"source": ?"([^"]+)"', child.output())) == {"127.0.0.1", "::1"})


def test_the_local_runner_puts_an_ipv6_address_into_a_url_that_works(kube, start_operator):
    address = f"[::1]:{free_port()}"
    start_operator(gateway_address=address)
    kube.server("a", **stdio())
    wait_for(kube, "a")
    assert f"http://{address}/" in kube.rendered()
    assert Gateway.of(kube).text("a", "echo", {"text": "six"}) == "six"


def test_the_watches_work_for_a_user_id_with_no_passwd_entry(kube, start_operator):
    main = "import os; os.getuid = lambda: 1000680000; from mcp_operator.cli.main import main; main()"
    nameless = dict.fromkeys(("LOGNAME", "USER", "LNAME", "USERNAME"), "")
    operator = start_operator(program=[sys.executable, "-c", main], env=nameless)
    kube.server("a", **stdio())
    wait_for(kube, "a")
    assert "Traceback" not in operator.log()


@pytest.mark.parametrize("template", [{}, {"spec": {"nodeSelector": {"a": "b"}}}])
def test_one_plain_value_leaves_the_user_ids_to_the_platform(template):
    for pod in generated_pods(platformAssignsUserIds=True, server={"podTemplate": template}):
        assert pod["spec"]["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}


def test_an_id_that_the_values_name_is_kept_when_the_platform_assigns_the_others():
    template = {"spec": {"securityContext": {"fsGroup": 0}}}
    server, gateway = generated_pods(platformAssignsUserIds=True, server={"podTemplate": template})
    assert server["spec"]["securityContext"] == gateway["spec"]["securityContext"] | {"fsGroup": 0}


def test_nothing_under_deploy_is_a_symbolic_link():
    """Flux drops them when it archives a Git source."""
    assert not [path for path in DEPLOY.rglob("*") if path.is_symlink()]


def test_the_egress_example_selects_its_servers_pod_and_not_a_gateway_of_the_same_name():
    server, policy = yaml.safe_load_all((DEPLOY.parent / "examples" / "limited-egress.yaml").read_text())
    metadata, settings = server["metadata"] | {"namespace": "team"}, PodSettings(image="ours")
    pods = [
        bridge_pod(McpServer.model_validate(server | {"metadata": metadata}), settings),
        gateway_pod(McpProfile.model_validate({"metadata": metadata}), settings),
    ]
    selector = policy["spec"]["podSelector"]["matchLabels"]
    assert [selector.items() <= pod["metadata"]["labels"].items() for pod in pods] == [True, False]
