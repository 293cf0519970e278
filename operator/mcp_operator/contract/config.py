"""What the operator tells a relay. References are already resolved, so all of this is secret.

In a cluster it travels as a mounted Secret; the local runner hands it over in memory.
"""

import gzip
import hashlib
import zlib
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from mcp_operator.api.base import Body
from mcp_operator.api.tool_policy import ToolPolicy as ToolPolicy
from mcp_operator.contract.idle import IdleConfig

CONFIG_FILE = "config.json.gz"
UNPACK_ERRORS = (OSError, EOFError, zlib.error, ValidationError)

# A relay computes `Upstream.revision` from the fields that it knows. These were added after the first release and are
# set for manifests that did not change, so counting them would make an older relay's reports look out of date.
_NOT_IN_REVISION = {"access_token", "idle", "watch_tools"}
_FILTERS_NEED_UPGRADE = "Its spec.resources or spec.prompts needs a newer gateway, which is being rolled out."
_IN_PLACE = ("access_token", "idle", "tools", "watch_tools", "tool_call_timeout_ms")


class Config(BaseModel):
    """The base of what is sent to a relay. It is immutable, and a validation error quotes none of it."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    def pack(self) -> bytes:
        """The bytes of CONFIG_FILE: compressed, because a Secret holds 1 MiB, and the same for the same config."""
        return gzip.compress(self.model_dump_json(exclude_defaults=True).encode(), mtime=0)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls.model_validate_json(gzip.decompress(data))

    def but(self, **changes: object) -> Self:
        """A changed copy. `model_copy` would carry a cached revision along."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | changes)


class StdioTarget(Config):
    """A child process. `env` is added to the environment that the relay was told to pass on."""

    kind: Literal["stdio"]
    command: str  # empty for the image's entrypoint
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""


class Entrypoint(Config):
    """What an image runs by itself. An init container reads it from the registry, for the bridge in the same pod."""

    entrypoint: tuple[str, ...] = ()
    cmd: tuple[str, ...] = ()

    def complete(self, target: StdioTarget) -> StdioTarget:
        """Gives a target with no command the image's. Its `args` take the place of `cmd`, as in a container."""
        argv = (*self.entrypoint, *(target.args or self.cmd))
        return (
            target if target.command or not argv else target.model_copy(update={"command": argv[0], "args": argv[1:]})
        )


class OAuthConfig(Config):
    token_url: str
    client_id: str
    client_secret: str
    scopes: tuple[str, ...] = ()
    resource: str = ""
    audience: str = ""


class LoginConfig(Config):
    """A person's login. Its refresh token is never in a configuration, where an old copy could be used again."""

    id: str  # new at each login, so that a change of account reconnects
    client_secret: str = ""  # from the spec


class AccessToken(Config):
    """The token of a person's login, which a gateway sends to the server."""

    value: str
    serial: int = 1  # grows with each refresh
    issued_at: float  # seconds since the epoch
    expires_at: float | None = None


class HttpTarget(Config):
    kind: Literal["streamable-http", "sse"]
    url: str
    headers: dict[str, str] = {}
    oauth: OAuthConfig | None = None
    login: LoginConfig | None = None
    tls_insecure: bool = False
    tls_ca: str = ""  # PEM text
    tls_ca_file: str = ""
    direct: bool = False  # a server that the operator hosts: never reached through a proxy
    # `url` is a share of another namespace's gateway. Not a kind of its own, which would make an older gateway refuse
    # its whole configuration.
    is_share: bool = False


class BridgeTarget(Config):
    """A stdio server behind a bridge in another pod. It counts as connected only once that runs `revision`."""

    kind: Literal["bridge"]
    url: str  # the bridge's origin, without a path
    token: str
    revision: str


class Upstream(Config):
    """One server. Its tool settings, its call timeout and `idle` change in place; any other change reconnects."""

    target: Annotated[StdioTarget | HttpTarget | BridgeTarget, Field(discriminator="kind")]
    tool_call_timeout_ms: int = 60_000
    startup_timeout_ms: int = 20_000
    fail_on_startup_error: bool = False
    reconnect_enabled: bool = True
    reconnect_max_attempts: int = 10
    sessions: Literal["Shared", "PerClient"] | None = None  # None: PerClient for an HTTP server that keeps sessions
    max_sessions: int = 16
    protocol_version: str = ""  # the only one to speak; negotiated if empty
    tools: ToolPolicy = ToolPolicy()
    watch_tools: bool = False  # drift is reported, so every session's tools are polled, whatever their `ttlMs`
    access_token: AccessToken | None = None  # of `target.login`. It changes in place, and is not in the revision
    idle: IdleConfig | None = None
    secrets: tuple[str, ...] = ()  # for the redactor
    restart: str = ""  # changed to ask for a new connection with a fresh budget

    @cached_property
    def revision(self) -> str:
        """Names this exact configuration in reports. It is derived from secrets, so it stays out of statuses."""
        left_out = _NOT_IN_REVISION | ({"sessions"} if self.sessions == "Shared" else set())  # an older relay's default
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True, exclude=left_out).encode()).hexdigest()[:16]

    def same_connection(self, other: Self) -> bool:
        """Whether the two differ at most in the fields that change in place."""
        fields = (name for name in type(self).model_fields if name not in _IN_PLACE)
        return all(getattr(self, name) == getattr(other, name) for name in fields)

    def with_settings_of(self, other: Self) -> Self:
        """This connection, with the other's values of the fields that change in place."""
        return self.but(**{name: getattr(other, name) for name in _IN_PLACE})


