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

    def refused():
        try:
            probe()
        except KubeError as error:
            return error.status == 500
        return False

    kube.create(manifest("ValidatingWebhookConfiguration", kube.namespace, apiVersion=VERSION, webhooks=[webhook]))
    try:
        eventually(refused)
        yield
    finally:
        kube.delete("ValidatingWebhookConfiguration", kube.namespace)
