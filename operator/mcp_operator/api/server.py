"""The McpServer kind. A field's docstring is its description in `kubectl explain` and in the docs."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, ValidationError
from pydantic.alias_generators import to_snake

from mcp_operator.api.base import (
    Body,
    KeyRef,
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
from mcp_operator.api.names import DEFAULT_PROFILE, DNS_LABEL
from mcp_operator.api.references import Template, parse_argument, parse_value
from mcp_operator.api.server_rules import HEADER_VALUE, SERVER_RULES, URL_START
from mcp_operator.api.sharing import ServerRef, SharedWith, ShareRule
from mcp_operator.api.tool_policy import ToolPolicy

SERVER_NAME = r"^[A-Za-z0-9_-]{1,32}$"
MAX_LISTED_TOOLS = 200


def _readable_value(text: str) -> str:
    parse_value(text)
    return text


def _readable_argument(text: str) -> str:
    parse_argument(text)
    return text


Transport = Literal["stdio", "streamable-http", "sse"]
Sessions = Literal["Shared", "PerClient"]
ProtocolVersion = Literal["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
UpdateStrategy = Literal["Auto", "Verified", "Recreate"]
OnChange = Literal["Accept", "Report", "Withhold"]
NO_NUL = r"^[^\x00]*$"
Line = Annotated[str, Field(max_length=4096, pattern=NO_NUL)]
Argument = Annotated[str, Field(max_length=32768, pattern=NO_NUL), AfterValidator(_readable_argument)]
Value = Annotated[str, Field(max_length=32768, pattern=NO_NUL), AfterValidator(_readable_value)]
HeaderValue = Annotated[str, Field(max_length=8192, pattern=HEADER_VALUE), AfterValidator(_readable_value)]
Glob = Annotated[str, Field(max_length=256)]
Duration = Annotated[str, Field(max_length=32, pattern=r"^([0-9]{1,6}[hms])*[1-9][0-9]{0,5}[hms](0[ms])*$")]
Milliseconds = Annotated[int, Field(ge=1, le=86_400_000)]


class PodTemplate(Spec):
    metadata: Body = Field(default_factory=dict)
    """Labels and annotations for the pod."""
    spec: Body = Field(default_factory=dict)
    """Any part of a pod's spec."""


_LOGIN = "(has(self.flow) && self.flow == 'Login')"
_OAUTH_FIELDS = ("flow", "tokenUrl", "clientId", "clientSecret", "scopes", "resource", "audience")


def _for_client_credentials(field: str) -> Rule:
    return Rule(
        field,
        f"client credentials need {field}: set it, or set flow: Login",
        f"{_LOGIN} || {given(field)} || !({' || '.join(map(given, _OAUTH_FIELDS))})",
        lambda oauth: oauth.is_login or getattr(oauth, to_snake(field)),
    )


class OAuth(Spec):
    flow: Literal["ClientCredentials", "Login"] = "ClientCredentials"
    """With `Login`, a person signs in once with `kubectl mcp login`, and every other field is optional."""
    token_url: Value = ""
    """The token endpoint. `Login` discovers it, and refuses any other than this one."""
    client_id: Value = ""
    """The client's id. Without one, `Login` registers a client."""
    client_secret: Value = ""
    """The client's secret, best as a reference."""
    scopes: Annotated[tuple[Glob, ...], Field(max_length=64)] = ()
    """The scopes to ask for. Without any, `Login` asks for those that the server suggests."""
    resource: Line = ""
    """The `resource` to ask a token for, where that is not the server's URL."""
    audience: Line = ""
    """The `audience` to ask a token for, at providers that want one."""

    rules: ClassVar = (
        *map(_for_client_credentials, ("tokenUrl", "clientId", "clientSecret")),
        Rule(
            "tokenUrl",
            "tokenUrl must start with http:// or https://, or be a reference such as cred:SECRET/KEY",
            f"!{given('tokenUrl')} || self.tokenUrl.matches(r'{URL_START}')",
            lambda oauth: not oauth.token_url or re.match(URL_START, oauth.token_url),
        ),
        Rule(
            "clientSecret",
            "clientSecret needs clientId: set both, or neither for a client that is registered at login",
            f"!{_LOGIN} || !{given('clientSecret')} || {given('clientId')}",
            lambda oauth: oauth.client_id or not oauth.client_secret,
        ),
    )

    @property
    def is_login(self) -> bool:
        return self.flow == "Login"


