"""Saves what an overwrite replaces. It goes in a Secret, as an edit may hold a token, which has no owner."""

import hashlib

from mcp_operator.api import names
from mcp_operator.api.profile import McpProfile
from mcp_operator.controller.ownership import annotations_of
from mcp_operator.kube.data import encode_data
from mcp_operator.kube.events import timestamp
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.reference_cache import NamespacedObjects

KEPT = 10


async def back_up(profile: McpProfile, edits: dict[str, bytes], objects: NamespacedObjects) -> str:
    """Returns the Secret's name. The same text saved again is the same Secret, made the newest."""
    digest = hashlib.sha256(repr(sorted(edits.items())).encode()).hexdigest()[:10]
    name, labels = names.backup_secret(profile.name, digest), names.own_labels("backup", profile.name)
    metadata = {"name": name, "labels": labels, "annotations": {names.SAVED_AT: timestamp(precise=True)}}
    await objects.save(SECRETS, await objects.get(SECRETS, name), {"metadata": metadata, "data": encode_data(edits)})

    backups = await objects.kube.list_all(SECRETS, profile.namespace, labels=names.selector(labels), metadata_only=True)
    for old in sorted(backups, key=lambda backup: annotations_of(backup).get(names.SAVED_AT, ""))[:-KEPT]:
        await objects.delete(SECRETS, old)
    return name
