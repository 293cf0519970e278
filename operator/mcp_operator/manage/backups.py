"""The Secrets in which the operator saves edited files before it overwrites them."""

from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.data import secret_data
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.manage.errors import NotFoundError
from mcp_operator.manage.resources import read_body
from mcp_operator.manage.text import visible
from mcp_operator.redaction.config_text import mask_lines


@dataclass(frozen=True)
class Backup:
    name: str
    saved: str  # RFC 3339


async def list_backups(kube: KubeClient, namespace: str, profile: str) -> list[Backup] | None:
    """Newest first. None if the caller may not list Secrets."""
    labels = names.selector(names.own_labels("backup", profile))
    try:
        secrets = await kube.list_all(SECRETS, namespace, labels=labels, metadata_only=True)
    except ApiError as error:
        if error.status != 403:
            raise
        return None
    found = (each["metadata"] for each in secrets)
    backups = (Backup(each["name"], each.get("annotations", {}).get(names.SAVED_AT, "")) for each in found)
    return sorted(backups, key=lambda backup: backup.saved, reverse=True)


async def read_backup(kube: KubeClient, namespace: str, profile: str, name: str) -> dict[str, str]:
    """The text of each saved file, with credentials masked."""
    secret = await read_body(kube, SECRETS, namespace, name)
    if not names.own_labels("backup", profile).items() <= secret["metadata"].get("labels", {}).items():
        raise NotFoundError(f"The Secret {name} is not a backup of profile {profile}.")
    return {
        file: "\n".join(map(visible, mask_lines(content.decode(errors="backslashreplace").split("\n"))))
        for file, content in secret_data(secret).items()
    }
