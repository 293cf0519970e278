"""Runs a client beside a real gateway, in a network namespace that has only loopback: clients call home otherwise.

    python -m tests.render.isolated FOLDER FILE COMMAND...

The gateway serves `proxied`. Its address replaces the one in FILE, as it is known only once the namespace is there.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from mcp_operator.contract.config import AgentConfig, Token
from mcp_operator.demo.toolchain import path_with
from tests.render.rendering import GATEWAY
from tests.support.installs import node
from tests.support.relays import TOKEN, gateway_config, relay_process, stdio_upstream
from tests.support.servers import stdio

SET_INTERFACE_FLAGS, UP = 0x8914, 0x1
LIMITED_TOKEN = "token-of-an-mcpagent"  # opens only echo, for any text but "no"


def run_client(home, file, text, command, **env):
    (home / file).parent.mkdir(parents=True, exist_ok=True)
    (home / file).write_text(text)
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    done = subprocess.run(
        [*unshare, sys.executable, "-m", "tests.render.isolated", home, home / file, *command],
        env={"PATH": path_with(node().parent), "HOME": str(home), "GIVEN": "given", **env},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def main(folder, file, *command):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    config = gateway_config(proxied=stdio_upstream(**stdio()))
    rule = {"servers": ["proxied"], "tools": ["echo"], "when": 'args.text != "no"'}
    config.profiles[""].agents["limited"] = AgentConfig(tokens=[Token(value=LIMITED_TOKEN)], access=[rule])
    with relay_process(Path(folder), "gateway", config=config) as (_, url):
        text = Path(file).read_text().replace(GATEWAY, url)
        Path(file).write_text(text)
        env = {"MCP_GATEWAY_TOKEN": TOKEN, "MCP_GATEWAY_URL": url} | os.environ
        done = subprocess.run(command, env=env, cwd=folder, stdin=subprocess.DEVNULL, timeout=200, check=False)
    assert Path(file).read_text() == text, "the client rewrote its file, which would be reported as drift"
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
