"""Servers over HTTP: diagnosis, TLS, sessions, redirects, OAuth, proxies and the old SSE transport."""

import asyncio
import base64
import contextlib
import json
import socket
from datetime import UTC, datetime

import pytest
import trustme
from aiohttp import web

from mcp_operator.contract.config import OAuthConfig
from mcp_operator.demo.processes import free_port
from mcp_operator.relay.transports import auth
from mcp_operator.relay.transports.http_pool import HttpPool
from tests.relay.agents import until
from tests.relay.puppet import LEGACY, MODERN
from tests.relay.stage import remote
from tests.relay.vendor import Vendor, open_stream, rpc_error
from tests.support.servers import tls_context, write_tools

PATIENT = {"reconnect_max_attempts": 9999}


@pytest.mark.parametrize("theirs", [LEGACY, MODERN])
async def test_a_server_gets_its_own_credentials_and_the_trace_but_never_the_agents_token(stage, http_server, theirs):
    server = http_server("--era", theirs)
    await stage.serve(a=remote(server.url, headers={"X-Key": "of-the-server\n"}))
    agent = await stage.agent()
    trace = agent.headers["traceparent"] = f"00-{'a' * 32}-{'b' * 16}-01"
    seen = [await agent.text("header", name=name) for name in ("x-key", "authorization", "traceparent")]
    assert seen == ["of-the-server", "", trace]


async def test_a_modern_server_gets_headers_that_agree_with_the_renamed_call(stage, http_server, tmp_path):
    schema = {"type": "object", "properties": {"name": {"type": "string"}, "city": {"x-mcp-header": "City"}}}
    tools = write_tools(tmp_path / "tools.json", {"name": "header", "inputSchema": schema})
    await stage.serve(a=remote(http_server("--era", MODERN, "--tools", tools).url))
    agent = await stage.agent(None)
    assert await agent.text("a__header", name="Mcp-Name") == "header"
    assert await agent.text("a__header", name="Mcp-Param-City", city="Zürich") == "=?base64?WsO8cmljaA==?="
    modern = await stage.agent(None, MODERN)
    call = modern.frame("tools/call", {"name": "a__header", "arguments": {"name": "Mcp-Param-City", "city": "Oslo"}})
    assert (await modern.exchange(call, **{"Mcp-Param-City": "Rome"}))["error"]["code"] == -32020
    assert (await modern.exchange(call, **{"Mcp-Param-City": "Oslo"}))["result"]["content"][0]["text"] == "Oslo"


async def test_each_failure_has_its_reason_and_names_the_field(stage, http_server, site):
    async def page(request):
        return web.Response(text=f"<p>Cannot POST {request.path_qs}", status=int(request.query["status"]))

    plain, pages = http_server("--token", "right"), await site(page)
    cases = {
        "refused": (remote(f"http://127.0.0.1:{free_port()}/sk-in-path"), "Unreachable", "port in spec.url"),
        "denied": (remote(plain.url, headers={"Authorization": "Bearer no"}), "Unauthorized", "spec.headers"),
        "silent": (
            remote(http_server("--silent").url, settings={"startup_timeout_ms": 300}),
            "Timeout",
            "spec.startupTimeoutMs",
        ),
        "html": (remote(f"{pages}/sk-in-path?status=200"), "ProtocolError", "path in spec.url"),
        "missing": (remote(f"{pages}/sk-in-path?status=404"), "ProtocolError", "spec.transport"),
        "down": (remote(f"{pages}/sk-in-path?status=503"), "Unreachable", "HTTP 503"),
        "not-tls": (remote(pages.replace("http", "https")), "TlsError", "http://"),
        "not-url": (remote("sk-in-path"), "InvalidInput", "spec.url"),
        "two-lines": (remote(plain.url, headers={"X": "sk-in-path\nb"}), "InvalidInput", "line break"),
        "no-ca": (remote(plain.url, tls_ca="not PEM"), "TlsError", "spec.tlsCa holds no"),
        "no-file": (remote(plain.url, tls_ca_file="/no/such.pem"), "TlsError", "spec.tlsCaFile"),
    }
    stage.configure(**{name: upstream for name, (upstream, _, _) in cases.items()})
    for name, (_, reason, advice) in cases.items():
        report = await stage.report(name, reason)
        assert advice in report.message
        assert "sk-in-path" not in report.model_dump_json()


