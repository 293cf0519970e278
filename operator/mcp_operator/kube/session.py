"""The authenticated HTTP session to the API server. Our client, kopf and port-forwarding each open one."""

from collections.abc import Callable

import aiohttp
from aiohttp import hdrs
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from yarl import URL

from mcp_operator.kube.config import SOCKS_SCHEMES, ClusterConfig
from mcp_operator.kube.credentials import ClusterCredential

READ_BUFFER_BYTES = 2**22  # a watch event is one line, and holds a whole object


def open_session(
    config: ClusterConfig, user_agent: str, before_write: Callable[[], None] = lambda: None
) -> aiohttp.ClientSession:
    """A session on the running loop. After a 401 it renews the credential, and repeats the request if that changed."""
    server = URL(config.server)

    async def send_as(
        credential: ClusterCredential, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.headers.popall(hdrs.AUTHORIZATION, None)
        if credential.authorization:
            request.headers[hdrs.AUTHORIZATION] = credential.authorization
        request.server_hostname = config.cluster.tls_server_name
        # There is no public setter. The pool is keyed by this, so a renewed certificate gets new connections.
        request._ssl = config.tls(credential)
        if request.method != hdrs.METH_GET:
            before_write()
        try:
            return await send(request)
        except aiohttp.ClientHttpProxyError as error:  # its text has the proxy's URL, with any password
            raise aiohttp.ClientConnectionError(f"the proxy answered HTTP {error.status}") from None
        except (ProxyError, ProxyConnectionError, ProxyTimeoutError) as error:
            raise aiohttp.ClientConnectionError(f"the SOCKS proxy failed: {error}") from error

    async def authenticate(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if (request.url.scheme, request.url.host, request.url.port) != (server.scheme, server.host, server.port):
            raise aiohttp.ClientConnectionError(f"it redirects to {request.url.origin()}, which is not followed")
        credential = await config.credentials.get()
        response = await send_as(credential, request, send)
        if response.status != 401:
            return response
        await response.read()
        renewed = await config.credentials.get(rejected=credential)
        if (renewed.authorization, renewed.certificate) == (credential.authorization, credential.certificate):
            return response
        return await send_as(renewed, request, send)

    proxy = config.proxy
    if proxy and proxy.scheme in SOCKS_SCHEMES:
        connector: aiohttp.TCPConnector = ProxyConnector(
            proxy.host or "", proxy.port or 1080, username=proxy.user, password=proxy.password, rdns=True, limit=0
        )
        proxy = None
    else:
        connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        headers=[(hdrs.USER_AGENT, user_agent), *config.impersonation],
        middlewares=[authenticate],
        read_bufsize=READ_BUFFER_BYTES,
    )
