"""What all HTTP connections share, so that ten thousand of them stay cheap: one pool, and one TLS context per CA."""

import ipaddress
import socket
import ssl
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.request import getproxies_environment

import aiohttp
from yarl import URL

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import HttpTarget
from mcp_operator.relay.transports.arrivals import Arrivals
from mcp_operator.relay.transports.base import UpstreamError

# Node and uvicorn close an idle connection after 5 s. A POST that races with that is lost, and unsafe to repeat.
_KEEP_ALIVE_SECONDS = 4
# TCP keep-alive. A NAT or a load balancer silently forgets a connection after some quiet minutes, and a stream of
# events on it would wait for ever. macOS calls the first option TCP_KEEPALIVE.
_TCP_PROBES = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}
_HEADER_BYTES = 64 * 1024  # aiohttp's 8 KiB is less than the SDKs accept, and than some Content-Security-Policy


class HttpPool:
    """The relay's HTTP connection pool, and its choice of proxy."""

    @cached_property
    def arrivals(self) -> Arrivals:
        return Arrivals()

    @cached_property
    def _proxies(self) -> dict[str, str]:
        return getproxies_environment()

    @cached_property
    def http(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, socket_factory=_new_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers={"User-Agent": "mcp-operator"},
            max_field_size=_HEADER_BYTES,
            max_headers=256,
        )

    async def close(self) -> None:
        if "http" in vars(self):
            await self.http.close()

    def proxy_for(self, url: URL) -> str | None:
        proxy = self._proxies.get(url.scheme)
        host = url.host or ""
        if not proxy or is_loopback(host):
            return None
        if any(_exempts(entry, host, url.port) for entry in self._proxies.get("no", "").replace(",", " ").split()):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_PROBES.items():
        if hasattr(socket, name):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return opened


def parse_url(text: str, field: str) -> URL:
    """Raises UpstreamError."""
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass  # its text would quote the URL
    raise UpstreamError(
        Reason.INVALID_INPUT, f"{field} is not an http:// or https:// URL. Check it, and what it refers to."
    )


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or _exempts("127.0.0.0/8", host, None) or _exempts("::1", host, None)


def _exempts(entry: str, host: str, port: int | None) -> bool:
    """NO_PROXY as Kubernetes' own programs read it: urllib's reading lacks the address ranges that clusters list."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        domain = entry.lower().removesuffix(f":{port}").lstrip("*.")
        return entry == "*" or host == domain or host.endswith(f".{domain}")


def tls_for(target: HttpTarget) -> ssl.SSLContext | bool:
    if target.tls_insecure:
        return False
    field = "spec.tlsCaFile" if target.tls_ca_file else "spec.tlsCa"
    try:
        pem = Path(target.tls_ca_file).read_text("utf-8", "replace") if target.tls_ca_file else target.tls_ca
        return _trusting(pem) if pem or target.tls_ca_file else True
    except (ssl.SSLError, ValueError):
        raise UpstreamError(Reason.TLS_ERROR, f"{field} holds no PEM certificate. Point it at the CA's own.") from None
    except OSError as error:
        raise UpstreamError(Reason.TLS_ERROR, f"{field} can't be read: {error.strerror}. Correct the path.") from None


@lru_cache(maxsize=256)
def _trusting(pem: str) -> ssl.SSLContext:
    """Trusts this CA alone. Bundles carry a BOM and comments in any language, which OpenSSL is not shown."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=pem.encode("ascii", "ignore").decode())
    return context
