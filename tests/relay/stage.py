"""A gateway inside the test's own loop, and short ways to describe its servers."""

import json
import os
import sys
from collections import defaultdict

import psutil

from mcp_operator.contract.config import AgentConfig, GatewayConfig, HttpTarget, ProfileConfig, Token, Upstream
from mcp_operator.relay.gateway import Relay
from tests.relay import puppet
from tests.relay.agents import ABLE, Agent, until
from tests.relay.puppet import LEGACY
from tests.support.relays import TOKEN, stdio_upstream
from tests.support.servers import stdio


def simple(*flags, **settings):
    return stdio_upstream(**stdio(*flags), **settings)


def with_tools_of_its_start(path):
    """PerClient processes that each keep the tools that `path` had when they started, as with an updated package."""
    server, script = stdio(), 'cp "$0" "$0.$$"; exec "$@" --tools "$0.$$"'
    return stdio_upstream("sh", ["-c", script, str(path), server["command"], *server["args"]], sessions="PerClient")


def remote(url, kind="streamable-http", settings=None, **target):
    return Upstream(target=HttpTarget(kind=kind, url=url, **target), **settings or {})


def config_of(upstreams, tokens=None, stopped=None):
    servers = {name: name for name in upstreams}
    profile = ProfileConfig(
        name="default", tokens=tokens or [Token(value=TOKEN)], servers=servers, stopped=stopped or {}
    )
    return GatewayConfig(upstreams=upstreams, profiles={"": profile}, state_token="token-of-the-operator")


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Stage:
    def __init__(self, http, folder):
        self.http, self.folder = http, folder
        self.reports = defaultdict(list)
        self.gateway = Relay(lambda _, key, report: self.reports[key].append(report), {"PATH": os.environ["PATH"]})
        self.upstreams = {}

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.gateway.port}"

    def puppet(self, era=LEGACY, *quirks, name="a", **settings):
        args = ["-I", "-S", puppet.__file__, era, str(self.folder / f"{name}.journal"), *quirks]
        return stdio_upstream(sys.executable, args, **settings)

    def journal(self, method=None, name="a"):
        path = self.folder / f"{name}.journal"
        frames = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
        return [frame for frame in frames if method in (None, frame.get("method"))]

    def configure(self, tokens=None, stopped=None, **upstreams):
        self.upstreams = upstreams
        self.gateway.configure("", config_of(upstreams, tokens, stopped))

    def admit(self, agents, issuer_keys=None, **profile):
        """Gives the configured servers' profile these McpAgents. Returns the whole configuration."""
        plain = config_of(self.upstreams)
        served = ProfileConfig(**dict(plain.profiles[""]) | {"agents": agents} | profile)
        config = plain.model_copy(update={"profiles": {"": served}, "issuer_keys": issuer_keys or {}})
        self.gateway.configure("", GatewayConfig.unpack(config.pack()))
        return config

    async def serve(self, **upstreams):
        self.configure(**upstreams)
        for name in upstreams:
            await self.report(name)

    async def report(self, name="a", reason="Connected"):
        """The server's latest report, once it has this reason and is about its current configuration."""
        history, wanted = self.reports[name], (reason, self.upstreams[name].revision)
        try:
            await until(lambda: history and (history[-1].reason, history[-1].revision) == wanted)
        except AssertionError:
            raise AssertionError(f"No {reason} among {history}") from None
        return history[-1]

    def agent(self, server="a", era=LEGACY, capabilities=ABLE, origin=None, token=TOKEN):
        path = f"/servers/{server}/mcp" if server else "/mcp"
        return Agent(self.http, (origin or self.origin) + path, token, era, capabilities).connect()

    def latch(self, name="latch"):
        """A step that waits, and the function that lets it go."""
        return {"wait": str(self.folder / name)}, (self.folder / name).touch


def agent_config(name, *rules, **settings):
    """An McpAgent whose generated token is its name."""
    return AgentConfig(**{"tokens": [Token(value=name)], "access": rules} | settings)
