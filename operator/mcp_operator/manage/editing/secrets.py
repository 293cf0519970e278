"""Moving the literal credentials of an edit into its owner's Secret.

A new value gets a new key. So the spec, and with it the revision, changes with the credential, a running server never
pairs an old URL with a new token, and a rollback finds the old value still there.
"""

import json
import re
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress

from mcp_operator.api.base import Body
from mcp_operator.api.secret_usage import SecretUse, secret_uses
from mcp_operator.api.server import McpServerSpec
from mcp_operator.importing.credentials import move_credentials
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.data import encode_data
from mcp_operator.kube.kinds import PROFILES, SECRETS, SERVERS
from mcp_operator.manage.credentials import belongs_to, secret_body, secret_name
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.editing.writes import Write

_KEY = r"[-._a-zA-Z0-9]+"


def split_credentials(stored: Body, changes: Body, owner: str) -> tuple[Body, dict[str, str]]:
    """The `changes` with references in place of their new literal credentials, and those by key."""
    fresh = {field: changes[field] for field in ("url", "args") if changes.get(field)}
    for field in ("env", "headers"):
        fresh[field] = {key: value for key, value in changes.get(field, {}).items() if value != stored[field].get(key)}
    placeholder, edition = uuid.uuid4().hex, uuid.uuid4().hex[:6]
    spec, values = move_credentials(McpServerSpec.model_construct(**fresh), placeholder)

    moved = json.dumps({field: getattr(spec, field) for field in fresh if fresh[field]})
    moved = re.sub(f"{placeholder}/({_KEY})", rf"{secret_name(owner)}/\1.{edition}", moved)
    referring = {
        field: changes[field] | new if isinstance(new, dict) else new for field, new in json.loads(moved).items()
    }
    return changes | referring, {f"{key}.{edition}": value for key, value in values.items()}


async def store_credentials(kube: KubeClient, namespace: str, owner: str, values: Mapping[str, str]) -> Write:
    existing = await kube.get(SECRETS, namespace, secret_name(owner))
    if existing is None:
        return Write(SECRETS, None, secret_body(namespace, owner, values))
    if not belongs_to(existing, owner):
        raise EditError(
            Code.WRITE_FAILED,
            f"The Secret {secret_name(owner)} is someone else's. Give the credential as cred:SECRET/KEY instead.",
        )
    added = encode_data({key: value.encode() for key, value in values.items()})
    return Write(SECRETS, existing, existing | {"data": existing.get("data", {}) | added})


async def drop_unused_credentials(kube: KubeClient, namespace: str, owners: Iterable[str]) -> None:
    """After an edit has been stored. The edit stands even if the caller may not tidy up."""
    with suppress(ApiError):
        resources = [*await kube.list_all(SERVERS, namespace), *await kube.list_all(PROFILES, namespace)]
        uses = {use for resource in resources for use in secret_uses(resource.get("spec", {}))}
        for owner in owners:
            await _drop_unused(kube, namespace, owner, uses)


async def _drop_unused(kube: KubeClient, namespace: str, owner: str, uses: set[SecretUse]) -> None:
    """Any spec of the namespace may refer to the Secret: to a key with `cred:`, or to all of it by its name."""
    name = secret_name(owner)
    secret = await kube.get(SECRETS, namespace, name)
    if secret is None or not belongs_to(secret, owner) or SecretUse(name) in uses:
        return
    used = {use.key for use in uses if use.secret == name}
    if not used:
        await kube.delete(SECRETS, namespace, name, preconditions={"uid": secret["metadata"]["uid"]})
    elif unused := secret.get("data", {}).keys() - used:
        await kube.patch(SECRETS, namespace, name, {"data": dict.fromkeys(unused)})
