"""Someone who runs `kubectl mcp login`, and what the cluster has stored for them."""

import json
import webbrowser

import httpx2

LOGIN = {"flow": "Login"}
GIVEN_CLIENT = {
    "client_id": "given",
    "client_secret": "secret of the given client",
    "application_type": "native",
    "grant_types": ["authorization_code", "refresh_token"],
    "redirect_uris": ["http://127.0.0.1/callback"],
}
ANY_PORT = "--redirect-uri=http://127.0.0.1:0/callback"


class Person:
    """Posts the provider's forms without a browser, which is much quicker."""

    def __init__(self, cli, provider, monkeypatch):
        self.cli, self.provider, self.user = cli, provider, "ada"
        self.tamper = lambda redirect: redirect
        monkeypatch.setattr(webbrowser, "open", self._open)

    def login(self, name, *flags, **options):
        return self.cli("login", name, *flags, **options).output

    def _open(self, address):
        httpx2.get(self.tamper(self.provider.sign_in(address, self.user)), trust_env=False)


def stored(kube, name):
    return json.loads(kube.secret_values(f"{name}-mcp-login")["login.json"])


def refreshes(provider):
    return [each for each in provider.token_requests() if each.get("grant_type") == "refresh_token"]


def assert_no_token_in(provider, *things):
    tokens, text = provider.issued(), "".join(map(str, things))
    assert tokens
    assert [token for token in tokens if token in text] == []
