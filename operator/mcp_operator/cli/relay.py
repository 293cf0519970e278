"""`gateway` and `bridge`: the two commands that run the relay, in a pod or on their own."""

import os
from collections.abc import Coroutine
from importlib import import_module
from pathlib import Path
from typing import Any

import click

_config = click.option(
    "--config",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder with config.json.gz, as the operator writes it. Changes are picked up.",
)
_port = click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
_log_level = click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
    help="At info, each call is logged.",
)


@click.command()
@_config
@click.option("--host", default="", help="The address to listen on.  [default: all]")
@_port
@click.option(
    "--linger",
    type=click.FloatRange(0),
    help="Seconds to go on serving after SIGTERM, while a Service catches up.  [default: 5; 0 with --host]",
)
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Also serve the metrics by agent and tool, here.")
@_log_level
def gateway(
    config: Path | None, host: str, port: int, linger: float | None, metrics_port: int | None, log_level: str
) -> None:
    """Serve a profile's MCP servers to its agents."""
    if config is None:
        raise click.UsageError("Give the folder of the configuration with --config.")
    from mcp_operator.contract.config import GatewayConfig
    from mcp_operator.relay.programs import Program, config_poller

    program = Program()
    poll = config_poller(config, GatewayConfig, program.load)
    seconds = (0 if host else 5) if linger is None else linger

    async def serve() -> None:
        program.export_spans()
        await program.run(host, port, seconds, poll, metrics_port or 0)

    _run(serve(), port, log_level)


@click.command(context_settings={"allow_interspersed_args": False})
@_config
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1; all with --config]")
@_port
@click.option("--per-client", is_flag=True, help="Start a process for each client session.")
@click.option("--max-sessions", type=click.IntRange(1), default=16, show_default=True, help="With --per-client.")
@click.option("--timeout", type=click.IntRange(1), default=60, show_default=True, help="Seconds for a call.")
@click.option("--entrypoint", type=click.Path(exists=True, dir_okay=False, path_type=Path), hidden=True)
@_log_level
@click.argument("command", nargs=-1)
def bridge(
    config: Path | None,
    host: str | None,
    port: int,
    per_client: bool,
    max_sessions: int,
    timeout: int,
    entrypoint: Path | None,
    log_level: str,
    command: tuple[str, ...],
) -> None:
    """Serve one stdio MCP server over Streamable HTTP, at /mcp.

    \b
    mcp-operator bridge --port 8080 -- uvx mcp-server-time

    With MCP_BRIDGE_TOKEN set, callers must send it as a bearer token. That is required beyond loopback.
    """
    if bool(config) == bool(command):
        raise click.UsageError("Give either the server's command after --, or --config.")
    _import_aiohttp_without_cas()
    from mcp_operator.contract.config import BridgeConfig, Entrypoint, StdioTarget, Upstream
    from mcp_operator.relay.bridge import Bridge
    from mcp_operator.relay.programs import config_poller
    from mcp_operator.relay.transports.http_pool import is_loopback

    program = Bridge(Entrypoint.unpack(entrypoint.read_bytes()) if entrypoint else None)
    if config:
        _run(
            program.run(host or "", port, 0, config_poller(config, BridgeConfig, program.load_bridged)), port, log_level
        )
        return

    host, token = host or "127.0.0.1", os.environ.pop("MCP_BRIDGE_TOKEN", "")
    if not token and not is_loopback(host):
        raise click.UsageError(f"Anyone who can reach {host} could use the server. Set MCP_BRIDGE_TOKEN.")
    upstream = Upstream(
        target=StdioTarget(kind="stdio", command=command[0], args=command[1:]),
        startup_timeout_ms=120_000,
        tool_call_timeout_ms=timeout * 1000,
        sessions="PerClient" if per_client else "Shared",
        max_sessions=max_sessions,
    )
    _run(program.run(host, port, 0, lambda: program.load_alone(upstream, token)), port, log_level)


def _import_aiohttp_without_cas() -> None:
    """On import it loads the system's CA certificates, twice. A bridge dials nothing, and there is one in each pod."""
    given = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    import_module("aiohttp")
    if given is None:
        del os.environ["SSL_CERT_FILE"]
    else:
        os.environ["SSL_CERT_FILE"] = given


def _run(main: Coroutine[Any, Any, None], port: int, log_level: str) -> None:
    from mcp_operator.logs import configure_logging
    from mcp_operator.loop import run_program

    configure_logging(log_level)
    try:
        run_program(main)
    except OSError as error:
        raise click.ClickException(f"Can't listen on port {port}: {error.strerror}. Check --host and --port.") from None
