"""A person's OAuth login: as its Secret stores it, and what the operator and a gateway exchange to refresh it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from mcp_operator.contract.config import AccessToken, Config

if TYPE_CHECKING:  # every bridge imports this module, and has no use for the resource's models
    from mcp_operator.api.server import OAuth


class LoginSpec(Config):
    """The fields of an McpServer that decide what a login is good for, with their references resolved."""

    url: str
    token_url: str = ""
    client_id: str = ""
    scopes: tuple[str, ...] = ()
    resource: str = ""
    audience: str = ""

    @classmethod
    def of(cls, oauth: "OAuth", texts: Mapping[str, str]) -> Self:
        """`texts` has the filled templates, by the path of their field."""
        return cls(
            url=texts["url"],
            token_url=texts.get("oauth.tokenUrl", ""),
            client_id=texts.get("oauth.clientId", "").strip(),
            scopes=tuple(sorted(oauth.scopes)),
            resource=oauth.resource,
            audience=oauth.audience,
        )


class LoginClient(Config):
    """The OAuth client that the tokens were issued to, and its provider."""

    issuer: str
    token_url: str
    revocation_url: str = ""
    id: str
    secret: str = ""
    auth_method: str = "none"  # or client_secret_basic, or client_secret_post
    tls_insecure: bool = False
    tls_ca: str = ""
    tls_ca_file: str = ""


class Login(Config):
    """The contents of a server's login Secret."""

    id: str
    spec: LoginSpec
    client: LoginClient
    resource: str
    scopes: tuple[str, ...] = ()  # those that were asked for
    access_token: AccessToken
    refresh_token: str = ""
    refresher: str = ""  # the one gateway that may have used `refresh_token`
    ended: str = ""  # why someone has to sign in again


class TokenUpdate(Config):
    """From the operator to a gateway: the stored access token. Sending it again changes nothing."""

    server: str
    login: str
    access_token: AccessToken
    problem: str = ""  # why there is no newer one
    refresh: Login | None = None  # only for the refresher


class TokenState(Config):
    """A gateway's answer, about the access token of that update."""

    wanted: bool = False  # calls are waiting for the next one
    closing: bool = False  # it starts no more refreshes
    refreshing: bool = False
    result: Login | None = None  # held until an update shows that it is stored
    problem: str = ""  # why its last refresh failed, where another may succeed
    retry_in: float = 0


def login_advice(server: str, *flags: str) -> str:
    return " ".join(("To sign in, run: kubectl mcp login", server, *flags))
