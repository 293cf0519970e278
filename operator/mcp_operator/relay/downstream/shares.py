"""The other namespaces that may use a profile's servers. Each is a principal of its own, for each server."""

import logging

from pydantic import ValidationError

from mcp_operator.access.policy import NamedGrant
from mcp_operator.api.sharing import ShareRule, rules_for
from mcp_operator.contract.config import ProfileConfig, ShareConfig
from mcp_operator.contract.sharing import namespace_of
from mcp_operator.relay.downstream.auth import Unauthenticated, bearer_token
from mcp_operator.relay.downstream.callers import Principal

log = logging.getLogger("mcp_operator.relay")

NOT_SHARED = "No server of that serverName is shared with the holder of this token."


class Shares:
    """Authenticates the consumers of one profile's servers, and keeps their rules current."""

    def __init__(self, profile: str) -> None:
        self._profile = profile
        self._configs: dict[str, ShareConfig] = {}  # by serverName
        self._rules: dict[str, list[ShareRule]] = {}
        # By serverName and namespace. One that has lost its share stays, so that its limits survive a regrant.
        self._consumers: dict[tuple[str, str], tuple[Principal, dict[str, ShareRule]]] = {}
        self._task_key = b""

    def update(self, config: ProfileConfig, task_key: bytes) -> list[Principal]:
        """Returns the principals whose access has changed."""
        self._task_key = task_key
        if config.shares == self._configs:
            return []
        self._configs = config.shares
        self._rules = {name: _understood(name, share) for name, share in config.shares.items()}
        changed = [principal for key, (principal, _) in self._consumers.items() if self._apply(principal, *key)]
        self._consumers = {key: known for key, known in self._consumers.items() if key[0] in config.shares}
        return changed

    def principals(self) -> list[Principal]:
        return [principal for principal, _ in self._consumers.values()]

    def authenticate(self, server_name: str, authorization: str) -> Principal:
        """Raises Unauthenticated, with the same words whether the server is missing or not shared."""
        share = self._configs.get(server_name)
        if not share or not (namespace := namespace_of(bearer_token(authorization), share.key)):
            raise Unauthenticated(NOT_SHARED)
        if (server_name, namespace) not in self._consumers:
            principal = Principal(self._profile, grants=lambda _: ())
            principal.consumer, principal.enabled = namespace, False
            self._consumers[server_name, namespace] = principal, {}
            self._apply(principal, server_name, namespace)
        principal, _ = self._consumers[server_name, namespace]
        if not principal.enabled:
            raise Unauthenticated(NOT_SHARED)
        principal.key = self._task_key
        return principal

    def _apply(self, principal: Principal, server_name: str, namespace: str) -> bool:
        """Returns whether its rules have changed."""
        rules = rules_for(namespace, self._rules.get(server_name, ()))
        if rules == self._consumers[server_name, namespace][1]:
            return False
        self._consumers[server_name, namespace] = principal, rules
        grants = [NamedGrant(path, rule) for path, rule in rules.items()]
        principal.set_access(bool(rules), lambda asked: grants if asked == server_name else ())
        limits = [rule.limits for rule in rules.values()]
        principal.calls_per_minute = min(filter(None, (each.calls_per_minute for each in limits)), default=None)
        principal.max_open_calls = min(filter(None, (each.open_calls for each in limits)), default=None)
        return True


_MATCHES_NO_NAMESPACE = ShareRule(namespaces=("-",))


def _understood(server_name: str, share: ShareConfig) -> list[ShareRule]:
    """A rule that this gateway doesn't understand grants nothing. It keeps its place, which refusals name."""
    rules = []
    for index, rule in enumerate(share.rules):
        try:
            rules.append(ShareRule.model_validate(rule))
        except ValidationError:
            log.warning("share[%d] of %s is not understood, and grants nothing.", index, server_name)
            rules.append(_MATCHES_NO_NAMESPACE)
    return rules
