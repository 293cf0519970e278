"""The example alerts, in a real Prometheus that scrapes a real operator."""

import httpx2

from mcp_operator.demo.processes import free_port, listening
from tests.deploy.prometheus import start_prometheus
from tests.support.conditions import wait_for
from tests.support.servers import stdio
from tests.support.waiting import eventually


def test_each_fault_raises_its_alert_and_a_healthy_server_none(kube, start_operator, tmp_path):
    address, port = f"127.0.0.1:{free_port()}", free_port()

    def raised():
        alerts = httpx2.get(f"http://127.0.0.1:{port}/api/v1/alerts", trust_env=False).raise_for_status().json()
        labels = [alert["labels"] for alert in alerts["data"]["alerts"]]
        return {each["alertname"]: each.get("server") or each.get("profile") for each in labels}, len(labels)

    with start_prometheus(tmp_path, port, address) as prometheus:
        prometheus.wait_until(lambda: listening(port) and "ready to receive" in prometheus.output(), "Prometheus")
        eventually(lambda: raised() == ({"McpOperatorHasNoLeader": None}, 1))

        start_operator(f"--health-address={address}")
        kube.server("good", **stdio())
        kube.server("broken", command="no-such-program")
        kube.server("changed", **stdio(), tools={"approved": {"echo": "sha256:" + "0" * 64}, "onChange": "Report"})
        wait_for(kube, "good")
        wait_for(kube, "changed")
        kube.patch("ConfigMap", "default-mcp", {"data": {"cordis.patch.yml": "[]"}})
        expected = {"McpServerNotReady": "broken", "McpServerToolsDrifted": "changed", "McpProfileDrifted": "default"}
        eventually(lambda: raised() == (expected, 3))

        kube.delete("McpServer", "broken")
        kube.server("signed-out", url=f"http://{address}/mcp", oauth={"flow": "Login"})
        expected |= dict.fromkeys(("McpServerNotReady", "McpServerLoginRequired"), "signed-out")
        eventually(lambda: raised() == (expected, 4))
