"""What each reason means. The operator, the CLI and the panel all read this one table."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from mcp_operator.api.conditions import Reason

if TYPE_CHECKING:  # `--help` imports this module, and the models are slow to load
    from mcp_operator.api.server import State


class Severity(Enum):
    OK = auto()
    INTENDED = auto()  # the condition doesn't hold because the user asked for that, so the resource is still Ready
    PENDING = auto()  # nothing has failed yet
    FAILING = auto()  # it may recover by itself
    STALLED = auto()  # it lasts until a person acts


@dataclass(frozen=True)
class ReasonMeaning:
    severity: Severity
    state: "State" = "error"  # `status.state` of a server whose Connected condition has this reason
    unknown: bool = False  # Connected is Unknown, and not False
    during_start: bool = False  # a normal start passes through it, so a command that waits goes on waiting
    caveat: bool = False  # worth showing although the resource is Ready
    next_command: str = ""  # what to run next, with {name} and {namespace} to fill in

    @property
    def fine(self) -> bool:
        """Whether things are as the user asked."""
        return self.severity in (Severity.OK, Severity.INTENDED)

    @property
    def failed(self) -> bool:
        return self.severity in (Severity.FAILING, Severity.STALLED)

    @property
    def stalled(self) -> bool:
        return self.severity is Severity.STALLED


_OK = ReasonMeaning(Severity.OK, "ok")
_FAILING = ReasonMeaning(Severity.FAILING)
_STALLED = ReasonMeaning(Severity.STALLED)
_REVIEW_TOOLS = "kubectl mcp tools {name} --diff -n {namespace}"

MEANINGS: dict[str, ReasonMeaning] = {
    Reason.READY: _OK,
    Reason.CONNECTED: _OK,
    Reason.RENDERED: _OK,
    Reason.OK: _OK,
    Reason.CURRENT: _OK,
    Reason.PREVIOUS: ReasonMeaning(Severity.OK, "ok", caveat=True),
    Reason.IDLE: ReasonMeaning(Severity.INTENDED, "ok", unknown=True),
    Reason.CONNECTING: ReasonMeaning(Severity.PENDING, "connecting", during_start=True),
    Reason.DISABLED: ReasonMeaning(Severity.INTENDED, "disabled"),
    Reason.NOT_PROBED: ReasonMeaning(Severity.INTENDED, "ok", unknown=True),
    Reason.INVALID_INPUT: ReasonMeaning(Severity.STALLED, next_command="kubectl edit mcpsrv {name} -n {namespace}"),
    Reason.NO_SUCH_PROFILE: _FAILING,
    Reason.DUPLICATE_SERVER_NAME: _STALLED,
    Reason.ID_CONFLICT: _STALLED,
    Reason.PROFILE_TOO_LARGE: _STALLED,
    Reason.UNRESOLVED_REFERENCE: _FAILING,
    Reason.NOT_SHARED: ReasonMeaning(Severity.FAILING, next_command="kubectl mcp list --shared -n {namespace}"),
    Reason.PROGRESSING: ReasonMeaning(Severity.PENDING, "connecting", unknown=True, during_start=True),
    Reason.RECONCILE_FAILED: ReasonMeaning(Severity.FAILING, unknown=True),
    Reason.PREFLIGHT_FAILED: _FAILING,
    Reason.PROCESS_EXITED: ReasonMeaning(Severity.FAILING, next_command="kubectl mcp logs {name} -n {namespace}"),
    Reason.POD_NOT_READY: ReasonMeaning(Severity.FAILING, during_start=True),
    Reason.UNREACHABLE: _FAILING,
    Reason.TLS_ERROR: _FAILING,
    Reason.UNAUTHORIZED: _FAILING,
    Reason.LOGIN_REQUIRED: ReasonMeaning(Severity.STALLED, next_command="kubectl mcp login {name} -n {namespace}"),
    Reason.TIMEOUT: _FAILING,
    Reason.PROTOCOL_ERROR: _FAILING,
    Reason.GAVE_UP: ReasonMeaning(Severity.STALLED, next_command="kubectl mcp heal {name} reconnect -n {namespace}"),
    Reason.GATEWAY_UNAVAILABLE: ReasonMeaning(Severity.FAILING, unknown=True, during_start=True),
    Reason.ISSUER_UNAVAILABLE: _FAILING,
    Reason.DRIFT_DETECTED: _STALLED,
    Reason.FORGOTTEN: ReasonMeaning(Severity.INTENDED, "ok", caveat=True),
    Reason.WRITE_FAILED: _FAILING,
    Reason.ABSENT: _OK,
    Reason.MISSING_FILE: _STALLED,
    Reason.FOREIGN_FILE: _STALLED,
    Reason.NO_REV: _STALLED,
    Reason.CONTENT_CHANGED: _STALLED,
    Reason.NO_BASELINE: _OK,
    Reason.TOOLS_CHANGED: ReasonMeaning(Severity.STALLED, caveat=True, next_command=_REVIEW_TOOLS),
    Reason.TOOLS_WITHHELD: ReasonMeaning(Severity.STALLED, next_command=_REVIEW_TOOLS),
}


def meaning_of(reason: str) -> ReasonMeaning:
    """A reason that this release doesn't know, as a newer operator may write, counts as a failure."""
    return MEANINGS.get(reason, _FAILING)