async def test_trust_is_per_server_and_a_certificate_fault_is_named(stage, site, tmp_path):
    authority = trustme.CA()
    pem = authority.cert_pem.bytes().decode()
    (tmp_path / "ca.pem").write_text("\ufeff# Unsere Prüfstelle\n" + pem, newline="\r\n")
    past = {"not_before": datetime(2001, 1, 1, tzinfo=UTC), "not_after": datetime(2002, 1, 1, tzinfo=UTC)}
    certificates = [authority.issue_cert(*names) for names in (["127.0.0.1"], ["other.test"])]
    certificates.append(authority.issue_cert("127.0.0.1", **past))
    good, misnamed, expired = [await site(Vendor(), tls_context(each)) for each in certificates]
    working = {
        "ca": remote(good, tls_ca=pem),
        "file": remote(good, tls_ca_file=str(tmp_path / "ca.pem")),
        "insecure": remote(good, tls_insecure=True),
    }
    await stage.serve(**working)
    stage.configure(**working, a=remote(good), b=remote(misnamed, tls_ca=pem), c=remote(expired, tls_ca=pem))
    for name, advice in {"a": "Set spec.tlsCa", "b": "a name that it is valid for", "c": "has expired"}.items():
        assert advice in (await stage.report(name, "TlsError")).message


async def test_no_call_overtakes_the_handshake_of_a_replaced_session(stage, site):
    vendor, ready, begun, go_on = Vendor(), set(), asyncio.Event(), asyncio.Event()

    async def strict(request):
        session, body = request.headers.get("Mcp-Session-Id"), await request.read()
        if b"notifications/initialized" in body:
            if ready:
                begun.set()
                await go_on.wait()
            ready.add(session)
        elif begun.is_set():
            go_on.set()
        if session in vendor.sessions and session not in ready:
            return web.Response(status=400, text="Not initialized")
        return await vendor(request)

    await stage.serve(a=remote(await site(strict)))
    agent = await stage.agent()
    vendor.sessions.clear()
    first = asyncio.create_task(agent.text("echo"))
    await begun.wait()
    assert [await agent.text("echo"), await first] == ["done"] * 2


async def test_a_death_is_noticed_with_no_agent_calling_and_so_is_the_return(stage, http_server, hurried):
    server = http_server()
    await stage.serve(a=remote(server.url, settings=PATIENT))
    server.stop()
    await stage.report(reason="Unreachable")
    server.start("--era", MODERN)
    assert (await stage.report()).protocol_version == MODERN


async def test_a_call_in_flight_survives_a_rotated_credential(stage, http_server):
    url = http_server().url
    await stage.serve(a=remote(url, headers={"X-Key": "old"}))
    agent = await stage.agent()
    sleeping = asyncio.create_task(agent.text("sleep", seconds=1))
    await until(lambda: stage.gateway.open_calls)
    stage.configure(a=remote(url, headers={"X-Key": "new"}))
    assert await agent.text("header", name="x-key") == "new"
    assert await sleeping == "awake"


async def test_redirects_are_followed_within_the_origin_only(stage, site):
    elsewhere = await site(stranger := Vendor())
    vendor = Vendor()

    async def redirecting(request):
        target = {"/mcp": "/mcp/", "/away": f"{elsewhere}/mcp", "/loop": "/loop"}.get(request.path)
        return web.Response(status=307, headers={"Location": target}) if target else await vendor(request)

    origin = await site(redirecting)
    stage.configure(**{name: remote(f"{origin}/{name}", headers={"X-Key": "k"}) for name in ("mcp", "away", "loop")})
    await stage.report("mcp")
    assert "another origin" in (await stage.report("away", "ProtocolError")).message
    assert "in a loop" in (await stage.report("loop", "ProtocolError")).message
    assert stranger.requests == []
    assert {headers["X-Key"] for headers in vendor.requests} == {"k"}


