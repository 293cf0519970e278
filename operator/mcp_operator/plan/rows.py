"""A row: one server as an agent's config file describes it, whatever the format."""

import re
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.api.references import Credential, Template, Variable, parse_argument, parse_value
from mcp_operator.api.server import McpServer, Transport

# Literal text, and variables of the agent's environment. Literal parts are never empty and never adjacent.
Text = tuple[str | Variable, ...]
Pairs = tuple[tuple[str, Text], ...]

CREDENTIAL_PREFIX = "MCP_CRED_"
DEFAULT_TOOL_CALL_TIMEOUT_MS = 60_000
DEFAULT_RECONNECT_ATTEMPTS = 10
# A client that gives up on the gateway stays without it until it restarts.
GATEWAY_RECONNECT_ATTEMPTS = 1_000_000


@dataclass(frozen=True)
class Row:
    server_name: str
    transport: Transport
    enabled: bool = True
    command: str = ""
    args: tuple[Text, ...] = ()
    env: Pairs = ()
    cwd: str = ""
    url: Text = ()
    headers: Pairs = ()
    tool_call_timeout_ms: int = DEFAULT_TOOL_CALL_TIMEOUT_MS
    startup_timeout_ms: int | None = None
    fail_on_startup_error: bool = False
    reconnect_enabled: bool = True
    reconnect_max_attempts: int = DEFAULT_RECONNECT_ATTEMPTS

    @property
    def id(self) -> str:
        return names.row_id(self.server_name)


def server_row(server: McpServer, gateway_url: str) -> Row:
    spec = server.spec
    if not spec.in_agent:
        url = f"{gateway_url}/servers/{server.server_name}/mcp"
        return _gateway_row(server.server_name, url, spec.tool_call_timeout_ms, enabled=spec.enabled)
    return Row(
        server_name=server.server_name,
        transport=spec.effective_transport,
        enabled=spec.enabled,
        command=spec.command,
        args=tuple(agent_text(parse_argument(argument)) for argument in spec.args),
        env=_pairs(spec.env),
        cwd=spec.cwd,
        url=agent_text(parse_value(spec.url)),
        headers=_pairs({name: value.rstrip("\r\n") for name, value in spec.headers.items()}),
        tool_call_timeout_ms=spec.tool_call_timeout_ms,
        startup_timeout_ms=spec.startup_timeout_ms,
        fail_on_startup_error=spec.fail_on_startup_error,
        reconnect_enabled=spec.reconnect_enabled,
        reconnect_max_attempts=spec.reconnect_max_attempts,
    )


def aggregate_row(gateway_url: str, *, search: bool) -> Row:
    """It never changes, as its clients never reload. The gateway applies each server's own timeout under this one."""
    url = f"{gateway_url}{names.SEARCH_PATH if search else ''}/mcp"
    return _gateway_row(names.AGGREGATE_SERVER_NAME, url, 3_600_000, enabled=True)


def credential_variable(credential: Credential) -> str:
    """The key in `<profile>-mcp-env` that carries a Secret's value to a `runIn: Agent` row."""
    readable = re.sub(r"[^A-Z0-9]+", "_", f"{credential.secret}_{credential.key}".upper())[:64]
    return f"{CREDENTIAL_PREFIX}{readable}_{names.short_hash(str(credential)).upper()}"


def agent_text(template: Template) -> Text:
    """With each credential as the variable that carries it to the agent."""
    return tuple(Variable(credential_variable(part)) if isinstance(part, Credential) else part for part in template)


def _gateway_row(server_name: str, url: str, tool_call_timeout_ms: int, *, enabled: bool) -> Row:
    return Row(
        server_name=server_name,
        transport="streamable-http",
        enabled=enabled,
        url=(url,),
        headers=(("Authorization", ("Bearer ", Variable(names.TOKEN_VARIABLE))),),
        tool_call_timeout_ms=tool_call_timeout_ms,
        reconnect_max_attempts=GATEWAY_RECONNECT_ATTEMPTS,
    )


def _pairs(values: dict[str, str]) -> Pairs:
    return tuple((key, agent_text(parse_value(value))) for key, value in sorted(values.items()))
