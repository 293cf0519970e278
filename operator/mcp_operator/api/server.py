"""The McpServer kind. A field's docstring is its description in `kubectl explain` and in the docs."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationError
from pydantic.alias_generators import to_snake

from mcp_operator.api.base import (
    Body,
    Metadata,
    Model,
    ObjectName,
    Resource,
    Rule,
    Spec,
    Status,
    explain,
    given,
)
from mcp_operator.api.durations import seconds_of
from mcp_operator.api.names import DEFAULT_PROFILE, DNS_LABEL
from mcp_operator.api.references import Template, parse_argument, parse_value
from mcp_operator.api.server_parts import (
    NO_NUL,
    Argument,
    Duration,
    EnvSource,
    Glob,
    HeaderValue,
    Line,
    Milliseconds,
    NameGlobs,
    OAuth,
    OnChange,
    PodTemplate,
    SourceRef,
    TlsCa,
    ToolOverride,
    Tools,
    Value,
)
from mcp_operator.api.server_rules import HEADER_VALUE, SERVER_RULES, URL_START
from mcp_operator.api.sharing import ServerRef, SharedWith, ShareRule

__all__ = [
    "HEADER_VALUE",
    "MAX_LISTED_TOOLS",
    "NAME_FITS",
    "NO_NUL",
    "SERVER_NAME",
    "SERVER_RULES",
    "URL_START",
    "Argument",
    "Duration",
    "EnvSource",
    "Glob",
    "HeaderValue",
    "Line",
    "McpServer",
    "McpServerSpec",
    "McpServerStatus",
    "Milliseconds",
    "NameGlobs",
    "OAuth",
    "OnChange",
    "PodTemplate",
    "ProtocolVersion",
    "ServerInfo",
    "Sessions",
    "SourceRef",
    "State",
    "TlsCa",
    "ToolOverride",
    "Tools",
    "Transport",
    "UpdateStrategy",
    "Value",
]

SERVER_NAME = r"^[A-Za-z0-9_-]{1,32}$"
MAX_LISTED_TOOLS = 200

Transport = Literal["stdio", "streamable-http", "sse"]
Sessions = Literal["Shared", "PerClient"]
ProtocolVersion = Literal["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
UpdateStrategy = Literal["Auto", "Verified", "Recreate"]


class McpServerSpec(Spec):
    server_name: Annotated[str, Field(pattern=SERVER_NAME)] = ""
    """Agents see `mcp__<serverName>__<tool>`. Unique within a profile. The default is `metadata.name`."""
    enabled: bool = True
    """False stops the server and removes its tools. The configuration stays."""
    profiles: Annotated[tuple[Annotated[ObjectName, Field(max_length=DNS_LABEL)], ...], Field(max_length=32)] = (
        DEFAULT_PROFILE,
    )
    """The McpProfiles that it belongs to."""
    transport: Transport | None = None
    """The default is `streamable-http` with a `url` or a `port`, else `stdio`. `sse` is for old servers."""
    command: Line = ""
    """The executable of a stdio server. The default is the entrypoint of `image`, with `args` in place of its `Cmd`."""
    args: Annotated[tuple[Argument, ...], Field(max_length=256)] = ()
    """Its arguments, which are never split. They may hold `${cred:SECRET/KEY}` and `${env:NAME}`."""
    env: Annotated[dict[str, Value], Field(max_length=256)] = {}
    """Its environment. A value may be, or hold, a reference."""
    env_from: Annotated[tuple[EnvSource, ...], Field(max_length=32)] = ()
    """Secrets and ConfigMaps to add to the environment, as on a container. `env:NAME` reads from them."""
    cwd: Line = ""
    """Its working directory."""
    url: Value = ""
    """The address of a remote server. It may be, or hold, a reference."""
    server_ref: ServerRef | None = None
    """A server that another namespace shares with this one, in place of a `command`, `url` or `image`."""
    headers: Annotated[dict[str, HeaderValue], Field(max_length=64)] = {}
    """Sent with each request to an HTTP server. A value may be, or hold, a reference."""
    oauth: OAuth | None = None
    """Client credentials, or a person's login. The token is renewed before it expires."""
    tls_insecure: bool = False
    """Skips certificate verification, for this server only."""
    tls_ca_file: Line = ""
    """The path of a PEM file with the server's CA. Local runner only."""
    tls_ca: TlsCa | None = None
    """The server's CA, from a ConfigMap or a Secret."""
    tool_call_timeout_ms: Milliseconds = 60_000
    """How long a tool call may take."""
    startup_timeout_ms: Milliseconds | None = None
    """How long the handshake and first tool list may take. The default is 120000 for stdio, else 20000."""
    fail_on_startup_error: bool = False
    """True stalls after a failed first connection, with no retry."""
    reconnect_enabled: bool = True
    """Whether a lost connection is tried again."""
    reconnect_max_attempts: Annotated[int, Field(ge=1, le=1_000_000)] = 10
    """Tries in a row, 0.5 s to 30 s apart, before `GaveUp`. 30 s of uptime refills the budget."""
    run_in: Literal["Cluster", "Agent"] = "Cluster"
    """`Agent` puts the real command or URL in the row, for the agent to open itself. Nothing is started or probed."""
    image: Annotated[str, Field(max_length=512, pattern=r"^\S*$")] = ""
    """The image that a stdio server runs in, or with `port`, an HTTP server to host."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The port that the hosted HTTP server listens on."""
    path: Annotated[str, Field(max_length=1024, pattern=r"^/\S*$")] = "/mcp"
    """The path of the hosted HTTP server."""
    pod_template: PodTemplate | None = None
    """Merged into the generated pod. The operator's labels, token and bridge win."""
    declared_sessions: Sessions | None = Field(default=None, alias="sessions")
    """`Shared` is one process or HTTP session for all clients, and `PerClient` one for each client session. The default
    is `Shared` for stdio, and `PerClient` for an HTTP server that keeps sessions."""
    max_sessions: Annotated[int, Field(ge=1, le=1024)] = 16
    """The most processes that `PerClient` starts. It does not limit HTTP sessions."""
    protocol_version: ProtocolVersion | None = None
    """The only MCP version to speak to the server. By default it is negotiated."""
    update_strategy: UpdateStrategy = "Auto"
    """`Auto` proves a changed pod beside the old one where it can, and restarts a changed process in place. `Verified`
    proves both beside the old version. `Recreate` never runs two versions."""
    idle_timeout: Duration | None = None
    """Stops a stdio or hosted server that has had no call for this long, such as `90s` or `1h30m`. A call starts it
    again. Unset is never."""
    tools: Tools = Tools()
    """Which tools agents get, and what happens when they change."""
    resources: NameGlobs = NameGlobs()
    """Which resources agents get, by URI."""
    prompts: NameGlobs = NameGlobs()
    """Which prompts agents get, by name."""
    share: Annotated[tuple[ShareRule, ...], Field(max_length=64)] = ()
    """Which other namespaces may use it through a `serverRef`, and for what. Rules add up."""

    rules: ClassVar = SERVER_RULES

    @property
    def is_remote(self) -> bool:
        """Whether it runs elsewhere, so that the operator has no process or pod for it."""
        return bool(self.url or self.server_ref)

    @property
    def is_stdio(self) -> bool:
        return bool(self.command or self.image) and not self.port

    @property
    def uses_login(self) -> bool:
        return self.oauth is not None and self.oauth.is_login

    @property
    def in_agent(self) -> bool:
        return self.run_in == "Agent"

    @property
    def sessions(self) -> Sessions:
        """The declared value or its default. An HTTP server that keeps no sessions is shared unless one is declared."""
        return self.declared_sessions or ("Shared" if self.is_stdio else "PerClient")

    @property
    def effective_transport(self) -> Transport:
        return self.transport or ("stdio" if self.is_stdio else "streamable-http")

    @property
    def effective_startup_timeout_ms(self) -> int:
        return self.startup_timeout_ms or (120_000 if self.is_stdio else 20_000)

    @property
    def idle_seconds(self) -> int | None:
        return seconds_of(self.idle_timeout or "") or None

    def is_set(self, field: str) -> bool:
        """Whether the field, spelled as in a manifest, asks for anything."""
        value = getattr(self, to_snake(field))
        if isinstance(value, NameGlobs):
            return bool(value.allow or value.deny)
        if isinstance(value, Tools):
            return bool(value.allow or value.deny or value.approved or value.overrides or value.policy != "Accept")
        if field == "updateStrategy":
            return self.update_strategy != "Auto"
        return self.declared_sessions == "PerClient" if field == "sessions" else bool(value)

    def templates(self) -> Iterator[tuple[str, Template]]:
        """Every text that may hold references, with the path of its field."""
        yield from ((f"args[{i}]", parse_argument(argument)) for i, argument in enumerate(self.args))
        yield from ((f"env.{key}", parse_value(value)) for key, value in self.env.items())
        yield from ((f"headers.{key}", parse_value(value)) for key, value in self.headers.items())
        yield "url", parse_value(self.url)
        if self.oauth:
            yield "oauth.tokenUrl", parse_value(self.oauth.token_url)
            yield "oauth.clientId", parse_value(self.oauth.client_id)
            yield "oauth.clientSecret", parse_value(self.oauth.client_secret)


