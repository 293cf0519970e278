"""What a relay tells the operator about one connection. All of its text has been through the redactor."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.idle import IdleReport

# A gateway also reports each McpAgent that it has loaded: as Connected, under this prefix and the agent's name.
AGENT_PREFIX = "agents/"

NAME_TAKEN = "tools.overrides gives its name to another tool"  # as a `ListedTool.problem`


class ListedTool(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    digest: str  # of the definition as the server gave it, before redaction
    definition: dict[str, Any]
    allowed: bool = True  # by tools.allow and tools.deny
    problem: str = ""  # why clients would reject the definition
    left_out: bool = False  # of lists, as that problem can't be mended


class Report(BaseModel):
    """Equal reports are never sent twice, and the text holds no counter or clock: a status is written from it."""

    model_config = ConfigDict(frozen=True)

    revision: str  # the Upstream.revision that this speaks of
    reason: Reason  # CONNECTED, CONNECTING, or why not
    message: str = ""  # one or two sentences: what is wrong, and what to do
    preflight: str = ""
    failure: str = ""  # the error itself, with the tail of stderr
    stalled: bool = False  # nothing more will be tried until the configuration changes
    command_split: bool = False  # `command` held a whole command line, which was split
    draining: bool | None = None  # whether an earlier version still has open calls. An older gateway doesn't say
    challenge: str = ""  # while connected: some requests need a login or more scopes, and the command for that
    wants_token: int = 0  # the serial of a login's access token that calls are waiting for
    idle: IdleReport | None = None  # only for a server that has an idleTimeout
    server_name: str = ""
    server_version: str = ""
    protocol_version: str = ""
    tools: tuple[ListedTool, ...] | None = None  # the complete list, withheld tools too; None unless connected
