"""Runs a kubeconfig's exec credential plugin, as EKS, GKE and AKS clusters require."""

import atexit
import base64
import json
import math
import os
import subprocess

from pydantic import AwareDatetime, ValidationError

from mcp_operator.api.base import Body, Model, explain
from mcp_operator.kube.credentials import ClusterCredential, CredentialError, bearer
from mcp_operator.kube.kubeconfig import ClusterEntry, ExecConfig

CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
TIMEOUT_SECONDS = 600  # long enough for a person to sign in


class ExecCredentialStatus(Model):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: AwareDatetime | None = None


class ExecCredential(Model):
    api_version: str
    status: ExecCredentialStatus


def run_exec_plugin(plugin: ExecConfig, cluster: ClusterEntry) -> ClusterCredential:
    """Blocks until the plugin exits. Its stderr is ours, so that the user sees its sign-in prompt."""
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise _failure(plugin, "has interactiveMode: Always, and standard input is not a terminal")
    try:
        spec: Body = {"interactive": interactive}
        if plugin.provide_cluster_info:
            spec["cluster"] = _cluster_info(cluster)
        request = json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)
        process = subprocess.Popen(
            [plugin.command, *plugin.args],
            env=os.environ | {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": request},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
    except OSError as error:
        raise _failure(plugin, f"can't be run: {error.strerror}. {plugin.install_hint}".rstrip(". \n")) from None
    return _parse(plugin, _wait_for_output(plugin, process))


def _wait_for_output(plugin: ExecConfig, process: subprocess.Popen[bytes]) -> bytes:
    atexit.register(process.kill)
    with process:
        try:
            output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            raise _failure(plugin, f"did not finish in {TIMEOUT_SECONDS} s") from None
        finally:
            atexit.unregister(process.kill)
    if process.returncode:
        raise _failure(plugin, f"failed with exit code {process.returncode}")
    return output


def _parse(plugin: ExecConfig, output: bytes) -> ClusterCredential:
    try:
        reply = ExecCredential.model_validate_json(output)
    except ValidationError as error:
        raise _failure(plugin, f"did not print an ExecCredential ({explain(error)})") from None
    if reply.api_version != plugin.api_version:
        raise _failure(plugin, f"answered with another apiVersion than {plugin.api_version}")
    status = reply.status
    pair = [each for each in (status.client_certificate_data, status.client_key_data) if each]
    if len(pair) == 1 or not (pair or status.token):
        raise _failure(plugin, "must return a token, or a certificate with its key")
    return ClusterCredential(
        bearer(status.token, plugin.command) if status.token else "",
        "\n".join(pair).encode(),
        status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf,
    )


def _cluster_info(cluster: ClusterEntry) -> Body:
    shared = {"server", "tls_server_name", "insecure_skip_tls_verify", "proxy_url"}
    info = cluster.model_dump(by_alias=True, include=shared, exclude_defaults=True)
    if ca := cluster.read_ca():
        info["certificate-authority-data"] = base64.b64encode(ca).decode()
    info["config"] = next((each.extension for each in cluster.extensions if each.name == CLUSTER_EXTENSION), None)
    return info


def _failure(plugin: ExecConfig, what: str) -> CredentialError:
    return CredentialError(f"The kubeconfig's exec plugin {plugin.command} {what}.")
