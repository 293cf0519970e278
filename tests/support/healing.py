"""Editing a rendered file by hand, and healing."""

from tests.support.conditions import wait_for
from tests.support.waiting import eventually

HEAL = "mcp-operator.dev/heal"
FILE = "cordis.patch.yml"


def edit(kube, text, file=FILE):
    """None removes the key."""
    kube.patch("ConfigMap", "default-mcp", {"data": {file: text}})
    return text


def drifted(kube):
    return wait_for(kube, "default", "Drifted", True, kind="McpProfile")


def settled(kube):
    return wait_for(kube, "default", kind="McpProfile")


def heal(kube, value, kind="McpProfile", name="default"):
    """Returns the resource once the heal has been handled."""
    kube.annotate(kind, name, HEAL, value)

    def handled():
        resource = kube.get(kind, name)
        if "@" in value:
            return resource["status"]["lastHandledHeal"] == value and resource
        return HEAL not in resource["metadata"].get("annotations", {}) and resource

    return eventually(handled)


def backups(kube):
    """The text in each backup, none of which may have an owner."""
    secrets = [s["metadata"] for s in kube.list("Secret") if s["metadata"]["name"].startswith("default-mcp-backup-")]
    assert not any("ownerReferences" in secret for secret in secrets)
    return [text for secret in secrets for text in kube.secret_values(secret["name"]).values()]
