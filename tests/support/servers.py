"""Starting the fixture MCP server, and describing it in a spec."""

import json
import ssl
import sys
from pathlib import Path

import trustme

from mcp_operator.demo.processes import Child, free_port, listening
from tests.servers import simple

SIMPLE = [sys.executable, "-I", "-S", simple.__file__]
TOOL_NAMES = sorted(each["name"] for each in simple.TOOLS)


def stdio(*flags):
    """The `command` and `args` of a spec: kube.server("a", **stdio("--print-env"), env={...})."""
    return {"command": SIMPLE[0], "args": [*SIMPLE[1:], *map(str, flags)]}


def write_tools(path, *tools):
    """Replaces a `--tools` file in one step. Each tool is a name, or a whole definition."""
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps([simple.tool(each) if isinstance(each, str) else each for each in tools]))
    return draft.replace(path)


class HttpServer:
    """With `tls`, its certificate comes from a private CA: `ca_pem`, also in `ca_file`. A restart keeps the port."""

    def __init__(self, folder: Path, *flags, tls=False, port=None):
        self.port = port or free_port()
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"
        self.flags = flags
        self._command = [*SIMPLE, f"--port={self.port}"]
        self._log = folder / f"server-{self.port}.log"
        self.child = None
        if tls:
            authority = trustme.CA()
            self.ca_pem = authority.cert_pem.bytes().decode()
            self.ca_file = folder / f"ca-{self.port}.pem"
            self.ca_file.write_text(self.ca_pem)
            identity = folder / f"server-{self.port}.pem"
            authority.issue_cert("127.0.0.1", "localhost").private_key_and_cert_chain_pem.write_to_path(identity)
            self._command.append(f"--tls={identity}")

    def start(self, *flags):
        """Starts it, or restarts it, with these flags if any are given."""
        self.stop()
        self.flags = flags or self.flags
        self.child = Child([*self._command, *map(str, self.flags)], self._log)
        self.child.wait_until(lambda: listening(self.port), "the fixture server to listen")
        return self

    def stop(self):
        if self.child:
            self.child.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def tls_context(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    return context
