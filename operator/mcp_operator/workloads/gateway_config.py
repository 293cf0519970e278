"""Fitting a gateway's configuration into its Secret."""

from bisect import bisect_left
from collections.abc import Mapping

from mcp_operator.contract.config import GatewayConfig, ProfileConfig, Upstream

SECRET_BUDGET = 1_040_000  # of the 1 MiB that Kubernetes allows; the rest is for the token
TOO_LARGE = (
    "The configuration of this profile's gateway would pass the 1 MiB that a Secret holds. "
    "Move servers to another profile, or shorten this one's headers, secrets and tlsCa."
)


def gateway_config(routes: ProfileConfig, upstreams: Mapping[str, Upstream], state_token: str) -> GatewayConfig:
    """With as many of the `upstreams` as fit, from the first on. The routes of the others say why they are stopped."""

    def without_last(count: int) -> GatewayConfig:
        kept = dict(sorted(list(upstreams.items())[: len(upstreams) - count]))
        servers = {name: key for name, key in sorted(routes.servers.items()) if key in kept}
        stopped = dict(sorted((routes.stopped | dict.fromkeys(routes.servers.keys() - servers, TOO_LARGE)).items()))
        profile = routes.model_copy(update={"servers": servers, "stopped": stopped})
        return GatewayConfig(upstreams=kept, profiles={"": profile}, state_token=state_token)

    def fits(count: int) -> bool:
        return len(without_last(count).pack()) <= SECRET_BUDGET

    return without_last(0 if fits(0) else bisect_left(range(len(upstreams)), True, key=fits))