class TlsCa(Spec):
    config_map_key_ref: KeyRef | None = None
    """PEM certificates in a ConfigMap."""
    secret_key_ref: KeyRef | None = None
    """PEM certificates in a Secret."""

    rules: ClassVar = (
        Rule(
            "",
            "set configMapKeyRef or secretKeyRef, not both",
            f"!({given('configMapKeyRef.name')} && {given('secretKeyRef.name')})",
            lambda ca: not (ca.config_map_key_ref and ca.secret_key_ref),
        ),
    )


class SourceRef(Spec):
    name: ObjectName
    """The object's name, in the same namespace."""
    optional: bool = False
    """Whether it may be missing."""


class EnvSource(Spec):
    config_map_ref: SourceRef | None = None
    """Every key of a ConfigMap."""
    secret_ref: SourceRef | None = None
    """Every key of a Secret."""
    prefix: Annotated[str, Field(max_length=253, pattern=r"^[^=\x00]*$")] = ""
    """Put in front of each key."""

    rules: ClassVar = (
        Rule(
            "",
            "set exactly one of configMapRef and secretRef",
            f"{given('configMapRef.name')} != {given('secretRef.name')}",
            lambda source: bool(source.config_map_ref) != bool(source.secret_ref),
        ),
    )


class ToolOverride(Spec):
    name: Annotated[str, Field(max_length=64, pattern=r"^[A-Za-z0-9_-]+$")] = ""
    """The name that agents see."""
    description: Annotated[str, Field(max_length=4096)] = ""
    """The description that agents see."""


class Tools(Spec):
    allow: Annotated[tuple[Glob, ...], Field(max_length=256)] = ()
    """Globs of the tools that agents may see and call. Unset allows all."""
    deny: Annotated[tuple[Glob, ...], Field(max_length=256)] = ()
    """Globs of the tools that they may not. Deny wins."""
    on_change: OnChange | None = None
    """When a tool's definition changes: `Accept` it, `Report` it, or also `Withhold` it from agents until it is
    approved. The default is `Accept`, or `Withhold` when `approved` is set."""
    approved: Annotated[dict[str, Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]], Field(max_length=1000)] = {}
    """The approved digest of each tool, as `kubectl mcp tools NAME --pin` prints them."""
    overrides: Annotated[dict[str, ToolOverride], Field(max_length=128)] = {}
    """Another `name` or `description` for a tool, by the server's own name for it. The other fields here, and access
    rules, go on using the server's own names."""

    rules: ClassVar = (
        Rule(
            "overrides",
            "two tools are given the same name: change one",
            "!has(self.overrides) || self.overrides.all(a, !has(self.overrides[a].name) || self.overrides[a].name == ''"
            " || self.overrides.exists_one(b,"
            " has(self.overrides[b].name) && self.overrides[b].name == self.overrides[a].name))",
            lambda tools: len(set(tools.new_names.values())) == len(tools.new_names),
        ),
    )

    @property
    def new_names(self) -> dict[str, str]:
        return {tool: override.name for tool, override in sorted(self.overrides.items()) if override.name}

    @property
    def new_descriptions(self) -> dict[str, str]:
        return {tool: override.description for tool, override in sorted(self.overrides.items()) if override.description}

    @property
    def policy(self) -> OnChange:
        return self.on_change or ("Withhold" if self.approved else "Accept")

    def allows(self, tool: str) -> bool:
        return ToolPolicy(allow=self.allow, deny=self.deny).allows(tool)


class NameGlobs(Spec):
    allow: Annotated[tuple[Glob, ...], Field(max_length=256)] = ()
    """Globs of those that agents may see and use. Unset allows all."""
    deny: Annotated[tuple[Glob, ...], Field(max_length=256)] = ()
    """Globs of those that they may not. Deny wins."""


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
        parts = re.findall(r"(\d+)([hms])", self.idle_timeout or "")
        return sum(int(count) * {"h": 3600, "m": 60, "s": 1}[unit] for count, unit in parts) or None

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
