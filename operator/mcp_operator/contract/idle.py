"""How the operator and its gateways agree to stop an idle server, and to start it again.

1. Each gateway reports `Unused`, with a snapshot of the server's handshake and lists.
2. When all have, the operator sets `sleep` to a new id.
3. Each gateway disconnects and reports `Asleep`. One that has had a call meanwhile stays, and reports `Wanted`.
4. When all report `Asleep` for that id, the operator stops the pod.
5. A gateway holds the next call and reports `Wanted`. The operator starts the pod and clears `sleep`.

No gateway connects between 3 and 5, so a call never reaches a pod that is being stopped.
"""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

MAX_SNAPSHOT_BYTES = 256 * 1024  # compressed


class IdleConfig(BaseModel):
    """What the operator tells a gateway about a server that has an idleTimeout."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    timeout_seconds: float
    sleep: str = ""  # the id of the current sleep, or empty while the server is to run
    snapshot: str = ""  # the last one that a gateway reported. Only gateways read it


class IdleState(StrEnum):
    IN_USE = "InUse"
    UNUSED = "Unused"
    TOO_LARGE = "TooLarge"  # unused, but its snapshot is over the limit
    ASLEEP = "Asleep"
    WANTED = "Wanted"


class IdleReport(BaseModel):
    """What one gateway replica says about such a server. An older gateway says nothing, which keeps it running."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    state: IdleState
    sleep: str = ""  # the id that `Asleep` or `Wanted` answers
    snapshot: str = ""  # with `Unused`. It is not redacted, so the operator keeps it only in Secrets
