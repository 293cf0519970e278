"""Which Secrets the spec of an McpServer or an McpProfile uses."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mcp_operator.api.base import Body
from mcp_operator.api.references import Credential, mentioned_credentials
from mcp_operator.api.server import McpServerSpec


@dataclass(frozen=True)
class SecretUse:
    secret: str
    key: str | None = None  # None: any of its keys may be read


def credentials_of(spec: McpServerSpec) -> dict[Credential, str]:
    """The `cred:` references that must resolve for a server to run, each with the path of a field that holds it."""
    found = ((part, field) for field, template in spec.templates() for part in template)
    return {part: field for part, field in found if isinstance(part, Credential)}


def secret_uses(spec: Body) -> set[SecretUse]:
    """Every Secret that a stored spec of either kind names: in `cred:`, `envFrom`, `tlsCa`, a pod template, and so on.

    This decides what may be deleted, so it errs towards "used". It reads the spec as it is stored, because one that is
    invalid, or has fields from a newer release, still needs its Secrets.
    """
    return set(_uses(spec, ""))


def users_of(secret: str, resources: Iterable[Body]) -> list[str]:
    """The stored resources that use this Secret, each as `kind/name`."""
    return [
        f"{resource['kind'].lower()}/{resource['metadata']['name']}"
        for resource in resources
        if any(use.secret == secret for use in secret_uses(resource.get("spec", {})))
    ]


def _uses(value: object, field: str) -> Iterator[SecretUse]:
    if isinstance(value, str):
        yield from (SecretUse(each.secret, each.key) for each in mentioned_credentials(value))
        if field == "secretName":
            yield SecretUse(value)
    elif isinstance(value, list):
        for item in value:
            yield from _uses(item, field)
    elif isinstance(value, dict):
        # As in secretRef, secretKeyRef, imagePullSecrets, nodePublishSecretRef and a projected volume's secret.
        if "secret" in field.lower() and isinstance(name := value.get("name"), str):
            key = value.get("key")
            yield SecretUse(name, key if isinstance(key, str) else None)
        for child_field, child in value.items():
            yield from _uses(child, child_field)
