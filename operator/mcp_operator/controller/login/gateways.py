"""How the operator hands a login's tokens to one gateway. A mounted Secret would be too slow, and has no answer."""

import logging
from dataclasses import dataclass
from typing import Protocol

import aiohttp
from pydantic import ValidationError
from yarl import URL

from mcp_operator.contract.login import TokenState, TokenUpdate
from mcp_operator.controller.runtime.pods.observed import ObservedPod
from mcp_operator.relay.upstream.login import ANSWER_SECONDS, Logins
from mcp_operator.workloads.workload import RELAY_PORT

log = logging.getLogger(__name__)


class TokenHolder(Protocol):
    """A gateway process."""

    @property
    def name(self) -> str: ...

    @property
    def ready(self) -> bool: ...

    async def update(self, update: TokenUpdate) -> TokenState | None:
        """None if it doesn't answer. It may have acted all the same."""


@dataclass(frozen=True)
class LocalTokenHolder:
    """The local runner's gateway, which is called in the operator's own process."""

    logins: Logins
    namespace: str
    name = "local"
    ready = True

    async def update(self, update: TokenUpdate) -> TokenState:
        return await self.logins.update(self.namespace, update)


@dataclass(frozen=True, repr=False)
class PodTokenHolder:
    """A gateway pod, which is called at its `/login` path."""

    pod: ObservedPod
    state_token: str  # empty until its profile has been reconciled
    http: aiohttp.ClientSession

    @property
    def name(self) -> str:
        return self.pod.name

    @property
    def ready(self) -> bool:
        return self.pod.ready and not self.pod.leaving

    async def update(self, update: TokenUpdate) -> TokenState | None:
        if not (self.state_token and self.pod.address):
            return None
        try:
            async with self.http.post(
                URL.build(scheme="http", host=self.pod.address, port=RELAY_PORT, path="/login"),
                data=update.model_dump_json(exclude_defaults=True),
                headers={"Authorization": f"Bearer {self.state_token}"},
                timeout=aiohttp.ClientTimeout(total=2 * ANSWER_SECONDS, sock_connect=2),
                allow_redirects=False,
                raise_for_status=True,
            ) as response:
                return TokenState.model_validate_json(await response.read())
        except (aiohttp.ClientError, OSError, ValidationError) as error:
            log.info("the gateway %s did not take a token of %s: %s", self.name, update.server, type(error).__name__)
            return None
