"""The proxies under test, each in front of its own copy of the same echo server."""

import shlex
import shutil
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.relay.load import Session
from mcp_operator.contract.config import BridgeConfig, BridgeTarget, HttpTarget, Upstream
from mcp_operator.demo.processes import Child, free_port, listening
from tests.support.installs import npm_command, python_command
from tests.support.operator import CLI
from tests.support.relays import TOKEN, gateway_config, relay_process, stdio_upstream

ECHO = [sys.executable, "-I", str(Path(__file__).with_name("echo.py"))]
BARE = [sys.executable, "-I", str(Path(__file__).with_name("bare.py"))]
NODE_PEERS = ("supergateway", "mcp-proxy-npm")
# The command that starts each peer, installed if need be. Logging is turned down where there is a switch.
PROGRAMS = {
    "supergateway": lambda: [*npm_command("proxies", "supergateway"), "--logLevel", "none"],
    "mcp-proxy-npm": lambda: npm_command("proxies", "mcp-proxy"),
    "mcp-proxy-pypi": lambda: [*python_command("mcp-proxy", "mcp-proxy==0.13.0"), "--log-level", "WARNING"],
    "fastmcp": lambda: [*python_command("fastmcp", "fastmcp==4.2.10"), "run", "--no-banner", "--log-level", "ERROR"],
    "nginx": lambda: [shutil.which("nginx") or sys.exit("Install nginx, or leave it out with --only.")],
}
# Each part's contenders. `baseline` is the gateway of another release.
PARTS = {
    "stdio": ["bridge", "gateway", "baseline", "gateway-to-bridge", *NODE_PEERS, "mcp-proxy-pypi"],
    "remote": ["gateway", "baseline", "nginx", "bare-aiohttp", "mcp-proxy-pypi", "fastmcp"],
    "memory": ["bridge", "gateway"],
    "access": ["gateway"],
    "share": ["gateway"],
}
_NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{
    access_log off; keepalive_requests 10000000; client_body_buffer_size 256k; proxy_buffers 32 16k;
    client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    upstream echo {{ server {server}; keepalive 64; keepalive_requests 10000000; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass http://echo; proxy_http_version 1.1; proxy_set_header Connection ""; }}
    }}
}}
"""


@dataclass
class Contender:
    name: str
    processes: list[psutil.Process]  # the proxy's own: not the echo server's
    session: Session

    def cpu_seconds(self):
        """From each process's CPU clock, as clock_getcpuclockid(3) names it. /proc counts only in ticks of 10 ms."""
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in self.processes)

    def memory(self):
        return sum(process.memory_info().rss for process in self.processes)


@contextmanager
def started(part, name, folder, baseline):
    start = _to_remote if part == "remote" else _to_stdio
    with start(name, folder, baseline if name == "baseline" else CLI) as (pids, session):
        yield Contender(name, list(map(psutil.Process, pids)), session)


@contextmanager
def _to_stdio(name, folder, program):
    upstream = stdio_upstream(ECHO[0], ECHO[1:])
    if name == "bridge":
        with relay_process(folder, "bridge", "--", *ECHO) as (child, origin):
            yield [child.pid], Session(f"{origin}/mcp")
    elif name in ("gateway", "baseline"):
        with _gateway(folder, upstream, program) as running:
            yield running
    elif name == "gateway-to-bridge":
        config = BridgeConfig(upstream=upstream, token="token-of-the-bridge")
        with relay_process(folder, "bridge", config=config) as (bridge, origin):
            target = BridgeTarget(kind="bridge", url=origin, token=config.token, revision=upstream.revision)
            with _gateway(folder, Upstream(target=target), program) as (pids, session):
                yield [bridge.pid, *pids], session
    else:
        port = str(free_port())
        flags = {
            "supergateway": ["--stdio", shlex.join(ECHO), "--outputTransport", "streamableHttp", "--stateful"],
            "mcp-proxy-npm": ["--server", "stream", "--host", "127.0.0.1", "--", *ECHO],
            "mcp-proxy-pypi": ["--host", "127.0.0.1", "--", *ECHO],
        }
        with _listener([*PROGRAMS[name](), "--port", port, *flags[name]], port, folder) as (child, url):
            yield [child.pid], Session(url)


@contextmanager
def _to_remote(name, folder, program):
    with _listener([*ECHO, echo_port := str(free_port())], echo_port, folder) as (_, url):
        if name in ("gateway", "baseline"):
            with _gateway(folder, Upstream(target=HttpTarget(kind="streamable-http", url=url)), program) as running:
                yield running
            return
        port = str(free_port())
        command = PROGRAMS[name]() if name in PROGRAMS else BARE
        (config := folder / "nginx.conf").write_text(
            _NGINX.format(folder=folder, server=f"127.0.0.1:{echo_port}", port=port)
        )
        flags = {
            "nginx": ["-e", "stderr", "-c", str(config)],
            "bare-aiohttp": [port, url],
            "fastmcp": [url, "--transport", "http", "--host", "127.0.0.1", "--port", port],
            # It has no HTTP-to-HTTP mode, so it takes two of it, joined by stdio.
            "mcp-proxy-pypi": ["--port", port, "--", *command, "--transport", "streamablehttp", url],
        }
        with _listener([*command, *flags[name]], port, folder) as (child, route):
            yield [child.pid, *(each.pid for each in psutil.Process(child.pid).children())], Session(route)


@contextmanager
def _gateway(folder, upstream, program):
    with relay_process(folder, "gateway", config=gateway_config(echo=upstream), program=program) as (child, origin):
        yield [child.pid], Session(f"{origin}/servers/echo/mcp", TOKEN)


@contextmanager
def _listener(command, port, folder):
    with Child(command, folder / f"{port}.log") as child:
        child.wait_until(lambda: listening(int(port)), f"{command[0]} to listen")
        yield child, f"http://127.0.0.1:{port}/mcp"
