"""The McpProfile kind. A field's docstring is its description in `kubectl explain` and in the docs."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, ValidationError

from mcp_operator.api.base import Body, KeyRef, Metadata, Model, Resource, Rule, Spec, Status, explain
from mcp_operator.api.durations import seconds_of
from mcp_operator.api.names import DNS_LABEL
from mcp_operator.api.server import PodTemplate

Format = Literal["dsh", "claude", "cursor", "vscode", "codex", "gemini", "opencode"]
Verdict = Literal["absent", "missing-file", "foreign-file", "no-rev", "content-changed", "ok"]

FILE_NAMES: dict[Format, str] = {
    "dsh": "cordis.patch.yml",
    "claude": "claude.mcp.json",
    "cursor": "cursor.mcp.json",
    "vscode": "vscode.mcp.json",
    "codex": "codex.config.toml",
    "gemini": "gemini.settings.json",
    "opencode": "opencode.json",
}


class Gateway(Spec):
    replicas: Annotated[int, Field(ge=1, le=32)] = 1
    """How many gateway pods run. Any of them serves any agent. `kubectl scale` and autoscalers set it."""
    pod_template: PodTemplate | None = None
    """Merged into the gateway's pod."""
    token_grace_period: Annotated[str, Field(pattern=r"^([0-9]{1,6}[hms]){1,3}$")] = "24h"
    """How long the old token works after `rotate-token`, such as `90m` or `0s`."""
    external_url: Annotated[str, Field(max_length=1024, pattern=r"^https?://[^/\s?#@]+(/[^\s?#]*)?$")] = ""
    """Where callers outside the cluster reach it, without `/mcp`. OAuth clients are told this address."""

    @property
    def token_grace_seconds(self) -> int:
        return seconds_of(self.token_grace_period)


class HandWritten(Spec):
    config_map_key_ref: KeyRef | None = None
    """The ConfigMap key that holds it."""


class Override(Spec):
    id: Annotated[str, Field(min_length=1, max_length=253)]
    """The id of a hand-written row."""
    enabled: bool | None = None
    """Turns the row on or off."""
    config: Body = Field(default_factory=dict)
    """Merged into the row's config. `serverName` and `transport` can't be overridden."""


class ToolNames(Spec):
    prefix: Literal["Always", "OnConflict"] = "Always"
    """`OnConflict` leaves out `<serverName>__` where only one server has a tool of that name."""
    max_length: Annotated[int, Field(ge=32, le=128)] = 64
    """A longer name is shortened, and ends in a hash. Lower it for a client that adds a prefix of its own."""


class McpProfileSpec(Spec):
    formats: Annotated[tuple[Format, ...], Field(max_length=len(FILE_NAMES))] = ("dsh",)
    """The clients to render a file for."""
    rows: Literal["PerServer", "Aggregate", "Search"] = "PerServer"
    """`Aggregate` renders one row, `gateway`, for clients that never reload their file. So does `Search`, whose row
    lists only `find_tools` and `call_tool`."""
    tool_names: ToolNames = ToolNames()
    """How tools are named where one row has all servers."""
    drift_policy: Literal["Report", "Overwrite"] = "Report"
    """`Overwrite` heals drift at once, keeping the backup and posting an Event."""
    shared_token: bool = True
    """Whether the token in `<profile>-mcp-env` opens the gateway, with access to everything. False leaves McpAgents."""
    gateway: Gateway = Gateway()
    """The gateway that holds the profile's connections."""
    hand_written: HandWritten = HandWritten()
    """A `cordis.patch.yml` that people maintain. It is read and never written."""
    overrides: Annotated[tuple[Override, ...], Field(max_length=128)] = ()
    """Changes to hand-written rows, made without touching their file."""

    rules: ClassVar = (
        Rule(
            "overrides",
            "duplicate id: merge its overrides into one",
            "!has(self.overrides) || self.overrides.all(a, self.overrides.exists_one(b, a.id == b.id))",
            lambda spec: len({override.id for override in spec.overrides}) == len(spec.overrides),
        ),
    )


class Drift(Model):
    reason: Verdict
    """What was found."""
    file: str = ""
    """The file that it was found in."""
    expected: str = ""
    """The hash that the file claims."""
    actual: str = ""
    """The hash that it has."""


class Counts(Model):
    servers: int
    """The McpServers that name this profile."""
    enabled: int
    """Those that are enabled."""
    ready: int
    """Those that are Ready."""
    tools: int
    """The tools that they give agents."""


class GatewayStatus(Model):
    url: str
    """Where agents reach the gateway."""
    replicas: int | None = None
    """How many pods it has."""
    selector: str = ""
    """The label selector of its pods, for an autoscaler."""


class ExternalRow(Model):
    id: str
    """The row's id."""
    server_name: str = ""
    """Its serverName."""
    transport: str = ""
    """Its transport."""
    enabled: bool = True
    """Whether it is enabled, with any override applied."""
    overridden: bool = False
    """Whether an override changes its config."""
    endpoint: str = ""
    """Its URL, masked to the scheme and host."""
    command: str = ""
    """Its command."""
    env_keys: tuple[str, ...] = ()
    """The names of its variables."""
    header_keys: tuple[str, ...] = ()
    """The names of its headers."""
    problem: str = ""
    """Why its override isn't applied, such as `row-vanished` or `row-not-editable`."""


class McpProfileStatus(Status):
    revision: str = ""
    """A hash of the files as they were last written."""
    notified_revision: str = ""
    """A hash of the files and the agents' environment, as agent pods were last notified of them."""
    files_with_rows: tuple[str, ...] = ()
    """The files that rows were written to. One of these that goes missing is drift."""
    drift: Drift | None = None
    """The verdict on the files."""
    counts: Counts | None = None
    """The profile's servers, counted."""
    gateway: GatewayStatus | None = None
    """The profile's gateway."""
    external_rows: tuple[ExternalRow, ...] = ()
    """The MCP rows of the hand-written file, masked."""


class McpProfile(Resource):
    """One set of MCP servers for one kind of agent, and the owner of its rendered files and its gateway."""

    kind: ClassVar = "McpProfile"
    rules: ClassVar = (
        Rule(
            "metadata.name",
            f"a profile's name is also a label value: use {DNS_LABEL} characters at most",
            f"size(self.metadata.name) <= {DNS_LABEL}",
            lambda profile: len(profile.name) <= DNS_LABEL,
        ),
    )

    spec: McpProfileSpec = McpProfileSpec()
    """The files to render, and the gateway."""
    status: McpProfileStatus = McpProfileStatus()
    """What the operator has found."""
    invalid: str = Field(default="", exclude=True)

    @classmethod
    def read(cls, body: Body) -> "McpProfile":
        """A stored resource. An invalid one, as after a rollback, keeps its valid fields and says what is wrong."""
        status = McpProfileStatus.valid_part(body.get("status", {}))
        try:
            return cls.model_validate(body | {"status": status})
        except ValidationError as error:
            return cls.model_construct(
                metadata=Metadata.model_validate(body["metadata"]),
                spec=McpProfileSpec.valid_part(body.get("spec", {})),
                status=status,
                invalid=explain(error),
            )
