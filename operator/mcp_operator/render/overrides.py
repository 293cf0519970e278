"""Renders overrides as patches to hand-written rows. One that DSH would refuse at boot is reported instead."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mcp_operator.api.profile import Override
from mcp_operator.api.references import VARIABLE_NAME, Credential, Template, parse_argument, parse_value
from mcp_operator.plan.rows import agent_text
from mcp_operator.render import cordis
from mcp_operator.render.cordis import JsExpression, Value
from mcp_operator.render.dsh_schema import SETTINGS, InvalidConfigError, check_config
from mcp_operator.render.formats.base import CannotHoldError
from mcp_operator.render.formats.dsh import value_of, with_url_guard
from mcp_operator.render.layer import HandWrittenRow, Layer

ROW_VANISHED = "row-vanished"
ROW_NOT_EDITABLE = "row-not-editable"
DUPLICATE_SERVER_NAME = "duplicate-serverName"
INVALID_INPUT = "invalid-input"  # followed by ": " and what is wrong

MAX_CONFIG_BYTES = 256 << 10  # of all overrides together, so that they leave room for the profile's own rows

_BARE_VARIABLE = re.compile(rf"process\.env\.{VARIABLE_NAME}")


@dataclass(frozen=True)
class Outcome:
    """The result of one override. Disabling always works, even when the rest of the override doesn't."""

    id: str
    row: HandWrittenRow | None  # as DSH will see it
    disabled: bool | JsExpression | None = None
    config: Mapping[str, Value] | None = None
    credentials: frozenset[Credential] = frozenset()
    problem: str = ""

    @property
    def patch(self) -> str:
        changes: dict[str, Value] = {"disabled": self.disabled, "config": self.config}
        made = {key: value for key, value in changes.items() if value is not None}
        return cordis.dump([{"id": self.id, **made}]) if made else ""


def apply_overrides(layer: Layer, overrides: Sequence[Override]) -> dict[str, Outcome]:
    """The outcome of each override, sorted by id."""
    switched_off = {override.id for override in overrides if override.enabled is False}
    loaded = [row for row in layer.rows if row.enabled and row.id not in switched_off]
    outcomes, room = {}, MAX_CONFIG_BYTES
    for override in sorted(overrides, key=lambda override: override.id):
        row = layer.row(override.id)
        if row is None:
            outcomes[override.id] = Outcome(override.id, None, problem=ROW_VANISHED)
            continue
        outcome = _configured(row, override, room)
        room -= len(outcome.patch.encode())
        outcomes[override.id] = outcome = _guarded(_switched(outcome, override.enabled, loaded), override)
        if outcome.row and outcome.row.enabled:
            loaded.append(row)
    return outcomes


def _configured(row: HandWrittenRow, override: Override, room: int) -> Outcome:
    untouched = Outcome(row.id, row)
    if not override.config:
        return untouched
    if isinstance(row.config, JsExpression):
        return replace(untouched, problem=ROW_NOT_EDITABLE)
    credentials: set[Credential] = set()
    try:
        config = _merged(row, row.config, override.config, credentials)
        check_config(config)
    except InvalidConfigError as error:
        return replace(untouched, problem=f"{INVALID_INPUT}: {error}")
    outcome = Outcome(row.id, replace(row, config=config), config=config, credentials=frozenset(credentials))
    if len(outcome.patch.encode()) > room:
        return replace(untouched, problem=f"{INVALID_INPUT}: the overridden configs pass {MAX_CONFIG_BYTES >> 10} KiB")
    return outcome


def _switched(outcome: Outcome, enabled: bool | None, loaded: Sequence[HandWrittenRow]) -> Outcome:
    row = outcome.row
    if enabled is None or row is None:
        return outcome
    switch: bool | JsExpression = not enabled
    if enabled and (row.disabled or not row.enabled):
        if problem := outcome.problem or _why_not_enable(row, loaded):
            return replace(outcome, problem=problem)
        switch = _disabled_while_unset(row)
    return replace(outcome, row=replace(row, disabled=not enabled), disabled=switch)


