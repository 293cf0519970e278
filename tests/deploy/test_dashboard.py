"""The Grafana dashboard's queries, in a real Prometheus that scrapes a real operator and its gateway."""

import json
import re
from string import Template

import httpx2

from mcp_operator.demo.processes import free_port, listening
from tests.deploy.chart import DEPLOY
from tests.deploy.prometheus import start_prometheus
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.installs import time_server
from tests.support.servers import stdio
from tests.support.waiting import eventually

DASHBOARD = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())
VARIABLES = {"profile": ".*", "server": ".*", "agent": ".*", "__rate_interval": "1m"}


def test_every_panel_and_variable_has_data(kube, start_operator, tmp_path):
    address, port = f"127.0.0.1:{free_port()}", free_port()
    start_operator(f"--health-address={address}")
    kube.server("a", **stdio())
    kube.agent("triage", access=[{"servers": ["a"], "tools": ["echo"]}])
    kube.server("time", **time_server())
    wait_for(kube, "a")
    wait_for(kube, "time")
    wait_for(kube, "triage", kind="McpAgent")
    shared, triage = Gateway.of(kube), Gateway.of_agent(kube, "triage")

    def ask(path, **query):
        reply = httpx2.get(f"http://127.0.0.1:{port}/api/v1/{path}", params=query, trust_env=False)
        return reply.raise_for_status().json()["data"]

    def legends(panel):
        [target] = panel["targets"]
        series = ask("query", query=Template(target["expr"]).substitute(VARIABLES))["result"]
        legend = Template(re.sub(r"{{(\w+)}}", r"${\1}", target["legendFormat"]))
        return {legend.substitute(each["metric"]) for each in series if each["value"][1] != "NaN"}

    def call_and_look():
        triage.text("a", "echo")
        assert triage.call("a", "pid").is_error
        assert shared.call("time", "get_current_time", {"timezone": "Nowhere"}).is_error
        assert httpx2.post(shared.route("a"), trust_env=False).status_code == 401
        shown = {panel["title"]: legends(panel) for panel in DASHBOARD["panels"]}
        return all(shown.values()) and shown

    with start_prometheus(tmp_path, port, address) as prometheus:
        prometheus.wait_until(lambda: listening(port) and "ready to receive" in prometheus.output(), "Prometheus")
        shown = eventually(call_and_look)
        assert shown["Calls by agent (top 10)"] == {"triage", "(shared token)"}
        assert shown["Refused and limited calls, by agent (top 10)"] == {"triage refused"}
        assert shown["Failed calls by tool (top 10)"] == {"time get_current_time"}
        choices = {}
        for variable in DASHBOARD["templating"]["list"][1:]:
            metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
            choices[variable["name"]] = ask(f"label/{label}/values", **{"match[]": metric})
        assert choices == {"profile": ["default"], "server": ["a", "time"], "agent": ["triage"]}
