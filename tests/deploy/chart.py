"""Running helm on the chart, and the plain manifests that are generated from it."""

import subprocess
from pathlib import Path

import yaml

from mcp_operator.demo.toolchain import programs

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "chart"
HELM = "kubernetes-helm 3.*"
HEADER = "# Generated from deploy/chart by `make generate`.\n"


def helm(*args, values=None):
    command = [programs(HELM) / "helm", *args, "--values=-"]
    return subprocess.run(command, input=yaml.safe_dump(values or {}), capture_output=True, text=True, check=False)


def template(*args, namespace="mcp-operator", release="mcp-operator", **values):
    done = helm("template", release, CHART, f"--namespace={namespace}", "--kube-version=1.34.0", *args, values=values)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rendered(**options):
    return [document for document in yaml.safe_load_all(template(**options)) if document]


def one(documents, kind, name="mcp-operator"):
    [found] = [each for each in documents if (each["kind"], each["metadata"]["name"]) == (kind, name)]
    return found


def kustomize_files() -> dict[Path, str]:
    """Generate the CRDs first: the chart reads them."""
    names = ["crds.yaml", "rbac.yaml", "user-roles.yaml", "operator.yaml"]
    return {DEPLOY / "kustomize" / name: HEADER + template(f"--show-only=templates/{name}") for name in names}
