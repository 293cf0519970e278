"""The steps of the demo. Each table and file that it shows is a real command's output."""

import asyncio
import json

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

from mcp_operator.api import names
from mcp_operator.demo.cluster import Kubectl
from mcp_operator.demo.screen import Screen
from mcp_operator.demo.toolchain import SetupError
from mcp_operator.kube.data import secret_data

SERVER = "everything"
MANIFEST = f"""\
apiVersion: {names.API_VERSION}
kind: McpServer
metadata:
  name: {SERVER}
spec:
  command: npx
  args: [-y, "@modelcontextprotocol/server-everything@2026.8.31"]
"""
AGENT = "reader"
AGENT_MANIFEST = f"""\
apiVersion: {names.API_VERSION}
kind: McpAgent
metadata:
  name: {AGENT}
spec:
  access:
    - {{servers: [{SERVER}], readOnly: true}}
"""
PROFILE = f"mcpprof/{names.DEFAULT_PROFILE}"
CONFIG_MAP = f"configmap/{names.files_config_map(names.DEFAULT_PROFILE)}"
FILE = "cordis.patch.yml"
FILE_PATH = r"jsonpath={.data.cordis\.patch\.yml}"
HAND_EDIT = "# edited by hand at 3 a.m.\n"


class Tour:
    """Runs the steps against a cluster that has a running operator."""

    def __init__(self, kubectl: Kubectl, screen: Screen) -> None:
        self._kubectl = kubectl
        self._screen = screen

    def run(self) -> None:
        self._declare_a_server()
        rendered = self._read_the_file()
        self._call_a_tool()
        self._restrict_an_agent()
        self._edit_by_hand(rendered)
        self._heal()

    def _declare_a_server(self) -> None:
        self._screen.step("Declare a server", "One McpServer is enough. This one is the protocol's reference server.")
        self._screen.aside(MANIFEST, "yaml")
        self._show("apply", "-f", "-", stdin=MANIFEST)
        with self._screen.waiting("npx is fetching and starting it", "The handshake is done and its tools are listed"):
            self._wait(f"mcpsrv/{SERVER}", "Ready")
        self._show("get", "mcpsrv")

    def _read_the_file(self) -> str:
        self._screen.step(
            "The file that the agent loads",
            "It points at the gateway: the agent holds one token and no server's secrets.",
        )
        return self._show("get", CONFIG_MAP, "-o", FILE_PATH, language="yaml")

    def _call_a_tool(self) -> None:
        self._screen.step("Call a tool", "As an agent does it: through the gateway, with the token from the Secret.")
        self._call(names.env_secret(names.DEFAULT_PROFILE), "get-sum", {"a": 2, "b": 40})

    def _restrict_an_agent(self) -> None:
        self._screen.step("Give an agent less", "An McpAgent has a token of its own. This one may read, and not write.")
        self._screen.aside(AGENT_MANIFEST, "yaml")
        self._show("apply", "-f", "-", stdin=AGENT_MANIFEST)
        self._wait(f"mcpagent/{AGENT}", "Ready")
        self._call(names.agent_secret(AGENT), "echo", {"message": "reading is allowed"})
        self._call(names.agent_secret(AGENT), "toggle-simulated-logging", {})

    def _edit_by_hand(self, rendered: str) -> None:
        self._screen.step("Someone edits the file", "The operator says so. It overwrites nothing that a person wrote.")
        self._kubectl("patch", CONFIG_MAP, "--type=merge", "-p", json.dumps({"data": {FILE: rendered + HAND_EDIT}}))
        self._screen.aside(f"--- {CONFIG_MAP}\n+++ {FILE}\n+{HAND_EDIT}", "diff")
        with self._screen.waiting("Waiting for the operator to notice", "The profile is Drifted"):
            self._wait(PROFILE, "Drifted")
        self._show("get", "mcpprof")

    def _heal(self) -> None:
        self._screen.step("Heal it", "With `overwrite` the resources win, and the edited text is kept in a Secret.")
        self._show("annotate", PROFILE, f"{names.HEAL}=overwrite")
        with self._screen.waiting("Healing", "The file matches the resources again"):
            self._wait(PROFILE, "Drifted=False")
            self._wait(PROFILE, "Ready")
        self._show("get", "mcpprof")
        self._show("get", "secrets")

    def _call(self, secret: str, tool: str, arguments: dict[str, object]) -> None:
        env = secret_data(json.loads(self._kubectl("get", "secret", secret, "-o", "json")))
        gateway, token = env[names.URL_VARIABLE].decode(), env[names.TOKEN_VARIABLE].decode()

        async def call() -> str:
            async with (
                httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False) as http,
                Client(streamable_http_client(f"{gateway}/servers/{SERVER}/mcp", http_client=http)) as client,
            ):
                result = await client.call_tool(tool, arguments)
            return "".join(part.text for part in result.content if isinstance(part, TextContent))

        self._screen.aside(f"→ {tool} {json.dumps(arguments)}\n← {asyncio.run(call())}")

    def _show(self, *args: str, stdin: str = "", language: str = "text") -> str:
        self._screen.command("kubectl", *args)
        printed = self._kubectl(*args, stdin=stdin)
        self._screen.output(printed, language)
        return printed

    def _wait(self, resource: str, condition: str) -> None:
        if self._kubectl.run("wait", resource, f"--for=condition={condition}", "--timeout=180s").returncode:
            status = self._kubectl("get", resource, "-o", "jsonpath={.status.message} {.status.conditions[*].message}")
            raise SetupError(f"{resource} did not reach {condition} in 3 minutes. Its status says: {status}")
