"""What a gateway is told about an McpAgent."""

from dataclasses import dataclass, field

from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body
from mcp_operator.contract.config import AgentConfig, JwtIdentity, Token


@dataclass(frozen=True)
class ClusterIssuer:
    """The issuer of ServiceAccount tokens and its JWKS, or why they have never been read."""

    url: str = ""
    keys: Body = field(default_factory=dict)
    problem: str = ""


@dataclass
class AgentRecord:
    """What is known of one McpAgent besides its spec."""

    uid: str
    tokens: tuple[Token, ...] | None = None  # None until its Secret has been read
    secret_revision: str = ""
    notified_revision: str = ""  # the secret_revision that its workloads have
    _built: tuple[object, AgentConfig] | None = None  # with its inputs, as each pass over a profile asks for all

    def config(self, agent: McpAgent, issuer: ClusterIssuer | None) -> AgentConfig | None:
        """None while its tokens, or the cluster's issuer, are still to be read."""
        spec = agent.spec
        if (spec.has_generated_token and self.tokens is None) or (spec.service_account and not issuer):
            return None
        inputs = agent.metadata.generation, self.tokens, issuer.url if issuer else ""
        if not self._built or self._built[0] != inputs:
            config = AgentConfig(
                enabled=spec.enabled,
                tokens=(self.tokens or ()) if spec.has_generated_token else (),
                jwt=_jwt_identity(agent, issuer),
                access=tuple(rule.to_body() for rule in spec.access),
                calls_per_minute=spec.limits.calls_per_minute,
                open_calls=spec.limits.open_calls,
            )
            self._built = inputs, config
        return self._built[1]


def _jwt_identity(agent: McpAgent, issuer: ClusterIssuer | None) -> JwtIdentity | None:
    spec = agent.spec
    if spec.service_account and issuer and issuer.url:
        subject = f"system:serviceaccount:{agent.namespace}:{spec.service_account}"
        return JwtIdentity(issuer=issuer.url, audience=agent.audience, claims={"sub": subject})
    if spec.oidc:
        return JwtIdentity(issuer=spec.oidc.issuer, audience=agent.audience, claims=spec.oidc.claims)
    return None
