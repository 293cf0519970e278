"""The real DeepSeek Harness, with a loopback stand-in for its model that shows which tools the agent was given."""

import subprocess
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from mcp_operator.demo.processes import Child, free_port
from mcp_operator.demo.toolchain import path_with
from tests.support.installs import node, npm_command
from tests.support.model import ScriptedModel

PATCH_FILE = "cordis.patch.yml"


class Model(ScriptedModel):
    @property
    def tools(self):
        return [name for name in self.offered if name.startswith("mcp__")]

    def env(self, home):
        """Everything that DSH would dial leads here."""
        url = f"http://127.0.0.1:{self.server_port}"
        return {
            "PATH": path_with(node().parent),
            "HOME": str(home),
            "DSH_HOME": str(home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_TELEMETRY_OTLP_URL": url,
            "DEEPSEEK_API_KEY": "unused",
            "DEEPSEEK_BASE_URL": url,
            "DEEPSEEK_SEARCH_BASE_URL": url,
        }


@dataclass(frozen=True)
class Turn:
    booted: bool  # and finished its turn
    tools: list[str]  # the MCP tools that the model was offered, as mcp__<serverName>__<tool>
    results: list[str]  # what the model was told for each call
    output: str


def prepare_home(home: Path, profile, patch=None, hand_written=None):
    """Writes the layers that are given as text. One that isn't is left as it is on disk."""
    home.mkdir(parents=True, exist_ok=True)
    if patch is not None:
        (home / PATCH_FILE).write_text(patch)
    if hand_written is not None:
        (home / "profiles" / profile).mkdir(parents=True, exist_ok=True)
        (home / "profiles" / profile / PATCH_FILE).write_text(hand_written)


def run_dsh(home: Path, patch=None, *, env=None, calls=(), hand_written=None) -> Turn:
    """One headless turn, in which the model makes `calls`: [("mcp__time__get_current_time", {"timezone": "UTC"})]."""
    prepare_home(home, "headless", patch, hand_written)
    with Model() as model:
        model.plan(calls)
        done = subprocess.run(
            [*npm_command("dsh", "dsh"), "--profile", "headless", "go"],
            env=model.env(home) | (env or {}),
            cwd=home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
            check=False,
        )
        booted = done.returncode == 0 and model.finished.is_set()
        return Turn(booted, model.tools, model.results, done.stdout + done.stderr)


class LiveDsh:
    """A DSH that keeps running and reloads `home`'s files, with the profile `web`. Use it in a `with` block."""

    def __init__(self, home: Path, patch=None, *, env=None, hand_written=None):
        prepare_home(home, "web", patch, hand_written)
        self.home, self._env, self._port = home, env or {}, free_port()

    def __enter__(self):
        flags = ["--profile", "web", "--no-open", "--host", "127.0.0.1", "--port", str(self._port)]
        with ExitStack() as stack:
            self._model = stack.enter_context(Model())
            self._http = stack.enter_context(httpx2.Client(timeout=120, trust_env=False))
            env = self._model.env(self.home) | self._env
            command = [*npm_command("dsh", "dsh"), *flags]
            self.child = stack.enter_context(Child(command, self.home / "dsh.log", env, self.home))
            self.child.wait_until(self._answers, "DSH to boot")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def turn(self, *calls) -> Turn:
        """A turn in a new session: eventually(lambda: "mcp__a__echo" in dsh.turn().tools)."""
        self._model.plan(calls)
        session = self._rpc("session.create", cwd=str(self.home))["sessionId"]
        self._rpc("session.prompt", sessionId=session, mode="queue", content=[{"type": "text", "text": "go"}])
        self.child.wait_until(self._model.finished.is_set, "the turn to end")
        return Turn(True, self._model.tools, self._model.results, self.child.output())

    def _answers(self):
        with suppress(httpx2.HTTPError):
            return f":{self._port}" in self.child.output() and self._rpc("session.list") is not None

    def _rpc(self, method, **payload):
        request = {"type": "client-request", "rpcId": str(uuid.uuid4()), "method": method, "payload": payload}
        response = self._http.post(f"http://127.0.0.1:{self._port}/api/{method}", json=request)
        result = response.raise_for_status().json()["result"]
        assert result["ok"], result
        return result["value"]
