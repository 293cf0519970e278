"""A real Prometheus with the example alerts, which scrapes one target every second."""

import yaml

from mcp_operator.demo.processes import Child
from mcp_operator.demo.toolchain import programs
from tests.deploy.chart import DEPLOY


def start_prometheus(folder, port, target):
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(DEPLOY / "prometheus" / "alerts.yaml")],
        "scrape_configs": [{"job_name": "operator", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    command = [programs("prometheus 2.*") / "prometheus", f"--web.listen-address=127.0.0.1:{port}"]
    return Child(command, folder / "prometheus.log", None, folder)
