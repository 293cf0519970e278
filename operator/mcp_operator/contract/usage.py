"""What one gateway replica tells of a profile's calls, at `/usage`. It never holds arguments, results or tokens."""

from pydantic import BaseModel

PATH = "/usage"
OTHER = "_OTHER"  # stands for a name that isn't kept, as in OpenTelemetry's conventions
REFUSALS = frozenset(("refused", "limited"))
FAILURES = frozenset(("tool_error", "error", "unavailable", "timeout"))
MINUTES_KEPT = 60

# The methods that use one named thing, and the field of an access rule that grants it.
GRANTED_BY = {"tools/call": "tools", "prompts/get": "prompts", "resources/read": "resources"}


class CallKind(BaseModel):
    """Who asked what of which server, and how that ended."""

    agent: str  # empty for the shared token, and `namespace/NAME` for the consumer of a shared server
    server: str  # empty if the request named none that exists
    method: str
    name: str  # of the tool or prompt, or a resource's URI up to its `?`. Empty for other methods
    outcome: str


class CallCount(CallKind):
    calls: int
    seconds: float  # of all of them together
    last: float  # this and every other time is in seconds since the epoch


class RecentCall(CallKind):
    time: float
    seconds: float
    subject: str


class ServerMinute(BaseModel):
    """The calls to one server that ended in one minute."""

    server: str
    start: int
    calls: int
    errors: int
    refused: int
    seconds: float  # of those that weren't refused


class UsageReport(BaseModel):
    since: float
    now: float
    counts: list[CallCount] = []
    recent: list[RecentCall] = []  # the newest first
    minutes: list[ServerMinute] = []
