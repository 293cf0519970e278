import json
import subprocess
from pathlib import Path

import pytest

from tests.support.installs import node, npm_project


@pytest.fixture(scope="session")
def dsh_loader():
    """dsh_loader(text=...) parses as DSH does; dsh_loader(layers=[...]) gives the rows that it would load."""
    command = [node(), Path(__file__).with_name("dsh_loader.mjs"), npm_project("dsh")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"A": "<a>", "B": "<b>"}
    ) as child:

        def ask(**request):
            child.stdin.write(json.dumps(request).encode() + b"\n")
            child.stdin.flush()
            reply = json.loads(child.stdout.readline())
            assert "error" not in reply, reply["error"]
            return reply.get("value")

        yield ask
