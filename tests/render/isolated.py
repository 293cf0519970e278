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

from tests.render.rendering import GATEWAY
from tests.support.relays import gateway_process, stdio_upstream
from tests.support.servers import stdio

SET_INTERFACE_FLAGS, UP = 0x8914, 0x1


def main(folder, file, *command):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    with gateway_process(Path(folder), proxied=stdio_upstream(**stdio())) as (_, gateway):
        text = Path(file).read_text().replace(GATEWAY, gateway.url)
        Path(file).write_text(text)
        env = os.environ | {"MCP_GATEWAY_TOKEN": gateway.token}
        done = subprocess.run(command, env=env, cwd=folder, stdin=subprocess.DEVNULL, timeout=200, check=False)
    assert Path(file).read_text() == text, "the client rewrote its file, which would be reported as drift"
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
