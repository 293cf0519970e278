"""Why an edit is refused. Scripts branch on these codes, so none may change."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Literal

from pydantic import ValidationError

from mcp_operator.api.base import field_errors
from mcp_operator.manage.errors import ManageError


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
    return [Fault(field, message) for field, message in field_errors(error)]