def _guarded(outcome: Outcome, override: Override) -> Outcome:
    """Keeps the row off while a variable in the override's `url` is unset."""
    url = override.config.get("url")
    if not (outcome.row and outcome.config and isinstance(url, str)):
        return outcome
    switch = outcome.row.disabled if outcome.disabled is None else outcome.disabled
    guarded = with_url_guard(switch, agent_text(parse_value(url)))
    return outcome if guarded == switch else replace(outcome, disabled=guarded)


def _disabled_while_unset(row: HandWrittenRow) -> JsExpression | Literal[False]:
    """DSH doesn't boot on a bare `process.env.X` while X is unset, which may be why the row was disabled."""
    assert isinstance(row.config, Mapping)
    values = [row.config.get("command"), row.config.get("url")]
    for group in map(row.config.get, ("args", "env", "headers")):
        values += group.values() if isinstance(group, Mapping) else group if isinstance(group, list) else [group]
    sources = (value.source.strip() for value in values if isinstance(value, JsExpression))
    tests = dict.fromkeys(f"{source} === undefined" for source in sources if _BARE_VARIABLE.fullmatch(source))
    return JsExpression(" || ".join(tests)) if tests else False


def _why_not_enable(row: HandWrittenRow, loaded: Sequence[HandWrittenRow]) -> str:
    if isinstance(row.config, JsExpression) or isinstance(row.config.get("serverName"), JsExpression):
        return ROW_NOT_EDITABLE  # its serverName may be anyone's
    if row.in_disabled_group:
        return f"{INVALID_INPUT}: the row's group is disabled in the hand-written file"
    try:
        check_config(row.config)
    except InvalidConfigError as error:
        return f"{INVALID_INPUT}: {error}"
    taken = any(other.server_name == row.server_name and other.id != row.id for other in loaded)
    return DUPLICATE_SERVER_NAME if taken else ""


def _merged(
    row: HandWrittenRow, original: Mapping[str, Value], changes: Mapping[str, Value], credentials: set[Credential]
) -> dict[str, Value]:
    """As a JSON merge patch: maps are merged, null removes a key, and anything else replaces."""
    merged = dict(original)
    for key, change in sorted(changes.items()):
        if key in ("serverName", "transport"):
            if change != original.get(key):
                raise InvalidConfigError(f"{key} can't be overridden")
        elif key not in SETTINGS.get(row.text("transport"), ()):
            raise InvalidConfigError(f"this row has no setting {key[:64]}")
        elif change is None:
            merged.pop(key, None)
        elif change not in ("", [], {}):
            merged[key] = _setting(key, original.get(key), change, credentials)
    return merged


def _setting(key: str, original: Value, change: Value, credentials: set[Credential]) -> Value:
    def text(value: Value) -> Value:
        if isinstance(value, int | float):
            return json.dumps(value)  # YAML made a number of `PORT: 8080`, and DSH doesn't boot on one
        if not isinstance(value, str):
            return value
        try:
            return _with_variables(parse_argument(value) if key == "args" else parse_value(value), credentials)
        except (ValueError, CannotHoldError):
            raise InvalidConfigError(f"a reference in {key} isn't cred:SECRET/KEY, cred:KEY or env:NAME") from None

    if isinstance(change, Mapping):
        if isinstance(original, JsExpression):
            raise InvalidConfigError(f"{key} is an expression in the hand-written file, so nothing merges into it")
        fold = str.lower if key == "headers" else str
        replaced = set(map(fold, change))
        kept = original.items() if isinstance(original, Mapping) else ()
        given = sorted((name, value) for name, value in change.items() if value is not None)
        return {
            **{name: value for name, value in kept if fold(name) not in replaced},
            **{name: value if key == "reconnect" else text(value) for name, value in given},
        }
    if isinstance(change, list):
        return [text(item) for item in change]
    return text(change) if key == "url" and isinstance(change, str) else change


def _with_variables(template: Template, credentials: set[Credential]) -> str | JsExpression:
    credentials.update(part for part in template if isinstance(part, Credential))
    return value_of(agent_text(template))
