"""The proxies under test, each in front of its own copy of the same stdio echo server."""

import shlex
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from benchmarks.relay.load import Session
from mcp_operator.contract.config import BridgeConfig, BridgeTarget, Upstream
from mcp_operator.demo.processes import Child, free_port, listening
from tests.support.installs import npm_command, python_command
from tests.support.relays import gateway_process, relay_process, stdio_upstream
from tests.support.servers import SIMPLE, stdio

ONE_HOP = ["bridge", "gateway"]
OURS = [*ONE_HOP, "gateway-to-bridge"]
# Each peer's logging is turned down where it has a switch. Ours still writes its line per call.
PEERS = {
    "supergateway": lambda port: [
        *npm_command("proxies", "supergateway"),
        *("--stdio", shlex.join(SIMPLE), "--outputTransport", "streamableHttp", "--stateful"),
        *("--logLevel", "none", "--port", port),
    ],
    "mcp-proxy-npm": lambda port: [
        *npm_command("proxies", "mcp-proxy"),
        *("--server", "stream", "--host", "127.0.0.1", "--port", port, "--", *SIMPLE),
    ],
    "mcp-proxy-pypi": lambda port: [
        *python_command("mcp-proxy", "mcp-proxy==0.13.0"),
        *("--log-level", "WARNING", "--host", "127.0.0.1", "--port", port, "--", *SIMPLE),
    ],
}


@dataclass
class Contender:
    name: str
    processes: list[psutil.Process]  # the proxy's own: not the echo server's
    session: Session

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    def memory(self):
        return sum(process.memory_info().rss for process in self.processes)


@contextmanager
def started(name, folder):
    ours = {"bridge": _bridge, "gateway": _gateway, "gateway-to-bridge": _gateway_to_bridge}
    with ours[name](folder) if name in ours else _peer(name, folder) as (children, session):
        yield Contender(name, [psutil.Process(child.pid) for child in children], session)


@contextmanager
def _bridge(folder):
    with relay_process(folder, "bridge", "--", *SIMPLE) as (child, origin):
        yield [child], Session(f"{origin}/mcp")


@contextmanager
def _gateway(folder, upstream=None):
    with gateway_process(folder, echo=upstream or stdio_upstream(**stdio())) as (child, gateway):
        yield [child], Session(gateway.route("echo"), gateway.token)


@contextmanager
def _gateway_to_bridge(folder):
    config = BridgeConfig(upstream=stdio_upstream(**stdio()), token="token-of-the-bridge")
    with relay_process(folder, "bridge", config=config) as (bridge, origin):
        target = BridgeTarget(kind="bridge", url=origin, token=config.token, revision=config.upstream.revision)
        with _gateway(folder, Upstream(target=target)) as (children, session):
            yield [bridge, *children], session


@contextmanager
def _peer(name, folder):
    port = free_port()
    with Child(PEERS[name](str(port)), folder / f"{name}.log") as child:
        child.wait_until(lambda: listening(port), f"{name} to listen")
        yield [child], Session(f"http://127.0.0.1:{port}/mcp")
