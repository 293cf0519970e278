"""The manifests in examples/. No operator sees those that name a remote host, so nothing dials one."""

import subprocess
from pathlib import Path

import yaml

from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.installs import time_server
from tests.support.operator import CLI

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_all_examples_apply_side_by_side(kube, kubectl):
    kubectl("apply", "-f", EXAMPLES)

    documents = [each for path in EXAMPLES.glob("*.yaml") for each in yaml.safe_load_all(path.read_text())]
    assert len(documents) > 8
    for document in documents:
        stored = kube.get(document["kind"], document["metadata"]["name"])
        assert stored.get("spec", {}).items() >= document.get("spec", {}).items()


def test_the_job_for_python_agents_loads_the_secret_of_its_mcpagent(operator, kube, kubectl):
    kube.profile()
    kubectl("apply", "-f", EXAMPLES / "agents" / "python-job.yaml")
    secret = kubectl("get", "job/reporter", "-o=jsonpath={..containers[*].envFrom[0].secretRef.name}").stdout
    assert wait_for(kube, "reporter", kind="McpAgent")["status"]["secretName"] == secret


def test_all_examples_get_their_rows():
    command = [CLI, "render", "--profile=default", *EXAMPLES.glob("*.yaml")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("- id: mcpx-") == 8


def test_the_pinned_digests_are_those_of_the_published_server(operator, kube):
    example = yaml.safe_load((EXAMPLES / "pinned-tools.yaml").read_text())
    kube.apply(example | {"spec": example["spec"] | time_server()})

    wait_for(kube, "clock")

    assert Gateway.of(kube).tool_names("clock") == ["convert_time", "get_current_time"]
