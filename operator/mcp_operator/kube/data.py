"""The contents of Secrets and ConfigMaps, and whose they are."""

import base64
from collections.abc import Mapping

from mcp_operator.api import names
from mcp_operator.api.base import Body


def is_own(body: Body) -> bool:
    """Whether the operator generated this object."""
    return bool(body["metadata"].get("labels", {}).get(names.MANAGED_BY) == names.MANAGER)


def secret_data(secret: Body | None) -> dict[str, bytes]:
    return _decode((secret or {}).get("data") or {})


def config_map_data(config_map: Body | None) -> dict[str, bytes]:
    """Both `data` and `binaryData`: kubectl chooses between them by a file's encoding."""
    body = config_map or {}
    return {key: text.encode() for key, text in body.get("data", {}).items()} | _decode(body.get("binaryData", {}))


def encode_data(values: Mapping[str, bytes]) -> dict[str, str]:
    """For a Secret's `data`. A key that is dropped from `stringData` would stay in the Secret."""
    return {key: base64.b64encode(value).decode() for key, value in values.items()}


def _decode(data: Mapping[str, str | None]) -> dict[str, bytes]:
    return {key: base64.b64decode(value or "") for key, value in data.items()}
