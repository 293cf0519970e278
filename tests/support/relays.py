"""A gateway or a bridge as a process of its own, with no operator."""

from contextlib import contextmanager

from mcp_operator.contract.config import CONFIG_FILE, GatewayConfig, ProfileConfig, StdioTarget, Token, Upstream
from mcp_operator.demo.processes import Child, free_port, listening
from tests.support.gateway import Gateway
from tests.support.operator import CLI

TOKEN = "token-of-the-agents"


def stdio_upstream(command, args, **settings):
    return Upstream(
        target=StdioTarget(kind="stdio", command=command, args=args), startup_timeout_ms=120_000, **settings
    )


def gateway_config(**upstreams):
    profile = ProfileConfig(name="default", tokens=[Token(value=TOKEN)], servers={name: name for name in upstreams})
    return GatewayConfig(upstreams=upstreams, profiles={"": profile})


@contextmanager
def relay_process(folder, command, *args, config=None, program=CLI):
    """Yields the process and its origin."""
    port = free_port()
    flags = ["--host=127.0.0.1", f"--port={port}"]
    if config:
        mount = folder / f"config-{port}"
        mount.mkdir()
        (mount / CONFIG_FILE).write_bytes(config.pack())
        flags.append(f"--config={mount}")
    with Child([program, command, *flags, *args], folder / f"{command}-{port}.log") as child:
        child.wait_until(lambda: listening(port), f"the {command} to listen")
        yield child, f"http://127.0.0.1:{port}"


@contextmanager
def gateway_process(folder, **upstreams):
    """Yields the process and a client, for one profile with these servers."""
    with relay_process(folder, "gateway", config=gateway_config(**upstreams)) as (child, origin):
        yield child, Gateway(origin, TOKEN)
