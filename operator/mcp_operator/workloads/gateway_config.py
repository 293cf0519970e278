"""Fitting a gateway's configuration into its Secret."""

from bisect import bisect_left
from collections.abc import Mapping

from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import (
    NO_FILTERS,
    GatewayConfig,
    NameFilter,
    ProfileConfig,
    ServerFilters,
    Upstream,
)

SECRET_BUDGET = 1_040_000  # of the 1 MiB that Kubernetes allows; the rest is for the token
TOO_LARGE = (
    "The configuration of this profile's gateway would pass the 1 MiB that a Secret holds. "
    "Move servers to another profile, or shorten this one's headers, secrets and tlsCa."
)
SNAPSHOTS_BUDGET = SECRET_BUDGET - 40_000  # so that a snapshot never takes the place of a server
AGENTS_BUDGET = SECRET_BUDGET // 2
ACCESS_TOO_LARGE = (
    "The McpAgents of this profile would take more than half of its gateway's Secret, and this is among the largest, "
    "so it is granted nothing. Shorten its rules, or move McpAgents to another profile."
)


def gateway_config(
    routes: ProfileConfig,
    upstreams: Mapping[str, Upstream],
    state_token: str,
    issuer_keys: Mapping[str, Body] | None = None,
) -> GatewayConfig:
    """With as many of the `upstreams` as fit, from the first on. The routes of the others say why they are stopped."""
    routes = _fit_agents(routes)
    upstreams = _fit_snapshots(routes, upstreams, state_token, issuer_keys or {})

    def without_last(count: int) -> GatewayConfig:
        kept = dict(sorted(list(upstreams.items())[: len(upstreams) - count]))
        servers = {name: key for name, key in sorted(routes.servers.items()) if key in kept}
        stopped = dict(sorted((routes.stopped | dict.fromkeys(routes.servers.keys() - servers, TOO_LARGE)).items()))
        profile = routes.model_copy(update={"servers": servers, "stopped": stopped})
        return GatewayConfig(
            upstreams=kept, profiles={"": profile}, state_token=state_token, issuer_keys=dict(issuer_keys or {})
        )

    def fits(count: int) -> bool:
        return len(without_last(count).pack()) <= SECRET_BUDGET

    return without_last(0 if fits(0) else bisect_left(range(len(upstreams)), True, key=fits))


def server_filters(server: McpServer) -> ServerFilters:
    """An invalid spec can't say what its filters are, so it serves neither resources nor prompts."""
    if server.invalid:
        return ServerFilters(resources=NameFilter(deny=("*",)), prompts=NameFilter(deny=("*",)))
    resources, prompts = server.spec.resources, server.spec.prompts
    if not (server.spec.is_set("resources") or server.spec.is_set("prompts")):
        return NO_FILTERS
    return ServerFilters(
        resources=NameFilter(allow=resources.allow, deny=resources.deny),
        prompts=NameFilter(allow=prompts.allow, deny=prompts.deny),
    )


def _fit_snapshots(
    routes: ProfileConfig, upstreams: Mapping[str, Upstream], state_token: str, issuer_keys: Mapping[str, Body]
) -> Mapping[str, Upstream]:
    """The servers with the largest snapshots lose their idleTimeout until all fit, so they run and stay served."""
    sizes = {key: len(each.idle.snapshot) for key, each in upstreams.items() if each.idle and each.idle.snapshot}
    largest = sorted(sizes, key=lambda key: (-sizes[key], key))

    def without_idle(count: int) -> dict[str, Upstream]:
        return dict(upstreams) | {key: upstreams[key].but(idle=None) for key in largest[:count]}

    def fits(count: int) -> bool:
        kept = dict(sorted(without_idle(count).items()))
        config = GatewayConfig(
            upstreams=kept, profiles={"": routes}, state_token=state_token, issuer_keys=dict(issuer_keys)
        )
        return len(config.pack()) <= SNAPSHOTS_BUDGET

    return upstreams if not largest or fits(0) else without_idle(bisect_left(range(len(largest)), True, key=fits))


def _fit_agents(routes: ProfileConfig) -> ProfileConfig:
    """The largest agents lose their rules until all fit. Their identities stay, so a disabled one is still refused."""
    if len(routes.pack()) <= AGENTS_BUDGET:
        return routes
    largest = sorted(routes.agents, key=lambda name: -len(routes.agents[name].pack()))

    def without_rules(count: int) -> ProfileConfig:
        cut = {name: routes.agents[name].but(access=()) for name in largest[:count]}
        return routes.model_copy(update={"agents": routes.agents | cut})

    return without_rules(
        bisect_left(range(len(largest)), True, key=lambda n: len(without_rules(n).pack()) <= AGENTS_BUDGET)
    )
