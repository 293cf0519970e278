"""Kubeconfigs and an exec plugin, for the tests of signing in."""

import json
import sys
from pathlib import Path

import pytest
import yaml


@pytest.fixture
def write_config(cluster, tmp_path):
    """write_config(user, cluster_fields, name=, file=, namespace=, **top): one context, all of it called `name`."""

    def write(user, cluster_fields=(), *, name="dev", file="config", namespace=None, **top):
        server = {"server": cluster.url, "certificate-authority": str(cluster.ca_file)} | dict(cluster_fields)
        config = {
            "current-context": name,
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
        }
        (tmp_path / file).write_text(yaml.safe_dump(config | top))
        return tmp_path / file

    return write


class Plugin:
    """exec_plugin.py, behind a command that is relative to the kubeconfig."""

    def __init__(self, folder):
        self.status = folder / "status.json"
        script = folder / "plugin"
        script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{Path(__file__).with_name("exec_plugin.py")}" "$@"')
        script.chmod(0o700)

    def user(self, **fields):
        version = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable"}
        return {"exec": version | {"command": "./plugin", "args": [str(self.status)]} | fields}

    def returns(self, **status):
        self.status.with_suffix(".new").write_text(json.dumps(status))
        self.status.with_suffix(".new").replace(self.status)

    def requests(self):
        return [json.loads(line) for line in self.status.with_suffix(".requests").read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)
