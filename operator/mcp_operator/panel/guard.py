"""Who may call. These routes can set a command that will be run, so no request reaches one unchecked."""

import hmac
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import hdrs, web

from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.config import ClusterConfig

MANAGER = "mcp-operator-panel"
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_BEARER = re.compile(r"bearer +([!-~]+) *", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    """Who may use the panel, and under which host names."""

    cluster_config: ClusterConfig
    token: str | None  # None in a cluster, where each caller brings a Kubernetes token
    allowed_hosts: tuple[str, ...] = ()  # each a name, for any port, or name:port

    @property
    def in_cluster(self) -> bool:
        return self.token is None

    def check_origin(self, request: web.Request) -> None:
        """Host keeps out a site whose name was pointed at this address, and Origin keeps out every other site."""
        host = request.headers.get(hdrs.HOST, "").lower()
        allowed = {*_LOOPBACK, *map(str.lower, self.allowed_hosts)}
        if allowed.isdisjoint((host, re.sub(r":\d+$", "", host))):
            in_cluster = "Add the name to the chart's panel.allowedHosts, or with --allowed-host."
            fix = in_cluster if self.in_cluster else "Open the address that it printed."
            raise web.HTTPForbidden(text=f"The panel doesn't answer to this Host. {fix}")
        if request.headers.get(hdrs.ORIGIN, f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="The panel doesn't answer pages from another Origin.")

    @asynccontextmanager
    async def as_caller(self, request: web.Request) -> AsyncIterator[KubeClient]:
        bearer = _BEARER.fullmatch(request.headers.get(hdrs.AUTHORIZATION, ""))
        if not bearer or (self.token is not None and not hmac.compare_digest(bearer[1], self.token)):
            raise self.unauthorized()
        async with KubeClient(
            self.cluster_config.as_bearer(bearer[1]) if self.in_cluster else self.cluster_config, manager=MANAGER
        ) as kube:
            if self.in_cluster:  # raises the API server's 401 for a token that it doesn't know
                await kube.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
            yield kube

    def unauthorized(self) -> web.HTTPUnauthorized:
        wanted = (
            "The panel acts with your Kubernetes token, such as the one from: kubectl create token SERVICEACCOUNT"
            if self.in_cluster
            else "The panel needs the token at the end of the address that mcp-operator ui printed."
        )
        return web.HTTPUnauthorized(text=wanted, headers={hdrs.WWW_AUTHENTICATE: "Bearer"})
