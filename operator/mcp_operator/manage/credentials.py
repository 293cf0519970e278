"""The Secret that takes a server's literal credentials, so that its spec holds only references.

It has no owner reference, as deleting and re-applying the McpServer must not lose the only copy of a token, and no
`managed-by` label, which marks the Secrets that references may not read.
"""

from collections.abc import Mapping

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.kube.data import encode_data


def secret_name(server: str) -> str:
    return names.generated_name(server, "mcp-credentials")


def secret_labels(server: str) -> dict[str, str]:
    return {key: value for key, value in names.own_labels("credentials", server).items() if key != names.MANAGED_BY}


def secret_body(namespace: str, server: str, values: Mapping[str, str]) -> Body:
    place = {"namespace": namespace} if namespace else {}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": secret_name(server), **place, "labels": secret_labels(server)},
        "data": encode_data({key: value.encode() for key, value in values.items()}),
    }


def belongs_to(secret: Body, server: str) -> bool:
    """False for a Secret that someone else gave the same name."""
    return bool(secret_labels(server).items() <= secret["metadata"].get("labels", {}).items())
