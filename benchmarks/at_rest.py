"""The memory of an idle `npx` server's pod: a bridge and every process below it, with npm's reference server.

RSS counts a shared library in full for each process. Anonymous memory is what each further pod adds to a node.
"""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from mcp_operator.demo.processes import Child, free_port
from tests.support.installs import node_env, npm_project
from tests.support.operator import CLI

MIB = 2**20
SETTLE_SECONDS = 15


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=CLI, help="the mcp-operator to measure")
    command = [
        parser.parse_args().program,
        "bridge",
        f"--port={free_port()}",
        "--",
        "npx",
        "-y",
        "mcp-server-everything",
    ]
    env = node_env() | {"NPM_CONFIG_OFFLINE": "true"}
    with (
        tempfile.TemporaryDirectory() as folder,
        Child(command, Path(folder, "log"), env, npm_project("everything")) as child,
    ):
        child.wait_until(lambda: "Starting default" in child.output(), "the server to start")
        time.sleep(SETTLE_SECONDS)
        bridge = psutil.Process(child.pid)
        sizes = [(each.name(), each.memory_info()) for each in (bridge, *bridge.children(recursive=True))]
    rows = [(name, size.rss / MIB, (size.rss - size.shared) / MIB) for name, size in sizes]
    print("| Process | RSS MiB | Anonymous MiB |\n|---|--:|--:|")
    for name, rss, anonymous in [*rows, ("Total", sum(row[1] for row in rows), sum(row[2] for row in rows))]:
        print(f"| {name} | {rss:.1f} | {anonymous:.1f} |")


if __name__ == "__main__":
    main()
