"""Gets changes of access into a gateway's terminating replicas, which may serve calls for another 25 s."""

import asyncio
import logging
from collections.abc import Collection
from http import HTTPStatus

import aiohttp
from yarl import URL

from mcp_operator.contract.config import GatewayConfig
from mcp_operator.contract.policy_update import POLICY_PATH, PolicyUpdate
from mcp_operator.controller.runtime.pods.observed import ObservedPod
from mcp_operator.workloads.workload import RELAY_PORT

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.1
LAST_RETRY_SECONDS = 30.0  # a pod on a lost node stays terminating


class PolicySender:
    """Sends each terminating replica the latest policy, in the background, until it has taken that or is gone."""

    def __init__(self, http: aiohttp.ClientSession) -> None:
        self._http = http
        self._sent: dict[str, tuple[bytes, asyncio.Task[None]]] = {}  # by the pod's uid

    def send(self, pods: Collection[ObservedPod], config: GatewayConfig) -> None:
        update = PolicyUpdate.of(config).pack() if pods else b""
        uids = {pod.uid for pod in pods}
        for uid, (sent, task) in list(self._sent.items()):
            if uid not in uids or sent != update:
                task.cancel()
                del self._sent[uid]
        for pod in pods:
            if pod.uid not in self._sent:
                self._sent[pod.uid] = update, asyncio.create_task(self._deliver(pod, update, config.state_token))

    def close(self) -> None:
        for _, task in self._sent.values():
            task.cancel()

    async def _deliver(self, pod: ObservedPod, update: bytes, state_token: str) -> None:
        delay = FIRST_RETRY_SECONDS
        # A conflict means that the kubelet hasn't signalled it yet.
        while (status := await self._post(pod, update, state_token)) in (None, HTTPStatus.CONFLICT):
            await asyncio.sleep(delay)
            delay = min(2 * delay, LAST_RETRY_SECONDS)
        if status != HTTPStatus.NO_CONTENT:
            log.info("the stopping gateway %s did not take its policy: HTTP %s", pod.name, status)

    async def _post(self, pod: ObservedPod, update: bytes, state_token: str) -> int | None:
        try:
            async with self._http.post(
                URL.build(scheme="http", host=pod.address, port=RELAY_PORT, path=POLICY_PATH),
                data=update,
                headers={"Authorization": f"Bearer {state_token}"},
                timeout=aiohttp.ClientTimeout(total=5, sock_connect=2),
                allow_redirects=False,
            ) as response:
                return response.status
        except (aiohttp.ClientError, OSError):
            return None
