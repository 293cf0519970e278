"""Who may use what, for a gateway replica that is stopping: the kubelet no longer refreshes such a pod's Secret."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Self

from mcp_operator.api.base import Body
from mcp_operator.contract.config import Config, GatewayConfig, ProfileConfig, Token, ToolPolicy

POLICY_PATH = "/policy"
_NOT_LOADED = "This replica of the gateway is stopping. Try again."


class PolicyUpdate(Config):
    """It has digests in place of tokens and keys, because the pod's address may already be another pod's."""

    profile: ProfileConfig
    tools: dict[str, ToolPolicy] = {}  # by the key in GatewayConfig.upstreams
    issuer_keys: dict[str, Body] = {}

    @classmethod
    def of(cls, config: GatewayConfig) -> Self:
        tools = {key: upstream.tools for key, upstream in config.upstreams.items()}
        return cls(profile=_with_secrets(config.profiles[""], _digest), tools=tools, issuer_keys=config.issuer_keys)

    def applied_to(self, loaded: GatewayConfig) -> GatewayConfig:
        """A token, key or server that the replica hasn't loaded stays unknown to it."""
        known = {_digest(secret): secret for secret in _secrets(loaded.profiles[""])}
        profile = _with_secrets(self.profile, lambda digest: known.get(digest, ""))
        upstreams = {
            key: each.but(tools=self.tools[key]) for key, each in loaded.upstreams.items() if key in self.tools
        }
        servers = {name: key for name, key in profile.servers.items() if key in upstreams}
        stopped = profile.stopped | dict.fromkeys(profile.servers.keys() - servers, _NOT_LOADED)
        profiles = {"": profile.but(servers=servers, stopped=stopped)}
        return loaded.but(upstreams=upstreams, profiles=profiles, issuer_keys=self.issuer_keys)


def _secrets(profile: ProfileConfig) -> Iterator[str]:
    yield profile.usage_token
    yield from (share.key for share in profile.shares.values())
    for tokens in (profile.tokens, *(agent.tokens for agent in profile.agents.values())):
        yield from (token.value for token in tokens)


def _with_secrets(profile: ProfileConfig, replace: Callable[[str], str]) -> ProfileConfig:
    """An empty token opens nothing. A share with an empty key is left out, as anyone could sign with that."""

    def replaced(tokens: tuple[Token, ...]) -> tuple[Token, ...]:
        return tuple(token.but(value=replace(token.value)) for token in tokens)

    shares = {name: share.but(key=key) for name, share in profile.shares.items() if (key := replace(share.key))}
    agents = {name: agent.but(tokens=replaced(agent.tokens)) for name, agent in profile.agents.items()}
    usage_token = replace(profile.usage_token)
    return profile.but(tokens=replaced(profile.tokens), agents=agents, shares=shares, usage_token=usage_token)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