class ServerInfo(Model):
    name: str = ""
    """The name that the server gives itself."""
    version: str = ""
    """The version that it gives."""


State = Literal["connecting", "ok", "error", "disabled"]


class McpServerStatus(Status):
    state: State | None = None
    """The connection in one word."""
    message: str = ""
    """What is wrong and what to do, or that all is well."""
    preflight: str = ""
    """What was found wrong before the command was run."""
    failure: str = ""
    """The last error itself, with the tail of stderr."""
    server_name: str = ""
    """The serverName that it holds."""
    profiles: tuple[str, ...] = ()
    """The profiles in which it holds that name."""
    server_info: ServerInfo | None = None
    """What the server says that it is."""
    protocol_version: str = ""
    """The MCP version that it speaks."""
    tool_count: int | None = None
    """How many tools agents get."""
    tools: tuple[str, ...] = ()
    """Their names, 200 at most."""
    tools_digest: str = ""
    """One digest of every tool definition that the server lists."""
    observed_profile_reconnect: str = ""
    """The latest `reconnectedAt` of its profiles that has been taken into account."""
    endpoint: str = ""
    """A remote server's address, masked to its scheme and host."""
    shared_with: SharedWith | None = None
    """The namespaces that use it through `share`. It may lag by a few seconds."""


