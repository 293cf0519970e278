"""Follows the keys that sign ServiceAccount tokens. Gateways can't read them, as they have no access to the API."""

import logging

from mcp_operator.controller.agents.config import ClusterIssuer
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.keys import Key
from mcp_operator.controller.result import Done, Requeue, Result
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.workqueue import Priority

log = logging.getLogger(__name__)

DISCOVERY = "/.well-known/openid-configuration"
KEYS = "/openid/v1/jwks"  # the `jwks_uri` of the discovery document may be out of a pod's reach
POLL_SECONDS = 10.0


class IssuerReconciler:
    """Polls while some McpAgent uses JWTs. That includes `oidc`, whose issuer may be the cluster's."""

    def __init__(self, context: ControllerContext) -> None:
        self._kube = context.kube
        self._state = context.state

    async def __call__(self, _key: Key) -> Result:
        state = self._state
        if all(agent.spec.has_generated_token for agent in state.agents):
            state.set_issuer(None)
            return Done()
        try:
            discovery = await self._kube.request("GET", DISCOVERY)
            keys = await self._kube.request("GET", KEYS, accept="application/jwk-set+json")
            state.set_issuer(ClusterIssuer(discovery["issuer"], keys))
        except ApiError as error:
            if error.transient:
                raise
            if state.issuer and state.issuer.url:
                log.warning("can't read the cluster's signing keys, so the last ones stay in use: %s", error)
            else:
                state.set_issuer(ClusterIssuer(problem=error.message))
        return Requeue(after=POLL_SECONDS, priority=Priority.HIGH)
