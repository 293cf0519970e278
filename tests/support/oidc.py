"""A real identity provider, npm's oidc-provider. It issues JWT access tokens and rotates refresh tokens."""

import json
import re

import httpx2

from mcp_operator.demo.processes import Child, free_port, listening
from tests.support.installs import NODE_PROJECTS, node, npm_project

MACHINE = {"client_id": "machine", "client_secret": "secret-of-the-machine"}  # has the client credentials grant


class OidcProvider:
    """Every token request must name a `resource`, which becomes the token's audience. Its scopes are read and write."""

    def __init__(self, folder, lifetime=600, clients=(), registration=True):
        self.port = free_port()
        self.issuer = f"http://127.0.0.1:{self.port}"
        machine = MACHINE | {"grant_types": ["client_credentials"], "response_types": [], "redirect_uris": []}
        settings = {
            "issuer": self.issuer,
            "lifetime": lifetime,
            "clients": [machine, *clients],
            "registration": registration,
        }
        source = (NODE_PROJECTS / "oidc" / "provider.mjs").read_text()
        command = [node(), "--input-type=module", "--eval", source, "provider", json.dumps(settings)]
        self._http = httpx2.Client(base_url=self.issuer, trust_env=False, timeout=60)
        self.child = Child(command, folder / f"oidc-{self.port}.log", cwd=npm_project("oidc"))
        self.child.wait_until(lambda: listening(self.port), "the identity provider to listen")

    def token(self, audience, **claims):
        """A JWT for this audience, which must be a URI. Its `sub` is `machine`."""
        self.set(claims=claims)
        form = {"grant_type": "client_credentials", "resource": audience}
        reply = self._http.post("/token", data=form, auth=tuple(MACHINE.values()))
        return reply.raise_for_status().json()["access_token"]

    def set(self, **settings):
        """`lifetime` is that of new access tokens, and `delay` holds back each token response, in seconds.

        With `down`, it answers everything with 503.
        """
        self._control("set", **settings)

    def rotate_key(self, keep_old=False):
        """Signs with a new key from now on. With `keep_old`, the earlier ones stay published."""
        self._control("rotate", keepOld=keep_old)

    def forget(self):
        """Starts `grants` and `token_requests` from nothing."""
        self._control("forget")

    def revoke_grants(self):
        self._control("revoke")

    def grants(self):
        """How many logins have been granted and not revoked."""
        return self._control("state")["grants"]

    def token_requests(self):
        """The form of each request to the token endpoint, with the `error` that it got, or None."""
        return self._control("state")["tokenRequests"]

    def issued(self):
        """Every access token and refresh token so far."""
        return self._control("state")["secrets"]

    def sign_in(self, address, user="ada"):
        """Fills in its login and consent forms. Returns the address that it then redirects to, without visiting it."""
        with httpx2.Client(trust_env=False, timeout=60) as browser:
            page = browser.get(address)
            while True:
                if page.is_redirect:
                    address = str(page.url.join(page.headers["Location"]))
                    if not address.startswith(f"{self.issuer}/"):
                        return address
                    page = browser.get(address)
                else:
                    prompt = re.search(r'name="prompt" value="(\w+)"', page.text)
                    assert prompt, page.text
                    page = browser.post(page.url, data={"prompt": prompt[1], "login": user, "password": "any"})

    def _control(self, name, **arguments):
        return self._http.post(f"/test/{name}", json=arguments).raise_for_status().json()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.close()
        self.child.close()
