"""What the SDK's OAuth steps need to reach a provider, and their errors in this product's terms."""

import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx2
from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

from mcp_operator.manage.errors import ManageError

# By the SDK's reason. Its own advice names its Python settings.
_ADVICE = {
    "resource_mismatch": "Check spec.url. If you trust the server, set spec.oauth.resource.",
    "insecure_server_url": "Use https:// in spec.url.",
    "network_error": "Check that this machine can reach it, and spec.tlsCa if it has a private CA.",
    "client_rejected": "Check spec.oauth.clientId and spec.oauth.clientSecret.",
}


def http_clients(tls_insecure: bool, tls_ca: str, tls_ca_file: str) -> Callable[[], httpx2.AsyncClient]:
    """A server with a private CA often has a public provider, so both are trusted."""
    if tls_insecure or not (tls_ca or tls_ca_file):
        return partial(httpx2.AsyncClient, verify=not tls_insecure)
    context = httpx2.create_ssl_context()
    try:
        pem = Path(tls_ca_file).read_bytes() if tls_ca_file else tls_ca.encode()
        context.load_verify_locations(cadata=pem.decode("ascii", "ignore"))
    except (OSError, ssl.SSLError, ValueError):
        field = "spec.tlsCaFile" if tls_ca_file else "spec.tlsCa"
        raise ManageError(f"No PEM certificate can be read from {field} on this machine.") from None
    return partial(httpx2.AsyncClient, verify=context)


@contextmanager
def explained() -> Iterator[None]:
    """Raises ManageError in place of the SDK's errors."""
    try:
        yield
    except PreRegistrationRequiredError as error:
        raise ManageError(
            f"{error.issuer} registers no clients by itself. Create one there, and set spec.oauth.clientId."
        ) from None
    except OAuthError as error:
        sentences = [each for each in re.split(r"\. ", str(error)) if "ServerSettings" not in each]
        sentences += [error.description[:300].rstrip(".")] if error.description else []
        raise ManageError(f"{'. '.join(sentences)}. {_ADVICE.get(error.reason, '')}".rstrip()) from None