async def test_a_result_is_fetched_when_the_server_asks_to_be_polled(stage, site):
    vendor, owed = Vendor(), []
    nothing_yet = [web.Response(text=": working\n\n", content_type="text/event-stream")]

    async def polling(request):
        if request.headers.get("Last-Event-ID") == "7":
            if nothing_yet:
                return nothing_yet.pop()
            return web.Response(text=f"data: {json.dumps(owed.pop())}\r\n\r\n", content_type="text/event-stream")
        if b"tools/call" not in await request.read():
            return await vendor(request)
        owed.append(vendor.reply(await request.json()))
        return web.Response(text="id: 7\nretry: 10\ndata:\n\n", content_type="text/event-stream")

    await stage.serve(a=remote(await site(polling)))
    assert await (await stage.agent()).text("echo") == "done"


class Provider:
    def __init__(self, lifetime, basic):
        self.lifetime, self.basic, self.issued, self.vendor = lifetime, basic, [], Vendor()
        self.valid, self.rejections = set(), 0

    async def __call__(self, request):
        if request.path == "/token":
            form = await request.post()
            by_header = request.headers.get("Authorization") == f"Basic {base64.b64encode(b'me:s3cret').decode()}"
            if not (by_header if self.basic else form.get("client_secret") == "s3cret"):
                return web.json_response({"error": "invalid_client", "got": form.get("client_secret")}, status=401)
            assert (form["grant_type"], form["scope"]) == ("client_credentials", "read write")
            self.issued.append(f"access-{len(self.issued)}")
            self.valid.add(f"Bearer {self.issued[-1]}")
            return web.json_response({"access_token": self.issued[-1], "expires_in": self.lifetime})
        if request.headers.get("Authorization") in self.valid:
            return await self.vendor(request)
        self.rejections += 1
        return web.Response(status=401)


def with_oauth(origin, secret="s3cret", **settings):
    oauth = OAuthConfig(token_url=f"{origin}/token", client_id="me", client_secret=secret, scopes=["read", "write"])
    return remote(f"{origin}/mcp", oauth=oauth, settings=settings)


@pytest.mark.parametrize("basic", [True, False])
async def test_an_oauth_token_is_reused_and_renewed_once_after_a_401(stage, site, basic):
    await stage.serve(a=with_oauth(await site(provider := Provider(3600, basic))))
    agent = await stage.agent()
    provider.valid.clear()
    assert await asyncio.gather(*(agent.text("echo") for _ in range(5))) == ["done"] * 5
    assert len(provider.issued) == 2


async def test_an_oauth_token_outlives_a_connection(stage, site, hurried):
    provider, down = Provider(3600, True), []

    async def flaky(request):
        return web.Response(status=502) if down else await provider(request)

    await stage.serve(a=with_oauth(await site(flaky), **PATIENT))
    down.append(True)
    await stage.report(reason="Unreachable")
    down.clear()
    await stage.report()
    assert (len(provider.vendor.sessions), len(provider.issued)) == (2, 1)


async def test_a_call_that_ran_and_ended_in_a_401_is_not_repeated_with_a_new_token(stage, site):
    provider = Provider(3600, True)
    provider.vendor.on_call = lambda frame: rpc_error(frame["id"], "The API refused access-0", status=401)
    await stage.serve(a=with_oauth(await site(provider)))
    assert (await (await stage.agent()).call("echo"))["error"]["message"] == "The API refused [redacted]"
    assert provider.vendor.calls == 1


async def test_an_oauth_token_is_renewed_before_it_expires(stage, site, hurried):
    await stage.serve(a=with_oauth(await site(provider := Provider(0.3, True))))
    await until(lambda: len(provider.issued) >= 3)
    assert provider.rejections == 0


