"""The example alerts, run by promtool on what a real operator exports."""

import subprocess

import httpx2
import yaml

from mcp_operator.demo.processes import free_port
from mcp_operator.demo.toolchain import programs
from tests.deploy.chart import DEPLOY
from tests.support.conditions import wait_for
from tests.support.servers import stdio


def test_each_fault_fires_its_alert_and_a_healthy_server_none(kube, start_operator, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    start_operator(f"--health-address={address}")
    kube.server("good", **stdio())
    kube.server("broken", command="no-such-program")
    kube.server("changed", **stdio(), tools={"approved": {"echo": "sha256:" + "0" * 64}, "onChange": "Report"})
    wait_for(kube, "good")
    wait_for(kube, "broken", reason="PreflightFailed")
    wait_for(kube, "changed", "ToolsDrifted")
    kube.patch("ConfigMap", "default-mcp", {"data": {"cordis.patch.yml": "[]"}})
    wait_for(kube, "default", "Drifted", kind="McpProfile")

    lines = httpx2.get(f"http://{address}/metrics", trust_env=False).text.splitlines()
    samples = [line.rsplit(" ", 1) for line in lines if line.startswith("mcp_operator_")]
    firing = [
        'alertname="McpServerNotReady", server="broken"',
        'alertname="McpServerToolsDrifted", server="changed"',
        'alertname="McpProfileDrifted", profile="default"',
    ]
    query = {
        "expr": 'count by (alertname, server, profile) (ALERTS{alertstate="firing"})',
        "eval_time": "15m",
        "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in firing],
    }
    series = [{"series": name, "values": f"{value}+0x20"} for name, value in samples]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [query]}
    suite = tmp_path / "suite.yaml"
    suite.write_text(yaml.safe_dump({"rule_files": [str(DEPLOY / "prometheus" / "alerts.yaml")], "tests": [case]}))
    command = [programs("prometheus 2.*") / "promtool", "test", "rules", suite]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
