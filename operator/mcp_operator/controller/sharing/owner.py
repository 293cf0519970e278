"""The owner's side: the key from which consumers' tokens are made, and `status.sharedWith`."""

import secrets
from time import monotonic

from mcp_operator.api import names
from mcp_operator.api.server import McpServer
from mcp_operator.api.sharing import MAX_LISTED_CONSUMERS, SharedWith
from mcp_operator.contract.sharing import SHARES_PATH
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.keys import Key
from mcp_operator.controller.ownership import owned_by
from mcp_operator.controller.sharing.index import ShareEndpoint
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.data import encode_data, is_own, secret_data
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import Admission

KEY = "key"
RECOUNT_SECONDS = 5.0  # between two writes of sharedWith
RETRY_SECONDS = 10.0


class SharePublisher:
    """A step of the McpServer's reconciler."""

    def __init__(self, context: ControllerContext) -> None:
        self._state = context.state
        self._events = context.events
        self._counted_at: dict[Key, float] = {}

    async def publish(self, key: Key, server: McpServer, admission: Admission, objects: NamespacedObjects) -> None:
        """Consumers use the gateway of the first profile that admits the server."""
        if not server.spec.share:
            if (server.status.shared_with or self._state.shares.endpoint(server)) and not server.invalid:
                found = await objects.get(SECRETS, names.share_secret(server.name))
                if found and is_own(found):
                    await objects.delete(SECRETS, found)
            self.forget(key)
            return
        endpoint = ShareEndpoint(server.metadata.uid)
        plans = self._state.namespace(server.namespace).plan.profiles
        if admission.profiles and (secret := await self._key(key, server, objects)):
            profile = admission.profiles[0]
            url = plans[profile].context.gateway_url + SHARES_PATH + server.server_name
            endpoint = ShareEndpoint(server.metadata.uid, profile, url, secret)
        self._state.set_share_endpoint(key, endpoint)

    def give_up(self, server: McpServer) -> None:
        """After a restart consumers wait for the endpoint. A reconcile that fails must not keep them waiting."""
        if server.spec.share and not self._state.shares.endpoint(server):
            key = Key("server", server.namespace, server.name)
            self._state.set_share_endpoint(key, ShareEndpoint(server.metadata.uid))

    def forget(self, key: Key) -> None:
        self._counted_at.pop(key, None)
        self._state.set_share_endpoint(key, None)

    def shared_with(self, key: Key, server: McpServer) -> SharedWith | None:
        """While consumers come and go, the stored value stands for a few seconds at a time."""
        if not server.spec.share:
            return None
        consumers = self._state.shares.consumers(server)
        now = SharedWith(count=len(consumers), namespaces=tuple(consumers[:MAX_LISTED_CONSUMERS]))
        stored = server.status.shared_with
        if now == stored:
            return now
        wait = self._counted_at.get(key, -RECOUNT_SECONDS) + RECOUNT_SECONDS - monotonic()
        if stored and wait > 0 and server.status.observed_generation == server.metadata.generation:
            self._state.enqueue(key, after=wait)
            return stored
        self._counted_at[key] = monotonic()
        return now

    async def _key(self, key: Key, server: McpServer, objects: NamespacedObjects) -> str:
        """Empty if it can't be stored. Deleting the Secret gives every consumer a new token."""
        name = names.share_secret(server.name)
        found = await objects.get(SECRETS, name)
        if found and not is_own(found):
            problem = f"The Secret {name} isn't the operator's. Rename or delete it."
        else:
            value = secret_data(found).get(KEY) or secrets.token_bytes(32)
            wanted = {"metadata": owned_by(server, name, "share", found), "data": encode_data({KEY: value})}
            try:
                await objects.save(SECRETS, found, wanted)
                return value.hex()
            except ApiError as error:
                if error.transient:
                    raise
                problem = f"Can't write the Secret {name}: {error.message}"
                self._state.enqueue(key, after=RETRY_SECONDS)
        await self._events.warning(server, "ShareFailed", f"No consumer can use it. {problem}", occasion=problem)
        return ""