@pytest.mark.parametrize("outage", ["error", "silence"])
async def test_a_token_that_is_still_valid_is_used_while_its_provider_is_down(stage, site, monkeypatch, outage):
    provider, is_down, tries = Provider(60, True), False, []

    async def failing(request):
        if request.path != "/token" or not is_down:
            return await provider(request)
        tries.append(request)
        return web.Response(status=503) if outage == "error" else await asyncio.Future()

    monkeypatch.setattr(auth, "_RENEW_AHEAD_SHARE", 1)  # each token is due for renewal at once
    await stage.serve(a=with_oauth(await site(failing), sessions="Shared"))
    monkeypatch.setattr(auth, "_TOKEN_SECONDS", 0.2)
    is_down = True
    agent = await stage.agent()
    assert await asyncio.gather(*(agent.text("echo") for _ in range(10))) == ["done"] * 10
    assert 0 < len(tries) < 10
    provider.valid.clear()
    assert "spec.oauth" in (await agent.call("echo"))["error"]["message"]


async def test_a_silent_token_endpoint_is_named_as_the_cause(stage, site, monkeypatch):
    monkeypatch.setattr(auth, "_TOKEN_SECONDS", 0.1)
    stage.configure(a=with_oauth(await site(lambda _: asyncio.Future()), startup_timeout_ms=5000))
    await until(lambda: len(stage.reports["a"]) > 1)
    assert "spec.oauth.tokenUrl" in stage.reports["a"][1].message


async def test_a_wrong_client_secret_is_unauthorized_and_stays_secret(stage, site):
    stage.configure(a=with_oauth(await site(Provider(60, False)), "mistaken"))
    report = await stage.report(reason="Unauthorized")
    assert "spec.oauth" in report.message
    assert "invalid_client" in report.failure
    assert "mistaken" not in report.failure


async def test_an_access_token_that_the_server_quotes_in_an_error_stays_secret(stage, site):
    provider = Provider(3600, True)
    error = {"code": -32000, "message": "access-0 lacks a scope"}
    provider.vendor.reply = lambda frame: {"jsonrpc": "2.0", "id": frame["id"], "error": error}
    stage.configure(a=with_oauth(await site(provider), reconnect_enabled=False))
    assert (await stage.report(reason="ProtocolError")).failure.endswith("[redacted] lacks a scope")


async def test_an_old_sse_server_works_and_its_loss_is_noticed(stage, site):
    vendor, streams = Vendor(), []

    async def old(request):
        if request.method == "POST":
            assert request.path == "/messages"
            if "id" in (frame := await request.json()):
                streams[int(request.query["session"])].put_nowait(vendor.reply(frame))
            return web.Response(status=202)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        streams.append(outgoing := asyncio.Queue())
        await response.write(b"event: endpoint\r\ndata: /messages?session=%d\r\n\r\n" % (len(streams) - 1))
        while frame := await outgoing.get():
            await response.write(f"event: message\ndata: {json.dumps(frame)}\n\n".encode())
        return response

    await stage.serve(a=remote(f"{await site(old)}/sse", "sse"))
    assert await (await stage.agent(era=MODERN)).text("echo") == "done"
    for outgoing in streams:
        outgoing.put_nowait(None)
    await until(lambda: [report.reason for report in stage.reports["a"]][2:] == ["Unreachable", "Connected"])
    assert await (await stage.agent()).text("echo") == "done"


async def test_https_goes_through_the_proxy(stage, site, monkeypatch):
    """The proxy resolves the name, to loopback, so the gateway can have reached the server in no other way."""
    authority, tunnels = trustme.CA(), []
    port = int((await site(Vendor(), tls_context(authority.issue_cert("mcp.test")))).rpartition(":")[2])

    async def pump(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def tunnel(reader, writer):
        tunnels.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    monkeypatch.setenv("https_proxy", f"user:word@127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
    monkeypatch.setenv("no_proxy", "other.test")
    await stage.serve(a=remote("https://mcp.test/mcp", tls_ca=authority.cert_pem.bytes().decode()))
    proxy.close()
    assert tunnels[0].startswith(b"CONNECT mcp.test:443 ")
    assert base64.b64encode(b"user:word") in tunnels[0]


async def test_the_kernel_probes_a_quiet_stream_before_a_nat_would_forget_it(site):
    async def quiet(request):
        await open_stream(request)
        await asyncio.Future()

    async with HttpPool().http as http, http.get(await site(quiet)) as response:
        opened = response.connection.transport.get_extra_info("socket")
        assert opened.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert opened.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) < 240  # Azure's default
