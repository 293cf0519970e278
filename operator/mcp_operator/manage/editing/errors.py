"""Why an edit is refused. Scripts branch on these codes, so none may change."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Literal

from pydantic import ValidationError

from mcp_operator.api.base import field_errors
from mcp_operator.manage.errors import ManageError

# What to do, in place of pydantic's own message for each type of error.
_ADVICE = {
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "give a whole number"),
    **dict.fromkeys(("bool_parsing", "bool_type"), "give true or false"),
    **dict.fromkeys(("list_type", "tuple_type"), "give a list"),
    **dict.fromkeys(("dict_type", "model_type"), "give a map of names to values"),
    "string_type": "give text",
    "missing": "this is required",
    "greater_than_equal": "use {ge} or more",
    "less_than_equal": "use {le} or less",
    "string_too_long": "use {max_length} characters at most",
    "too_long": "use {max_length} entries at most",
    "string_pattern_mismatch": "this has a character that isn't allowed here, such as a space or a line break",
    "literal_error": "use {expected}",
}


class Code(StrEnum):
    INVALID_INPUT = "invalid-input"
    DUPLICATE_SERVER_NAME = "duplicate-serverName"
    ID_CONFLICT = "id-conflict"
    NOTHING_TO_SAVE = "nothing-to-save"
    EXTERNAL_ROW_READONLY = "external-row-readonly"
    NOT_APPLICABLE = "not-applicable"
    NOT_FOUND = "not-found"
    DRIFT_DETECTED = "drift-detected"
    STALE_REVISION = "stale-revision"
    ADAPTER_UNAVAILABLE = "adapter-unavailable"
    ROW_VANISHED = "row-vanished"
    ROW_NOT_EDITABLE = "row-not-editable"
    WRITE_FAILED = "write-failed"
    BAD_REQUEST = "bad-request"
    UNKNOWN_METHOD = "unknown-method"
    HANDLER_FAILED = "handler-failed"


class EditError(ManageError):
    def __init__(self, code: Code, message: str, **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.details = details


@dataclass(frozen=True)
class Fault:
    """What is wrong with one field of an edit."""

    field: str
    message: str
    code: Literal["invalid", "taken", "not-stored", "give-again"] = "invalid"


class FieldError(EditError):
    """Every fault at once, so that a form can show each beside its field."""

    def __init__(self, faults: Iterable[Fault], code: Code = Code.INVALID_INPUT) -> None:
        self.faults = list(faults)
        message = "; ".join(f"{each.field}: {each.message}" if each.field else each.message for each in self.faults)
        super().__init__(code, message, errors=[asdict(fault) for fault in self.faults])

    def under(self, path: str) -> "FieldError":
        return FieldError(
            (Fault(f"{path}.{each.field}".rstrip("."), each.message, each.code) for each in self.faults), self.code
        )


def faults_of(error: ValidationError) -> list[Fault]:
    faults = []
    for (field, message), fault in zip(field_errors(error), error.errors(), strict=True):
        advice = _ADVICE.get(fault["type"])
        faults.append(Fault(field, advice.format(**fault.get("ctx", {})) if advice else message))
    return faults
