"""Every label, annotation and generated name, listed once. Users write these in Git, so none may change."""

import hashlib
import re
from enum import StrEnum

GROUP = "mcp-operator.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
MANAGER = "mcp-operator"

DEFAULT_PROFILE = "default"
DEFAULT_CREDENTIALS = "mcp-credentials"
AGGREGATE_SERVER_NAME = "gateway"
SEARCH_PATH = "/search"  # under a gateway's URL, and followed by /mcp
TOKEN_VARIABLE = "MCP_GATEWAY_TOKEN"
USAGE_TOKEN_KEY = "token"
URL_VARIABLE = "MCP_GATEWAY_URL"

# Labels and annotations that users set.
HEAL = f"{GROUP}/heal"
PROFILE = f"{GROUP}/profile"
RESTART_ON_CHANGE = f"{GROUP}/restart-on-change"

# Labels and annotations that the operator sets.
MANAGED_BY = "app.kubernetes.io/managed-by"
COMPONENT = "app.kubernetes.io/component"
OWNER = f"{GROUP}/owner"
REVISION = f"{GROUP}/revision"
CHANGED_AT = f"{GROUP}/changed-at"
SAVED_AT = f"{GROUP}/saved-at"
FORGOTTEN = f"{GROUP}/forgotten"
HEAL_RECEIPTS = f"{GROUP}/heal-receipts"
CONFIGURED = f"{GROUP}/configured"
VALUES = f"{GROUP}/values"
WANTED = f"{GROUP}/wanted"
STORED = f"{GROUP}/stored"
NAMESPACES = f"{GROUP}/namespaces"
IMPORT_NOTES = f"{GROUP}/import-notes"
SLOT = f"{GROUP}/slot"
REPLACES = f"{GROUP}/replaces"
POD_SPEC = f"{GROUP}/pod-spec"
INSTALL = f"{GROUP}/install"
UPDATE = f"{GROUP}/update"
UPDATE_TO = f"{GROUP}/update-to"


class UpdateState(StrEnum):
    """The values of the label UPDATE: how far a Deployment is with a change from the install."""

    IN_PROGRESS = "InProgress"
    FAILED = "Failed"
    DONE = "Done"


DNS_LABEL = 63
DNS_SUBDOMAIN = 253


def generated_name(owner: str, suffix: str, *, dns_label: bool = False) -> str:
    """`<owner>-<suffix>` where Kubernetes allows it, else something legal and distinct that is close to it.

    Services and label values need a `dns_label`: 63 characters at most, no dot, and a letter first.
    """
    limit = DNS_LABEL if dns_label else DNS_SUBDOMAIN
    stem = re.sub(r"^(?=\d)", "n", owner.replace(".", "-")) if dns_label else owner
    if stem == owner and len(name := f"{owner}-{suffix}") <= limit:
        return name
    tail = f"-{short_hash(owner)}-{suffix}"
    return stem[: limit - len(tail)].rstrip("-.") + tail


def short_hash(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def files_config_map(profile: str) -> str:
    return generated_name(profile, "mcp")


def env_secret(profile: str) -> str:
    return generated_name(profile, "mcp-env")


def retired_tokens_secret(profile: str) -> str:
    return generated_name(profile, "mcp-retired-tokens")


def usage_secret(profile: str) -> str:
    return generated_name(profile, "mcp-usage")


def agent_secret(agent: str) -> str:
    return generated_name(agent, "mcp-agent")


def agent_retired_tokens_secret(agent: str) -> str:
    return generated_name(agent, "mcp-agent-retired-tokens")


def gateway_audience(namespace: str, profile: str) -> str:
    """What a ServiceAccount's token must be issued for. No other gateway, and no API server, accepts such a token."""
    return f"{GROUP}/{namespace}/{profile}"


def backup_secret(profile: str, digest: str) -> str:
    return generated_name(profile, f"mcp-backup-{digest}")


def login_secret(server: str) -> str:
    return generated_name(server, "mcp-login")


def share_secret(server: str) -> str:
    return generated_name(server, "mcp-share")


def tools_config_map(server: str) -> str:
    return generated_name(server, "mcp-tools")


def idle_secret(server: str) -> str:
    return generated_name(server, "mcp-idle")


def gateway_workload(profile: str) -> str:
    return generated_name(profile, "mcp-gateway", dns_label=True)


def gateway_pods_service(profile: str) -> str:
    return generated_name(profile, "mcp-gateway-pods", dns_label=True)


def server_workload(server: str, slot: str = "a") -> str:
    return generated_name(server, "mcp-server" if slot == "a" else f"mcp-server-{slot}", dns_label=True)


def candidate_key(server: str) -> str:
    """The key of a server's next version in a gateway's configuration. No resource's name has an @."""
    return f"{server}@next"


def server_of_key(key: str) -> str:
    return key.partition("@")[0]


def row_id(server_name: str) -> str:
    return f"mcpx-{server_name}"


def stamp_annotation(file: str) -> str:
    """On the ConfigMap, the marker and hash of a file whose format has no comments."""
    return f"{GROUP}/{file}"


def selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def own_labels(component: str, owner: str) -> dict[str, str]:
    """The labels of an object that the operator generates for the resource named `owner`."""
    fitting = owner if len(owner) <= DNS_LABEL else generated_name(owner, "mcp", dns_label=True)
    return {MANAGED_BY: MANAGER, COMPONENT: component, OWNER: fitting}
