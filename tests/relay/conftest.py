import json
import logging

import aiohttp
import pytest
from aiohttp import web

from mcp_operator.relay.upstream import session, supervisor
from tests.relay.stage import Stage


@pytest.fixture
async def stage(tmp_path, caplog):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        stage = Stage(http, tmp_path)
        await stage.gateway.start("127.0.0.1", 0)
        yield stage
        await stage.gateway.close(drain_seconds=0)
    assert [each.getMessage() for each in caplog.get_records("call") if each.levelno >= logging.ERROR] == []


@pytest.fixture
async def start_replica(stage):
    """await start_replica(name): another gateway, whose puppets keep their journals in a folder of that name."""
    started = []

    async def start(name):
        (folder := stage.folder / name).mkdir()
        started.append(other := Stage(stage.http, folder))
        await other.gateway.start("127.0.0.1", 0)
        return other

    yield start
    for other in started:
        await other.gateway.close(drain_seconds=0)


@pytest.fixture
async def replica(start_replica):
    return await start_replica("replica")


@pytest.fixture
def audit(stage, caplog, capsys):
    """audit(): the lines of the call log so far."""
    caplog.set_level(logging.INFO, "mcp_operator.relay.calls")
    lines = []

    def read():
        stage.gateway._call_log.flush()
        lines.extend(json.loads(line) for line in capsys.readouterr().err.splitlines() if line.startswith('{"time"'))
        return lines

    return read


@pytest.fixture
def hurried(monkeypatch):
    """Probes and retries come many times a second."""
    monkeypatch.setattr(session, "PROBE_INTERVAL", (0.05, 0.1))
    monkeypatch.setattr(supervisor, "FIRST_DELAY", 0.02)
    monkeypatch.setattr(supervisor, "LONGEST_DELAY", 0.1)


@pytest.fixture
async def site():
    """await site(handler): the origin of an HTTP server on loopback, in the test's own loop."""
    runners = []

    async def start(handler, tls=None):
        runners.append(runner := web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        return f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"

    yield start
    for runner in runners:
        await runner.cleanup()
