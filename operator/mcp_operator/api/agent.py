"""The McpAgent kind. A field's docstring is its description in `kubectl explain` and in the docs."""

from contextlib import suppress
from typing import Annotated, ClassVar

from pydantic import Field, ValidationError, model_validator

from mcp_operator.api.access import AccessRule, Limits
from mcp_operator.api.base import Body, Metadata, ObjectName, Resource, Rule, RuleError, Spec, Status, explain, given
from mcp_operator.api.names import DEFAULT_PROFILE, DNS_LABEL, gateway_audience

# Keys fetched over plain HTTP could be anyone's, so that is allowed on loopback only.
ISSUER = r"^(https://[^/\s?#]+|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?)(/[^\s?#]*)?$"
Text = Annotated[str, Field(min_length=1, max_length=1024)]


class Oidc(Spec):
    issuer: Annotated[str, Field(max_length=1024, pattern=ISSUER)]
    """The token's `iss`, an https URL. The gateway finds the keys through its discovery document."""
    audience: Annotated[str, Field(max_length=1024)]
    """A value that the token's `aud` must have."""
    claims: Annotated[dict[str, Text], Field(min_length=1, max_length=32)] = {}
    """Values that the token's claims must be equal to, or contain if they are lists. Unset admits every token."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_empty_claims(cls, given: object) -> object:
        """Runs before a Spec drops its empty fields. A template that fills in nothing must not admit everyone."""
        if isinstance(given, dict) and "claims" in given and not given["claims"]:
            raise RuleError("claims", "give it a value, or remove the field")
        return given


class McpAgentSpec(Spec):
    profile: Annotated[ObjectName, Field(max_length=DNS_LABEL)] = DEFAULT_PROFILE
    """The McpProfile whose gateway it uses."""
    enabled: bool = True
    """False cuts it off at once, open calls and streams included."""
    access: Annotated[tuple[AccessRule, ...], Field(min_length=1, max_length=128)]
    """What it may use. Rules add up, as in RBAC, and a server's own filters still apply."""
    limits: Limits = Limits()
    """How much it may call."""
    service_account: ObjectName | None = None
    """It proves itself with a projected token of this ServiceAccount, for the audience in `status.audience`."""
    oidc: Oidc | None = None
    """It proves itself with a JWT. With neither this nor `serviceAccount`, the operator generates a token."""

    rules: ClassVar = (
        Rule(
            "oidc",
            "set serviceAccount or oidc, not both",
            f"!({given('serviceAccount')} && {given('oidc.issuer')})",
            lambda spec: not (spec.service_account and spec.oidc),
        ),
    )

    @property
    def has_generated_token(self) -> bool:
        return not (self.service_account or self.oidc)

    @property
    def authentication(self) -> str:
        return "ServiceAccount" if self.service_account else "OIDC" if self.oidc else "Token"

    @classmethod
    def without_access(cls, body: Body) -> "McpAgentSpec":
        """Who an invalid spec names, as far as that can be read, so that a disabled one still refuses its tokens."""
        oidc = {key: value for key, value in (body.get("oidc") or {}).items() if key in Oidc.model_fields}
        kept: Body = {"access": [{"servers": ["*"]}]}  # a placeholder, as the field is required
        spec = cls.model_validate(kept)
        for field in ("profile", "enabled", "serviceAccount", "oidc"):
            with suppress(ValidationError):
                more = kept | {field: oidc if field == "oidc" else body.get(field)}
                spec, kept = cls.model_validate(more), more
        return spec.model_copy(update={"access": ()})


class McpAgentStatus(Status):
    profile: str = ""
    """The McpProfile whose gateway it uses."""
    authentication: str = ""
    """How it proves itself: `Token`, `ServiceAccount` or `OIDC`."""
    secret_name: str = ""
    """The Secret for its pod's `envFrom`."""
    audience: str = ""
    """The audience that its token must be issued for."""
    url: str = ""
    """Where it reaches the gateway."""
    notified_revision: str = ""
    """A hash of its Secret, as the workloads with `restart-on-change` were last restarted for it."""


class McpAgent(Resource):
    """A caller of a profile's gateway: how it proves itself, what it may use, and how much."""

    kind: ClassVar = "McpAgent"

    spec: McpAgentSpec
    """Who it is, and what it may do."""
    status: McpAgentStatus = McpAgentStatus()
    """What the operator has found."""
    invalid: str = Field(default="", exclude=True)

    @classmethod
    def read(cls, body: Body) -> "McpAgent":
        """A stored resource. An invalid one, as after a rollback, has no access and says what is wrong."""
        status = McpAgentStatus.valid_part(body.get("status", {}))
        try:
            return cls.model_validate(body | {"status": status})
        except ValidationError as error:
            return cls.model_construct(
                metadata=Metadata.model_validate(body["metadata"]),
                spec=McpAgentSpec.without_access(body.get("spec", {})),
                status=status,
                invalid=explain(error),
            )

    @property
    def audience(self) -> str:
        """What its JWT must be issued for. Empty for a generated token."""
        if self.spec.service_account:
            return gateway_audience(self.namespace, self.spec.profile)
        return self.spec.oidc.audience if self.spec.oidc else ""