class Token(Config):
    """A bearer token that a gateway accepts from its clients."""

    value: str
    expires_at: float | None = None  # seconds since the epoch


class JwtIdentity(Config):
    """The JWTs that prove an agent. A ServiceAccount is the cluster's issuer with a claim on `sub`."""

    issuer: str
    audience: str
    claims: dict[str, str] = {}


class AgentConfig(Config):
    """One McpAgent: how it is authenticated, what it may use, and its limits."""

    enabled: bool = True
    tokens: tuple[Token, ...] = ()
    jwt: JwtIdentity | None = None
    # As in the manifest. The gateway validates each rule, so one with a field that it doesn't know grants nothing.
    access: tuple[Body, ...] = ()
    calls_per_minute: int | None = None
    open_calls: int | None = None

    @cached_property
    def revision(self) -> str:
        """Names this exact configuration in reports. A gateway that doesn't know one of its fields gets another."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]


class ShareConfig(Config):
    """One McpServer's `share`, for the owner's gateway."""

    key: str  # consumers' tokens are made from it
    rules: tuple[Body, ...] = ()  # as in the manifest, and validated like AgentConfig.access


class NameFilter(Config):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class ServerFilters(Config):
    """Which of a server's resources and prompts anyone gets."""

    resources: NameFilter = NameFilter()
    prompts: NameFilter = NameFilter()

    @cached_property
    def restricts(self) -> bool:
        return bool(self.resources.allow or self.resources.deny or self.prompts.allow or self.prompts.deny)


NO_FILTERS = ServerFilters()


class ProfileConfig(Config):
    """One McpProfile: its callers, and the servers that it routes to."""

    name: str
    tokens: tuple[Token, ...]
    servers: dict[str, str] = {}  # serverName -> its key in GatewayConfig.upstreams
    # serverName -> why it isn't running. Its route still answers the handshake, with no tools.
    stopped: dict[str, str] = {}
    agents: dict[str, AgentConfig] = {}  # by the McpAgent's metadata.name
    namespace: str = ""  # for the log
    external_url: str = ""
    usage_token: str = ""  # opens the counts of every agent's calls; agents don't have it
    filters: dict[str, ServerFilters] = {}  # by serverName
    shares: dict[str, ShareConfig] = {}  # by serverName
    prefix_all_tools: bool = True  # on /mcp. False prefixes only the names that several servers use
    max_tool_name_length: int = 64

    @model_serializer(mode="wrap", when_used="json")
    def _hide_filtered_servers(self, serialize: SerializerFunctionWrapHandler) -> Body:
        """A gateway that knows no `filters` would serve everything, so to that one a filtered server looks stopped."""
        written: Body = serialize(self)
        if hidden := {name: written["servers"].pop(name) for name in self.filters if name in self.servers}:
            written["filtered_servers"] = hidden
            written["stopped"] = self.stopped | dict.fromkeys(hidden, _FILTERS_NEED_UPGRADE)
        return written

    @model_validator(mode="before")
    @classmethod
    def _restore_filtered_servers(cls, read: Any) -> Any:
        if not isinstance(read, dict) or not (hidden := read.get("filtered_servers")):
            return read
        stopped = {name: why for name, why in read["stopped"].items() if name not in hidden}
        return read | {"servers": read.get("servers", {}) | hidden, "stopped": stopped}


class GatewayConfig(Config):
    """The whole configuration of a gateway."""

    upstreams: dict[str, Upstream] = {}  # by the McpServer's metadata.name
    profiles: dict[str, ProfileConfig] = {}  # by path prefix: "" in a cluster, "/<namespace>/<profile>" locally
    state_token: str = ""  # opens the stream of reports; agents don't have it
    issuer_keys: dict[str, Body] = {}  # the cluster's issuer -> its JWKS. The gateway fetches other issuers' itself


class BridgeConfig(Config):
    """The whole configuration of a bridge: its one server, and the token that gateways present."""

    upstream: Upstream
    token: str
