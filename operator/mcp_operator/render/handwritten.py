"""The hand-written layer as the controller and the panel use it: read, never written, and shown only masked."""

from collections.abc import Mapping, Sequence

from mcp_operator.api.base import KeyRef
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.credentials import mask_args, mask_url
from mcp_operator.api.profile import ExternalRow, Override
from mcp_operator.api.references import Credential
from mcp_operator.render.cordis import JsExpression
from mcp_operator.render.layer import HandWrittenRow, Layer, read_layer
from mcp_operator.render.overrides import Outcome, apply_overrides

__all__ = [
    "HandWrittenRow",
    "JsExpression",
    "Layer",
    "effective_rows",
    "external_rows",
    "load_layer",
    "override_credentials",
    "read_layer",
]

_LONGEST_SHOWN = 253


def load_layer(reference: KeyRef, data: Mapping[str, bytes]) -> Layer:
    """The layer that `spec.handWritten` refers to, given the data of that ConfigMap.

    Raises ReasonedError: UnresolvedReference if the file is missing, and InvalidInput if it doesn't parse.
    """
    if reference.key not in data:
        fault = f"There is no ConfigMap {reference.name} with the key {reference.key}."
        raise ReasonedError(Reason.UNRESOLVED_REFERENCE, f"{fault} Create it, or correct spec.handWritten.")
    try:
        return read_layer(data[reference.key])
    except ReasonedError as error:
        raise ReasonedError(error.reason, f"{reference.key} of the ConfigMap {reference.name}: {error}") from error


def effective_rows(layer: Layer, overrides: Sequence[Override]) -> tuple[HandWrittenRow, ...]:
    """The layer's MCP rows as DSH sees them, unmasked."""
    return tuple(outcome.row for outcome in _outcomes(layer, overrides) if outcome.row)


def external_rows(layer: Layer, overrides: Sequence[Override]) -> tuple[ExternalRow, ...]:
    return tuple(map(_masked, _outcomes(layer, overrides)))


def override_credentials(layer: Layer, overrides: Sequence[Override]) -> frozenset[Credential]:
    """What `<profile>-mcp-env` must carry for the overrides, as it does for `runIn: Agent` rows."""
    used = [outcome for outcome in _outcomes(layer, overrides) if outcome.row and outcome.row.enabled]
    return frozenset(credential for outcome in used for credential in outcome.credentials)


def _outcomes(layer: Layer, overrides: Sequence[Override]) -> list[Outcome]:
    """One for each row in the file's order, and then one for each override whose row is gone."""
    outcomes = apply_overrides(layer, overrides)
    present = [outcomes.get(row.id) or Outcome(row.id, row) for row in layer.rows]
    return present + [outcome for outcome in outcomes.values() if outcome.row is None]


def _masked(outcome: Outcome) -> ExternalRow:
    row = outcome.row
    if row is None:
        return ExternalRow(id=outcome.id, enabled=False, problem=outcome.problem)
    has_url = not isinstance(row.config, JsExpression) and row.config.get("url")
    return ExternalRow(
        id=row.id[:_LONGEST_SHOWN],
        server_name=row.server_name[:_LONGEST_SHOWN],
        transport=row.text("transport")[:_LONGEST_SHOWN],
        enabled=row.enabled,
        overridden=outcome.config is not None,
        endpoint=mask_url(row.text("url"))[:_LONGEST_SHOWN] if has_url else "",
        command=" ".join(mask_args(row.text("command").split()))[:_LONGEST_SHOWN],
        env_keys=_keys(row, "env"),
        header_keys=_keys(row, "headers"),
        problem=outcome.problem,
    )


def _keys(row: HandWrittenRow, setting: str) -> tuple[str, ...]:
    values = None if isinstance(row.config, JsExpression) else row.config.get(setting)
    return tuple(key[:_LONGEST_SHOWN] for key in sorted(values)) if isinstance(values, Mapping) else ()
