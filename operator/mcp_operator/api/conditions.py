"""Every condition type and reason, declared once. `reasons` says what each reason means."""

from enum import StrEnum


class ConditionType(StrEnum):
    READY = "Ready"
    CONNECTED = "Connected"
    SERVING = "Serving"
    RENDERED = "Rendered"
    DRIFTED = "Drifted"
    TOOLS_DRIFTED = "ToolsDrifted"
    GATEWAY_READY = "GatewayReady"
    RECONCILING = "Reconciling"
    STALLED = "Stalled"


class Reason(StrEnum):
    # All is well.
    READY = "Ready"
    CONNECTED = "Connected"
    RENDERED = "Rendered"
    OK = "Ok"

    # Which version answers agents.
    CURRENT = "Current"
    PREVIOUS = "Previous"
    IDLE = "Idle"

    # There is no connection, and none is expected yet.
    CONNECTING = "Connecting"
    DISABLED = "Disabled"
    NOT_PROBED = "NotProbed"

    # The operator refuses the server.
    INVALID_INPUT = "InvalidInput"
    NO_SUCH_PROFILE = "NoSuchProfile"
    DUPLICATE_SERVER_NAME = "DuplicateServerName"
    ID_CONFLICT = "IdConflict"
    PROFILE_TOO_LARGE = "ProfileTooLarge"
    UNRESOLVED_REFERENCE = "UnresolvedReference"
    NOT_SHARED = "NotShared"

    # The operator has not finished a reconcile: it waits for something, or it failed and will try again.
    PROGRESSING = "Progressing"
    RECONCILE_FAILED = "ReconcileFailed"

    # The connection failed.
    PREFLIGHT_FAILED = "PreflightFailed"
    PROCESS_EXITED = "ProcessExited"
    POD_NOT_READY = "PodNotReady"
    UNREACHABLE = "Unreachable"
    TLS_ERROR = "TlsError"
    UNAUTHORIZED = "Unauthorized"
    LOGIN_REQUIRED = "LoginRequired"
    TIMEOUT = "Timeout"
    PROTOCOL_ERROR = "ProtocolError"
    GAVE_UP = "GaveUp"
    GATEWAY_UNAVAILABLE = "GatewayUnavailable"

    # The operator can't read the keys that sign ServiceAccount tokens.
    ISSUER_UNAVAILABLE = "IssuerUnavailable"

    # Files.
    DRIFT_DETECTED = "DriftDetected"
    FORGOTTEN = "Forgotten"
    WRITE_FAILED = "WriteFailed"
    ABSENT = "Absent"
    MISSING_FILE = "MissingFile"
    FOREIGN_FILE = "ForeignFile"
    NO_REV = "NoRev"
    CONTENT_CHANGED = "ContentChanged"

    # Tools.
    NO_BASELINE = "NoBaseline"
    TOOLS_CHANGED = "ToolsChanged"
    TOOLS_WITHHELD = "ToolsWithheld"


class ReasonedError(Exception):
    """A failure that knows which reason it puts on a condition. Its message says what to do next."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


def name_some(names: tuple[str, ...], most: int = 20) -> str:
    """A list of names that is short enough for a message."""
    shown = ", ".join(name[:128] for name in names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
