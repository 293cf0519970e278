"""Ending a login: at the provider, and in the cluster."""

import asyncio
import time
from dataclasses import dataclass

from mcp.client.oauth import AuthorizationServerMetadata, OAuthSteps, RegisteredClient, StepContext, Tokens

from mcp_operator.api import names
from mcp_operator.contract.login import Login
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.login_secret import login_secret, read_login
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.login.provider import explained, http_clients
from mcp_operator.manage.resources import POLL_SECONDS

_REFRESH_SECONDS = 10


@dataclass(frozen=True)
class Logout:
    secret: str
    issuer: str
    revoked: bool  # false where the provider offers no revocation

    @property
    def caveat(self) -> str:
        return (
            ""
            if self.revoked
            else f"{self.issuer} can't revoke tokens. Remove mcp-operator's access in your account there."
        )


async def log_out(kube: KubeClient, namespace: str, server: str) -> Logout | None:
    """None if there is no login. The McpServer need not exist. The Secret stays until its tokens are revoked."""
    name = names.login_secret(server)
    if not (ended := await _end(kube, namespace, server)):
        return None
    login, version = ended
    try:
        revoked = await revoke(login)
    except ManageError as error:
        raise ManageError(
            f"The login is no longer used, but it was not revoked. {error} "
            f"Try again with: kubectl mcp logout {server} -n {namespace}. To give up, delete the Secret {name}."
        ) from None
    await kube.delete(SECRETS, namespace, name, preconditions={"resourceVersion": version})
    return Logout(name, login.client.issuer, revoked)


async def revoke(login: Login) -> bool:
    """False if the provider has no revocation endpoint."""
    client = login.client
    tokens = Tokens(
        access_token=login.access_token.value,
        refresh_token=login.refresh_token or None,
        authorization_server=AuthorizationServerMetadata(
            issuer=client.issuer, token_endpoint=client.token_url, revocation_endpoint=client.revocation_url or None
        ),
        client=RegisteredClient(
            issuer=client.issuer,
            client_id=client.id,
            client_secret=client.secret or None,
            token_endpoint_auth_method=client.auth_method,
        ),
    )
    http = http_clients(client.tls_insecure, client.tls_ca, client.tls_ca_file)
    with explained():
        return await OAuthSteps().revoke(StepContext(server_url=login.spec.url, http_client_factory=http), tokens)


async def _end(kube: KubeClient, namespace: str, server: str) -> tuple[Login, str] | None:
    """Stops the refreshes first, and lets one that is under way finish, so that the newest token is the one revoked."""
    deadline = time.monotonic() + _REFRESH_SECONDS
    while True:
        secret = await kube.get(SECRETS, namespace, names.login_secret(server))
        if not secret or not (login := read_login(secret)):
            return None
        if not login.refresher or time.monotonic() > deadline:
            ended = login.model_copy(update={"refresher": "", "ended": "Someone has signed out."})
            patch = login_secret(server, ended) | {
                "metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]}
            }
            try:
                stored = await kube.patch(SECRETS, namespace, secret["metadata"]["name"], patch)
            except ApiError as error:
                if error.status != 409:
                    raise
            else:
                return login, stored["metadata"]["resourceVersion"]
        await asyncio.sleep(POLL_SECONDS)
