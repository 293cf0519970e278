"""The panel as users run it, and a caller of its two interfaces."""

import copy
import os
import re
from contextlib import contextmanager

import httpx2

from mcp_operator.demo.processes import Child, free_port
from tests.support.operator import CLI

SERVERS = "/api/mcp/servers"
RPC = "/api/mcp-client-manager"


def envelope(method, payload):
    inner = {"method": method, "payload": payload}
    return {"type": "client-request", "rpcId": "7", "method": "mcp-client-manager", "payload": inner}


class Panel:
    """`replies` keeps the text of every reply, for tests of what never comes back."""

    def __init__(self, http, address, home):
        self.http, self.address, self.home = http, address, home
        self.origin, _, self.token = address.partition("/#token=")
        self.scope = {}
        self.replies = []

    @property
    def page_address(self):
        return f"{self.origin}/?namespace={self.scope['namespace']}#token={self.token}"

    def using(self, token=None, **scope):
        other = copy.copy(self)
        other.token, other.scope, other.replies = token or self.token, self.scope | scope, []
        return other

    def request(self, method, path, headers=None, params=None, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        headers = {name: value for name, value in headers.items() if value}
        url = self.origin.rstrip("/") + path
        response = self.http.request(method, url, headers=headers, params=self.scope | (params or {}), **options)
        self.replies.append(response.text)
        return response

    def get(self, path=SERVERS, **params):
        response = self.request("GET", path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, servers, **more):
        return self.request("POST", SERVERS, json={"servers": servers, **more})

    def result(self, method, **payload):
        response = self.request("POST", RPC, json=envelope(method, payload))
        assert response.status_code == 200, response.text
        assert response.json() | {"result": None} == {"type": "server-response", "rpcId": "7", "result": None}
        return response.json()["result"]

    def call(self, method, **payload):
        result = self.result(method, **payload)
        assert result["ok"], result
        return result["value"]

    def refusal(self, method, **payload):
        result = self.result(method, **payload)
        assert not result["ok"], result
        assert result["error"].keys() == {"code", "message", "details"}
        return result["error"]

    def faults(self, method, **payload):
        """The code of each fault of an invalid input, by its field."""
        error = self.refusal(method, **payload)
        assert error["code"] == "invalid-input", error
        return {fault["field"]: fault["code"] for fault in error["details"]["errors"]}

    def rows(self):
        return {row["id"]: row for row in self.call("list")["servers"]}


@contextmanager
def running_panel(kubeconfig, home, *flags):
    log = home / "panel.log"
    command = [CLI, "ui", "--no-browser", f"--port={free_port()}", f"--kubeconfig={kubeconfig}", *flags]
    child = Child(command, log, os.environ | {"HOME": str(home), "DSH_HOME": str(home / ".dsh")})
    try:
        child.wait_until(lambda: re.search(r"^http://\S+\n", log.read_text()), "the panel's address")
        with httpx2.Client(timeout=90, trust_env=False) as http:
            yield Panel(http, log.read_text().splitlines()[0], home)
    finally:
        child.close()
        print(log.read_text())
