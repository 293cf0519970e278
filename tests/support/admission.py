"""Making the API server refuse some writes in the test's namespace."""

from contextlib import contextmanager

from mcp_operator.demo.processes import free_port
from tests.support.kube import KubeError, manifest
from tests.support.waiting import eventually

VERSION = "admissionregistration.k8s.io/v1"


@contextmanager
def failing_webhook(kube, resource, condition, probe):
    """The API server answers 500 to writes of `resource` that meet the CEL `condition`: the webhook's port is closed.

    `probe` makes such a write, to show when the webhook is in force.
    """
    webhook = {
        "name": "down.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}/"},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": [resource]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
        "matchConditions": [{"name": "chosen", "expression": condition}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }

    kube.create(manifest("ValidatingWebhookConfiguration", kube.namespace, apiVersion=VERSION, webhooks=[webhook]))
    try:
        eventually(lambda: _is_refused(probe, 500))
        yield
    finally:
        kube.delete("ValidatingWebhookConfiguration", kube.namespace)


@contextmanager
def denying_policy(kube, resource, probe):
    """A ValidatingAdmissionPolicy denies every update of `resource`, with its default status of 422."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [resource]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}}
    specs = {
        "validatingadmissionpolicies": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [{"expression": "false"}],
        },
        "validatingadmissionpolicybindings": {"policyName": kube.namespace, "validationActions": ["Deny"]},
    }
    for plural, spec in specs.items():
        kube.request("POST", f"/apis/{VERSION}/{plural}", {"metadata": {"name": kube.namespace}, "spec": spec})
    try:
        eventually(lambda: _is_refused(probe, 422))
        yield
    finally:
        for plural in specs:
            kube.request("DELETE", f"/apis/{VERSION}/{plural}/{kube.namespace}")


def _is_refused(write, status):
    try:
        write()
    except KubeError as error:
        return error.status == status
    return False