NAME_FITS = Rule(
    "spec.serverName",
    "metadata.name can't serve as the serverName (32 letters, digits, _ or - at most): set spec.serverName",
    f"{given('spec.serverName')} || self.metadata.name.matches(r'{SERVER_NAME}')",
    lambda server: re.fullmatch(SERVER_NAME, server.server_name),
)


class McpServer(Resource):
    """An MCP server: the operator keeps a connection to it and renders its row into its profiles' files."""

    kind: ClassVar = "McpServer"
    rules: ClassVar = (NAME_FITS,)

    spec: McpServerSpec
    """The server, and how to reach it."""
    status: McpServerStatus = McpServerStatus()
    """What the operator has found."""
    invalid: str = Field(default="", exclude=True)

    @classmethod
    def read(cls, body: Body) -> "McpServer":
        """A stored resource. One that the API server let through but is invalid keeps its place and says why."""
        status = McpServerStatus.valid_part(body.get("status", {}))
        try:
            return cls.model_validate(body | {"status": status})
        except ValidationError as error:
            spec: dict[str, Any] = body.get("spec", {})
            return cls.model_construct(
                metadata=Metadata.model_validate(body["metadata"]),
                spec=McpServerSpec.model_construct(
                    server_name=spec.get("serverName", ""),
                    enabled=spec.get("enabled", True),
                    profiles=tuple(spec.get("profiles") or [DEFAULT_PROFILE]),
                ),
                status=status,
                invalid=explain(error),
            )

    @property
    def server_name(self) -> str:
        return self.spec.server_name or self.name
