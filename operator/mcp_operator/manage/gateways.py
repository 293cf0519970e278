"""Reaching a profile's gateway from the user's machine, and reading the tokens that open it."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp_operator.api import names
from mcp_operator.api.profile import McpProfile
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.data import secret_data
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.pods import Pod, gateway_pods, gateway_url, runs_in_pods
from mcp_operator.manage.portforward import forward
from mcp_operator.workloads.workload import RELAY_PORT


async def stored_token(kube: KubeClient, namespace: str, name: str, key: str = names.TOKEN_VARIABLE) -> str:
    token = secret_data(await kube.get(SECRETS, namespace, name)).get(key, b"").strip()
    if not token:
        raise ManageError(f"The Secret {name} holds no gateway token yet. To see why, run: kubectl mcp doctor")
    if not re.fullmatch(rb"[ -~]+", token):  # the HTTP client's own error would quote it
        raise ManageError(f"The gateway token in the Secret {name} has a character that HTTP can't send.")
    return token.decode()


@asynccontextmanager
async def connect_to_gateway(kube: KubeClient, profile: McpProfile) -> AsyncIterator[str]:
    """The URL of one ready replica, as seen from this machine."""
    if not runs_in_pods(profile):
        yield gateway_url(profile)
        return
    pod = next((pod for pod in await gateway_pods(kube, profile) if pod.ready), None)
    if pod is None:
        raise ManageError(f"No gateway pod of profile {profile.name} is ready. To see why, run: kubectl mcp doctor")
    async with connect_to_pod(kube, pod) as url:
        yield url


@asynccontextmanager
async def connect_to_pod(kube: KubeClient, pod: Pod) -> AsyncIterator[str]:
    async with forward(kube.cluster_config, pod.namespace, pod.name, RELAY_PORT) as port:
        yield f"http://127.0.0.1:{port}"
