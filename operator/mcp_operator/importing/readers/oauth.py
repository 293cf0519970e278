"""A client's settings for signing in to a server, as `oauth.flow: Login`."""

import re
from collections.abc import Mapping

from mcp_operator.importing.draft import Entry, plain

_REDIRECT = re.compile(r"http://(localhost|127\.0\.0\.1):\d{1,5}/[\w./-]*")
# The login discovers the provider by itself.
_DISCOVERED = ("authorizationUrl", "tokenUrl", "registrationUrl", "issuer", "authServerMetadataUrl")


def read_oauth(entry: Entry) -> None:
    given = entry.take("oauth", "auth")
    beside = {"scopes": entry.take("scopes"), "resource": entry.take("oauth_resource")}  # Codex's
    beside = {key: value for key, value in beside.items() if value}
    if isinstance(given, Mapping):
        read_login(entry.nested(beside | dict(given)))
    elif plain(given).lower() in ("true", "oauth") or (given is None and beside):
        read_login(entry.nested(beside))
    elif given and plain(given).lower() != "false":
        entry.draft.block("Its kind of authentication isn't known. Set spec.oauth or a header.")


def read_login(settings: Entry) -> None:
    """Adds to what the draft has, and finishes `settings`."""
    draft = settings.draft
    if settings.switch("enabled") is False:
        return
    oauth = draft.oauth = draft.oauth or {"flow": "Login"}
    for field in ("clientId", "clientSecret"):
        if value := settings.take(field):
            oauth[field] = settings.template(f"oauth.{field}", value.strip() if isinstance(value, str) else value)
    if scopes := settings.take("scopes", "scope"):
        oauth["scopes"] = " ".join(map(plain, scopes if isinstance(scopes, list) else [scopes])).split()
    if resource := settings.text("resource"):
        oauth["resource"] = resource
    if audience := settings.take("audience", "audiences"):
        oauth["audience"] = " ".join(map(plain, audience if isinstance(audience, list) else [audience]))
    redirect, port = settings.text("redirectUri", "callbackUrl"), settings.text("callbackPort")
    redirect = redirect or f"http://localhost:{port}/callback"
    if "clientId" in oauth and _REDIRECT.fullmatch(redirect):
        draft.note(f"Its client expects its own redirect URI, so sign in with --redirect-uri {redirect}")
    elif "clientId" in oauth:
        draft.note("Its client may allow only another program's redirect URI. Add the login's, or pass --redirect-uri.")
    if [key for key in _DISCOVERED if settings.take(key)]:
        draft.note("The provider's addresses are left out: the login discovers them from the server.")
    settings.finish()
