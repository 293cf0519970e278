"""Authentication: from a request's Authorization header to its caller."""

import hashlib
import hmac
import math
import time
from functools import partial
from typing import NamedTuple

from mcp_operator.contract.config import AgentConfig, JwtIdentity, ProfileConfig
from mcp_operator.relay import limits
from mcp_operator.relay.downstream.callers import Caller, Claims, Principal, agent_grants
from mcp_operator.relay.downstream.issuers import InvalidTokenError, Issuers, KeySet, KeysNeededError, VerifiedJwt
from mcp_operator.relay.downstream.rejection import Rejection

_UNKNOWN = "Send a token of this profile or of one of its McpAgents, as Authorization: Bearer $MCP_GATEWAY_TOKEN."


class Unauthenticated(Rejection):
    """`caller` is set where the token is a disabled agent's. `fetch` names keys that may yet prove the token."""

    def __init__(self, problem: str, caller: Caller | None = None, fetch: KeySet | None = None) -> None:
        super().__init__(401, problem, caller=caller)
        self.fetch = fetch


class _Credential(NamedTuple):
    caller: Caller
    expires_at: float


class Authenticator:
    """Tells the callers of one profile from their credentials.

    Tokens are looked up by their digests, so the time of a lookup says nothing about them.
    """

    def __init__(self, profile: str, issuers: Issuers) -> None:
        self.shared = Caller(Principal(profile))
        self.agents: dict[str, Principal] = {}
        self._issuers = issuers
        self._configs: dict[str, AgentConfig] = {}
        self._tokens: dict[bytes, _Credential] = {}
        self._identities: dict[str, dict[str, JwtIdentity]] = {}  # by issuer and agent, the disabled ones first
        self._jwts: dict[bytes, tuple[VerifiedJwt, Caller]] = {}

    @property
    def issuers(self) -> list[str]:
        return list(self._identities)

    def update(self, config: ProfileConfig, key: bytes) -> list[Principal]:
        """Returns the principals whose access has changed."""
        changed = self._update_agents(config.agents)
        if self.shared.principal.enabled != bool(config.tokens):
            self.shared.principal.set_access(bool(config.tokens))
            changed.append(self.shared.principal)
        self.shared.principal.namespace = config.namespace
        holders = [(self.shared, config.tokens)]
        identities: dict[str, dict[str, JwtIdentity]] = {}
        for name, agent in sorted(config.agents.items(), key=lambda each: (each[1].enabled, each[0])):
            self.agents[name].key, self.agents[name].namespace = key, config.namespace
            holders.append((Caller(self.agents[name]), agent.tokens))
            if agent.jwt:
                identities.setdefault(agent.jwt.issuer, {})[name] = agent.jwt
        self._tokens = {}
        # Of two holders of one token, a disabled agent gets it, and otherwise an agent.
        for caller, tokens in reversed(holders):
            for token in tokens:
                known = self._tokens.get(digest := _digest(token.value))
                if token.value and (not known or (known.caller.principal.enabled and caller is not self.shared)):
                    expires_at = math.inf if token.expires_at is None else token.expires_at
                    self._tokens[digest] = _Credential(caller, expires_at)
        if changed or identities != self._identities:
            self._identities, self._jwts = identities, {}
        return changed

    def authenticate(self, authorization: str) -> Caller:
        """Raises Unauthenticated."""
        token = bearer_token(authorization)
        digest, now = _digest(token), time.time()
        if (credential := self._tokens.get(digest)) and now < credential.expires_at:
            caller = credential.caller
        elif (known := self._jwts.get(digest)) and known[0].holds_at(now):
            caller = known[1]
        elif self._identities and token.count(".") == 2:
            caller = self._verify(token, digest)
        else:
            raise Unauthenticated(_UNKNOWN)
        if not caller.principal.enabled:
            raise Unauthenticated(f"The McpAgent {caller.agent} is disabled.", caller)
        return caller

    def _update_agents(self, configs: dict[str, AgentConfig]) -> list[Principal]:
        changed = [self.agents.pop(name) for name in self.agents.keys() - configs.keys()]
        for removed in changed:
            removed.set_access(False)
        for name, config in configs.items():
            if name not in self.agents:
                self.agents[name] = Principal(self.shared.profile, name, lambda _: ())
                self.agents[name].owns = partial(self._leads_to, name)
            principal, was = self.agents[name], self._configs.get(name)
            principal.calls_per_minute, principal.max_open_calls = config.calls_per_minute, config.open_calls
            if not was or (was.enabled, was.access, was.jwt) != (config.enabled, config.access, config.jwt):
                principal.set_access(config.enabled, agent_grants(name, config.access))
                changed.append(principal)
        self._configs = configs
        return changed

    def _verify(self, token: str, digest: bytes) -> Caller:
        self._jwts.pop(digest, None)
        try:
            verified = self._issuers.verify(token, self._identities)
        except KeysNeededError as error:
            raise Unauthenticated(str(error), fetch=error.keys) from None
        except InvalidTokenError as error:
            raise Unauthenticated(str(error)) from None
        if not (agent := self._agent_for(verified.claims)):
            raise Unauthenticated("The token is valid, but no McpAgent of this profile has its audience and claims.")
        caller = Caller(self.agents[agent], verified.subject, verified.namespace, verified.claims)
        if len(self._jwts) >= limits.VERIFIED_TOKENS:
            del self._jwts[next(iter(self._jwts))]
        self._jwts[digest] = verified, caller
        return caller

    def _agent_for(self, claims: Claims) -> str | None:
        for name, identity in self._identities.get(claims["iss"], {}).items():
            wanted = [("aud", identity.audience), *identity.claims.items()]
            if all(_has(claims.get(claim), value) for claim, value in wanted):
                return name
        return None

    def _leads_to(self, agent: str, claims: Claims) -> bool:
        return self._agent_for(claims) == agent if claims else self._configs[agent].jwt is None


def bearer_matches(authorization: str, token: str) -> bool:
    return bool(token) and hmac.compare_digest(_digest(bearer_token(authorization)), _digest(token))


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _has(claim: object, value: str) -> bool:
    """A manifest's values are strings, so `true` and `42` are compared as JSON writes them."""
    items = claim if isinstance(claim, list) else [claim]
    return any(value == (str(item).lower() if isinstance(item, int) else item) for item in items)
