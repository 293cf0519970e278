"""Protected resource metadata (RFC 9728), from which a client learns where to get a token for a route."""

import re
from urllib.parse import unquote

from mcp_operator.contract.config import ProfileConfig
from mcp_operator.relay.protocol.frames import Json

PATH = "/.well-known/oauth-protected-resource"
_ORIGIN = re.compile(r"^https?://[^/]*")  # a URL parser would raise on some that the CRD accepts
_ROUTE = re.compile(r"(/servers/[\w.-]+|/search)?/mcp/?|", re.ASCII)


def challenge(profile: ProfileConfig, route: str) -> str:
    """The WWW-Authenticate of a 401. The URL is under `externalUrl`, since an Ingress may pass on nothing else."""
    return f'Bearer resource_metadata="{profile.external_url}{PATH}{route if _ROUTE.fullmatch(route) else ""}"'


def document(profile: ProfileConfig, issuers: list[str], described: str) -> Json | None:
    """`described` is what follows PATH: a route, with or without the path of `externalUrl` before it."""
    base_path = unquote(_ORIGIN.sub("", profile.external_url)).rstrip("/")
    for route in (described.removeprefix(base_path), described):
        if _ROUTE.fullmatch(route):
            return {
                "resource": profile.external_url + route,
                "authorization_servers": issuers,
                "bearer_methods_supported": ["header"],
            }
    return None
