"""What the client makes of a name that can't be in a URL, and of an address that isn't an API server."""

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from mcp_operator.kube.client import NO_ANSWER, ApiError, KubeClient
from mcp_operator.kube.config import ClusterConfig, load_cluster_config
from mcp_operator.kube.credentials import ClusterCredential, CredentialCache
from mcp_operator.kube.kinds import SERVERS
from mcp_operator.kube.kubeconfig import ClusterEntry


@pytest.mark.parametrize(
    ("status", "content_type", "text", "reported", "message"),
    [
        (200, "text/html", "<h1>Sign in</h1>\n", NO_ANSWER, "isn't JSON"),
        (403, "application/json", '{"Status": "blocked"}', 403, "blocked"),
        (502, "application/json", '{"kind": "Status", "mess', 502, "Status"),
        (502, "application/json", '["Status"]', 502, "Status"),
    ],
)
async def test_a_reply_from_something_else_is_an_api_error(status, content_type, text, reported, message):
    async def page(_request):
        return web.Response(status=status, content_type=content_type, text=text)

    async with RawTestServer(page) as site:
        config = ClusterConfig(ClusterEntry(server=str(site.make_url(""))), "a", CredentialCache(ClusterCredential))
        async with KubeClient(config) as kube:
            for attempt in (lambda: kube.list_all(SERVERS), lambda: anext(kube.watch(SERVERS, "a", "1"))):
                with pytest.raises(ApiError, match=message) as raised:
                    await attempt()
                assert raised.value.status == reported


@pytest.mark.parametrize("name", ["", ".", ".."])
async def test_a_name_that_would_address_something_else_is_refused(cluster, kube, name):
    kube.server("kept", command="x")
    async with KubeClient(await load_cluster_config(str(cluster.kubeconfig))) as api:
        for attempt in (api.get, api.delete):
            with pytest.raises(ApiError, match="not a valid name") as raised:
                await attempt(SERVERS, kube.namespace, name)
            assert raised.value.status == 400
    assert kube.get("McpServer", "kept")
