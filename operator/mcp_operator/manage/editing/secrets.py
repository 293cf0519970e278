"""Moving the literal credentials of an edit into its owner's Secret, and deleting those that are no longer used.

A new value gets a new key. So the spec, and with it the revision, changes with the credential, a running server never
pairs an old URL with a new token, and a rollback finds the old value still there.
"""

import json
import re
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from mcp_operator.api.base import Body
from mcp_operator.api.credentials import is_reference, references_in
from mcp_operator.api.references import parse_value
from mcp_operator.api.secret_usage import SecretUse, secret_uses, users_of
from mcp_operator.api.server import McpServerSpec
from mcp_operator.importing.credentials import CredentialExtractor, move_credentials
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.data import encode_data
from mcp_operator.kube.kinds import PROFILES, SECRETS, SERVERS
from mcp_operator.manage.credentials import belongs_to, secret_body, secret_name
from mcp_operator.manage.editing.errors import Code, EditError, Fault
from mcp_operator.manage.editing.fields import MAPS
from mcp_operator.manage.editing.writes import Write
from mcp_operator.redaction.detection import credentials_in_args

_KEY = r"[-._a-zA-Z0-9]+"


@dataclass(frozen=True)
class SecretCleanup:
    """What became of an owner's Secret after an edit."""

    secret: str
    deleted: bool = False
    users: tuple[str, ...] = ()  # the resources that it stays for
    failure: str = ""  # why it couldn't be checked or deleted


def command_faults(changes: Body) -> Iterator[Fault]:
    """Only an argument can become a reference, so a command line with a credential in it is refused."""
    if credentials_in_args(changes.get("command", "").split(" ")):
        yield Fault("command", "this holds a credential: give the executable here, the rest as args")


def split_credentials(
    stored: Body, changes: Body, owner: str, marked: Collection[str] = ()
) -> tuple[Body, dict[str, str]]:
    """The `changes` with references in place of their new literal credentials, and those by key.

    The values at the `marked` paths, such as `url` or `env.NAME`, count as credentials whatever they look like.
    """
    placeholder, edition = uuid.uuid4().hex, uuid.uuid4().hex[:6]
    extractor = CredentialExtractor(placeholder)
    for field, _, key in (path.partition(".") for path in marked):
        value = (stored | changes).get(field)
        if field == "url" and value:
            changes = changes | {field: _moved_whole(extractor, field, value)}
        elif field in MAPS and value and value.get(key):
            changes = changes | {field: value | {key: _moved_whole(extractor, key, value[key])}}

    fresh = {field: changes[field] for field in ("url", "args") if changes.get(field)}
    for field in MAPS:
        fresh[field] = {key: value for key, value in changes.get(field, {}).items() if value != stored[field].get(key)}
    spec, values = move_credentials(McpServerSpec.model_construct(**fresh), placeholder)

    moved = json.dumps({field: getattr(spec, field) for field in fresh if fresh[field]})
    moved = re.sub(f"{placeholder}/({_KEY})", rf"{secret_name(owner)}/\1.{edition}", moved)
    referring = {
        field: changes[field] | new if isinstance(new, dict) else new for field, new in json.loads(moved).items()
    }
    return changes | referring, {f"{key}.{edition}": value for key, value in (extractor.values | values).items()}


def _moved_whole(extractor: CredentialExtractor, name: str, text: str) -> str:
    if is_reference(text):
        return text
    if not references_in(text):
        return str(extractor.keep(name, text.replace("$${", "${")))
    template = parse_value(text)
    return "".join(f"${{{extractor.keep(name, part) if isinstance(part, str) else part}}}" for part in template)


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


async def clean_up_secrets(kube: KubeClient, namespace: str, owners: Sequence[str]) -> list[SecretCleanup]:
    """Runs after an edit has been stored, so a failure is reported and not raised."""
    resources: list[Body] | None = None
    cleanups = []
    for owner in owners:
        try:
            secret = await kube.get(SECRETS, namespace, secret_name(owner))
            if secret and belongs_to(secret, owner):
                if resources is None:
                    resources = [*await kube.list_all(SERVERS, namespace), *await kube.list_all(PROFILES, namespace)]
                cleanups.append(await _clean_up(kube, secret, resources))
        except ApiError as error:
            cleanups.append(SecretCleanup(secret_name(owner), failure=error.message))
    return cleanups


async def _clean_up(kube: KubeClient, secret: Body, resources: list[Body]) -> SecretCleanup:
    """Any spec of the namespace may refer to the Secret: to a key with `cred:`, or to all of it by its name."""
    name, namespace = secret["metadata"]["name"], secret["metadata"]["namespace"]
    uses = {use for resource in resources for use in secret_uses(resource.get("spec", {})) if use.secret == name}
    if not uses:
        await kube.delete(SECRETS, namespace, name, preconditions={"uid": secret["metadata"]["uid"]})
        return SecretCleanup(name, deleted=True)
    unused = secret.get("data", {}).keys() - {use.key for use in uses}
    if unused and SecretUse(name) not in uses:
        await kube.patch(SECRETS, namespace, name, {"data": dict.fromkeys(unused)})
    return SecretCleanup(name, users=tuple(users_of(name, resources)))
