"""The authorization code flow for an McpServer, from discovery to its stored login."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, replace

from mcp.client.oauth import (
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    RegisteredClient,
    ServerSettings,
    StepContext,
    Tokens,
)

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import ReasonedError
from mcp_operator.api.server import McpServer, OAuth
from mcp_operator.contract.config import AccessToken
from mcp_operator.contract.login import Login, LoginClient, LoginSpec
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.kinds import SECRETS, SERVERS
from mcp_operator.kube.login_secret import LOGIN_SECRET_TYPE, login_secret, read_login
from mcp_operator.kube.reference_cache import CacheEntry, NamespacedObjects
from mcp_operator.kube.spec_values import SpecValues, read_certificates
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.login.provider import explained, http_clients
from mcp_operator.manage.login.redirect import RedirectListener
from mcp_operator.manage.login.sign_out import revoke
from mcp_operator.manage.resources import renewed

# A client that someone creates at the provider lists its redirect URIs, so this one never changes.
GIVEN_CLIENT_REDIRECT = "http://127.0.0.1:8976/callback"
_NEW_CLIENT_REDIRECT = "http://127.0.0.1:0/{issuer_hash}/callback"
_STEPS = OAuthSteps()


@dataclass(frozen=True, repr=False)
class PendingLogin:
    """A login that waits for a person to open `url`."""

    server: McpServer
    redirect: RedirectListener
    _spec: LoginSpec
    _client: Body  # the fields of LoginClient that come from the spec
    _context: StepContext
    _pending: PendingAuthorization

    @property
    def url(self) -> str:
        return self._pending.url

    @property
    def issuer(self) -> str:
        return self._pending.discovery.authorization_server.issuer

    @property
    def scopes(self) -> tuple[str, ...]:
        return self._pending.scopes

    async def finish(self, kube: KubeClient) -> McpServer:
        """Waits for the redirect, and stores the login. A server without `oauth` gets `flow: Login`."""
        server, address = self.server, await self.redirect.address()
        with explained():
            tokens = await _STEPS.finish_authorization(
                self._context, self._pending, address, audience=self._spec.audience or None
            )
        login = self._login(tokens)
        earlier = read_login(await _existing_secret(kube, server))
        await kube.apply(SECRETS, _placed(server, login_secret(server.name, login)))
        # With the same client, a provider may have added the new tokens to the old grant, and would revoke them too.
        if earlier and earlier.client.id != login.client.id:
            with suppress(ManageError):
                await revoke(earlier)
        if server.spec.oauth:
            return server
        patch = {"spec": {"oauth": {"flow": "Login"}}}
        return renewed(server, await kube.patch(SERVERS, server.namespace, server.name, patch))

    def _login(self, tokens: Tokens) -> Login:
        provider, client = tokens.authorization_server, tokens.client
        assert client
        return Login(
            id=secrets.token_hex(8),
            spec=self._spec,
            client=LoginClient(
                issuer=provider.issuer,
                token_url=provider.token_endpoint,
                revocation_url=provider.revocation_endpoint or "",
                id=client.client_id,
                auth_method=client.token_endpoint_auth_method or "none",
                **self._client | ({"secret": client.client_secret} if client.client_secret else {}),
            ),
            resource=self._pending.discovery.resource,
            scopes=tokens.requested_scopes,
            access_token=AccessToken(
                value=tokens.access_token, issued_at=tokens.issued_at, expires_at=tokens.expires_at
            ),
            refresh_token=tokens.refresh_token or "",
        )


async def begin_login(
    kube: KubeClient, server: McpServer, more_scopes: tuple[str, ...] = (), redirect_uri: str = ""
) -> PendingLogin:
    """Discovers the provider, and registers a client unless the spec gives one."""
    spec, client = await _resolve(kube, server)
    earlier = read_login(await _existing_secret(kube, server))
    await _check_may_store(kube, server)
    if earlier and earlier.spec == spec:  # asking for one more scope must not drop the others
        more_scopes = (*earlier.scopes, *more_scopes)
    redirect = RedirectListener(redirect_uri or (GIVEN_CLIENT_REDIRECT if spec.client_id else _NEW_CLIENT_REDIRECT))
    try:
        with explained():
            context, pending = await _authorization(spec, client, earlier, more_scopes, redirect.uri)
        await redirect.start(pending.state)
    except BaseException:
        redirect.close()
        raise
    return PendingLogin(server, redirect, spec, client, context, pending)


async def _authorization(
    spec: LoginSpec, client: Body, earlier: Login | None, more_scopes: tuple[str, ...], redirect_uri: str
) -> tuple[StepContext, PendingAuthorization]:
    try:
        settings = ServerSettings(
            resource=spec.resource or None,
            scopes=spec.scopes or None,
            redirect_uri=redirect_uri,
            allow_fixed_redirect_uri=True,
        )
        context = StepContext(
            server_url=spec.url,
            settings=settings,
            client_name=names.MANAGER,
            additional_scopes=more_scopes,
            http_client_factory=http_clients(client["tls_insecure"], client["tls_ca"], client["tls_ca_file"]),
        )
    except ValueError as error:
        raise ManageError(f"Check spec.oauth and the flags: {error}.") from None
    discovery = await _STEPS.discover(context)
    provider = discovery.authorization_server
    if spec.token_url and spec.token_url != provider.token_endpoint:
        raise ManageError(
            f"The server's provider has the token endpoint {provider.token_endpoint}, which is not spec.oauth.tokenUrl."
        )
    if spec.client_id:
        if earlier and earlier.client.id == spec.client_id and earlier.client.issuer != provider.issuer:
            raise ManageError(
                f"The client belongs to {earlier.client.issuer}, and the server now names {provider.issuer}. "
                "If you trust that provider with the client's secret, run kubectl mcp logout first."
            )
        given = RegisteredClient(
            issuer=provider.issuer, client_id=spec.client_id, client_secret=client["secret"] or None
        )
        context = replace(context, settings=replace(settings, client=given))
    scopes = await _STEPS.select_scopes(context, discovery)
    if scopes and "offline_access" in provider.scopes_supported and "offline_access" not in scopes:
        scopes.append("offline_access")  # such a provider gives no refresh token without it
    try:
        registered = await _STEPS.get_client(context, discovery, scopes)
    except OAuthError as error:
        if not (scopes and error.reason == "registration_refused"):
            raise
        # Some providers register only their own scopes, and grant a resource's all the same.
        registered = await _STEPS.get_client(context, discovery, ())
    audience = spec.audience or None
    return context, await _STEPS.start_authorization(context, discovery, registered, scopes, audience=audience)


async def _resolve(kube: KubeClient, server: McpServer) -> tuple[LoginSpec, Body]:
    """`env:` reads only from `envFrom`: a spec that someone else wrote must not read this person's variables."""
    spec = server.spec
    if server.invalid:
        raise ManageError(f"{server.name} is invalid: {server.invalid}")
    if not spec.url or spec.in_agent:
        raise ManageError(f"{server.name} is not a remote server that the gateway connects to, so it has no login.")
    if spec.oauth and not spec.uses_login:
        raise ManageError(f"{server.name} uses client credentials. To sign in instead, set spec.oauth.flow to Login.")
    objects = NamespacedObjects(kube, server.namespace, lambda _: CacheEntry())
    values = SpecValues(objects, {})
    try:
        await values.add_sources(spec)
        needed = ((where, template) for where, template in spec.templates() if not where.startswith("headers."))
        texts = {where: await values.fill(template, where) for where, template in needed}
        tls_ca = await read_certificates(spec.tls_ca, objects) if spec.tls_ca else ""
    except ReasonedError as error:
        raise ManageError(error.message) from None
    tls = {"tls_insecure": spec.tls_insecure, "tls_ca": tls_ca, "tls_ca_file": spec.tls_ca_file}
    return LoginSpec.of(spec.oauth or OAuth(flow="Login"), texts), tls | {"secret": texts.get("oauth.clientSecret", "")}


async def _existing_secret(kube: KubeClient, server: McpServer) -> Body | None:
    secret = await kube.get(SECRETS, server.namespace, name := names.login_secret(server.name))
    if secret and secret.get("type") != LOGIN_SECRET_TYPE:
        raise ManageError(f"The Secret {name} is in the way, as it is not a login. Give it another name.")
    return secret


async def _check_may_store(kube: KubeClient, server: McpServer) -> None:
    """Before the person signs in, so that no grant is made that can't be kept."""
    empty = {"apiVersion": "v1", "kind": "Secret", "type": LOGIN_SECRET_TYPE}
    await kube.apply(
        SECRETS, _placed(server, empty | {"metadata": {"name": names.login_secret(server.name)}}), dry_run=True
    )


def _placed(server: McpServer, secret: Body) -> Body:
    return secret | {"metadata": secret["metadata"] | {"namespace": server.namespace}}
