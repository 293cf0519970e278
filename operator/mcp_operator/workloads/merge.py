"""Merging one pod template into another, much as `kubectl patch` does."""

from functools import reduce
from typing import Any

from mcp_operator.api.base import Body
from mcp_operator.api.conditions import Reason, ReasonedError

# Lists whose items are matched by a key. Any other list is replaced.
_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
    "ports": "containerPort",
}
# Half of one and half of another would be invalid: a request above the default limit, a probe with two handlers.
_WHOLE = {"resources", "startupProbe", "readinessProbe", "livenessProbe"}
# Their keys are the user's words, not fields: a label may well be called `env`.
_TEXT_MAPS = {"labels", "annotations", "nodeSelector", "matchLabels"}


def merge(*templates: Body) -> Body:
    """Later ones win, and null removes what an earlier one set."""
    return reduce(_merge_maps, templates, {})


def _merge_maps(under: Body, over: Body) -> Body:
    changed = {field: _merge_field(field, under.get(field), value) for field, value in over.items()}
    return {field: value for field, value in (under | changed).items() if value is not None}


def _merge_field(field: str, under: Any, over: Any) -> Any:
    if over is None or field in _WHOLE:
        return over
    if field in _TEXT_MAPS:
        if not isinstance(over, dict):
            raise _misshapen(f"{field} must be a map")
        return {key: text for key, text in ((under or {}) | over).items() if text is not None}
    if field in _KEYS:
        return _merge_items(field, under or [], over)
    if isinstance(over, dict):
        return _merge_maps(under if isinstance(under, dict) else {}, over)
    return over


def _merge_items(field: str, under: list[Body], over: Any) -> list[Body]:
    key = _KEYS[field]
    if not (isinstance(over, list) and all(isinstance(item, dict) and _is_key(item.get(key)) for item in over)):
        raise _misshapen(f"{field} must be a list whose items each have a {key}")
    items = {_identity(field, item): item for item in under}
    for item in over:
        identity = _identity(field, item)
        if field == "containers":
            items[identity] = _merge_maps(items.get(identity, {}), item)
        else:  # replaced whole, but an init container's own lists are checked
            items[identity] = _merge_maps({}, item) if field == "initContainers" else item
    return list(items.values())


def _identity(field: str, item: Body) -> object:
    key = item[_KEYS[field]]
    return (key, str(item.get("protocol") or "TCP")) if field == "ports" else key


def _is_key(value: object) -> bool:
    return isinstance(value, str | int)


def _misshapen(what: str) -> ReasonedError:
    return ReasonedError(Reason.INVALID_INPUT, f"Correct the podTemplate: {what}.")
