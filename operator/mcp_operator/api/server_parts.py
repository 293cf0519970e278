"""The value types and nested objects of an McpServer's spec. Import them from `server`, which has the spec itself."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field
from pydantic.alias_generators import to_snake

from mcp_operator.api.base import (
    Body,
    KeyRef,
    ObjectName,
    Rule,
    Spec,
    given,
)
from mcp_operator.api.references import parse_argument, parse_value
from mcp_operator.api.server_rules import HEADER_VALUE, URL_START
from mcp_operator.api.tool_policy import ToolPolicy


def _readable_value(text: str) -> str:
    parse_value(text)
    return text


def _readable_argument(text: str) -> str:
    parse_argument(text)
    return text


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
