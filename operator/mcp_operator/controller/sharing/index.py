"""Who refers to which server, and what each shared server offers. It is a part of the state store."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from mcp_operator.access.policy import is_shared_with
from mcp_operator.api.conditions import ConditionType
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import ShareConfig

ServerId = tuple[str, str]  # a namespace and a name


@dataclass(frozen=True, repr=False)
class ShareEndpoint:
    """Where consumers reach a shared server. All but `uid` is empty if no gateway can serve it."""

    uid: str
    profile: str = ""
    url: str = ""
    key: str = ""


class ShareIndex:
    """Which servers refer to each shared server, and where their gateways reach it."""

    def __init__(self) -> None:
        self.endpoints: dict[ServerId, ShareEndpoint] = {}
        self._referrers: defaultdict[ServerId, dict[ServerId, bool]] = defaultdict(dict)  # each with its `enabled`

    def follow(self, old: McpServer | None, new: McpServer | None) -> list[ServerId]:
        """Notes an edit, and returns the servers whose referrers it has changed."""
        if _reference(old) == _reference(new):
            return []
        changed = []
        if old and (before := _reference(old)):
            self._referrers[before[0]].pop((old.namespace, old.name), None)
            if not self._referrers[before[0]]:
                del self._referrers[before[0]]
            changed.append(before[0])
        if new and (now := _reference(new)):
            self._referrers[now[0]][new.namespace, new.name] = now[1]
            changed.append(now[0])
        return changed

    def referrers(self, namespace: str, name: str) -> list[ServerId]:
        """The servers with a serverRef to it, whether it exists and shares with them or not."""
        return list(self._referrers.get((namespace, name), ()))

    def consumers(self, server: McpServer) -> list[str]:
        """The namespaces that use it, in order."""
        referrers = self._referrers.get((server.namespace, server.name), {})
        asking = {namespace for (namespace, _), enabled in referrers.items() if enabled}
        return sorted(namespace for namespace in asking if is_shared_with(server.spec.share, namespace))

    def endpoint(self, server: McpServer) -> ShareEndpoint | None:
        found = self.endpoints.get((server.namespace, server.name))
        return found if found and found.uid == server.metadata.uid else None

    def configs(self, profile: str, members: Iterable[McpServer]) -> dict[str, ShareConfig]:
        """What this profile's gateway is told, by serverName."""
        return {
            server.server_name: ShareConfig(key=key, rules=tuple(rule.to_body() for rule in server.spec.share))
            for server, key in self._shared_by(profile, members)
        }

    def consumers_of_gateway(self, profile: str, servers: Iterable[McpServer]) -> tuple[str, ...]:
        shared = self._shared_by(profile, servers)
        return tuple(sorted({namespace for server, _ in shared for namespace in self.consumers(server)}))

    def _shared_by(self, profile: str, servers: Iterable[McpServer]) -> list[tuple[McpServer, str]]:
        """Those that this profile's gateway offers to other namespaces, with their keys."""
        sharing = ((server, self.endpoint(server)) for server in servers if server.spec.share and server.spec.enabled)
        return [(server, endpoint.key) for server, endpoint in sharing if endpoint and endpoint.profile == profile]


def seen_by_consumers(server: McpServer | None) -> object:
    """What a referrer's status follows from. Nothing of a server that shares nothing concerns it."""
    if not server or not server.spec.share or server.metadata.deletion_timestamp:
        return None
    serving = server.status.condition(ConditionType.SERVING)
    outage = serving.reason if serving and serving.status == "False" else ""
    return server.metadata.uid, server.spec.share, server.spec.enabled, outage


def _reference(server: McpServer | None) -> tuple[ServerId, bool] | None:
    ref = server.spec.server_ref if server and not server.metadata.deletion_timestamp else None
    return ((ref.namespace, ref.name), server.spec.enabled) if server and ref else None
