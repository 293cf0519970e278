"""What remote servers really send. Each habit is accepted by at least one official SDK's client, or is harmless."""

import asyncio
import gc
import gzip
import json

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.shared import inbound
from yarl import URL

from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay import limits
from mcp_operator.relay.protocol.headers import mirror_problem
from mcp_operator.relay.transports.arrivals import Arrivals
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.transports.event_stream import EventStream
from mcp_operator.relay.transports.http_client import HttpClient
from mcp_operator.relay.transports.http_pool import HttpPool
from tests.relay.agents import until
from tests.relay.stage import remote
from tests.relay.vendor import Vendor, event, events, open_stream

BODIES = {
    "a batch": lambda reply: web.json_response([reply]),
    "the id as a string": lambda reply: events(event(reply | {"id": str(reply["id"])})),
    "the id as a float": lambda reply: events(event(reply | {"id": float(reply["id"])})),
    "a null id": lambda reply: events(event(reply | {"id": None})),
    "a null error": lambda reply: web.json_response(reply | {"error": None}),
    "no jsonrpc": lambda reply: events(event({"id": reply["id"], "result": reply["result"]})),
    "status 201": lambda reply: web.json_response(reply, status=201),
    "status 202 with the reply": lambda reply: web.json_response(reply, status=202),
    "a stream under 201": lambda reply: events(event(reply), status=201),
    "JSON as text": lambda reply: web.Response(text=json.dumps(reply)),
    "JSON with a BOM": lambda reply: web.Response(text="\ufeff" + json.dumps(reply), content_type="application/json"),
    "a stream with a BOM": lambda reply: events("\ufeff" + event(reply)),
    "CR as the line end": lambda reply: events(event(reply).replace("\n", "\r")),
    "no last blank line": lambda reply: events(event(reply).rstrip()),
    "data on many lines": lambda reply: events("data:" + json.dumps(reply, indent=1).replace("\n", "\ndata:") + "\n\n"),
    "other events first": lambda reply: events(f"event: ping\ndata: 1\n\ndata: hello\n\nevent:\n{event(reply)}"),
}
HEADS = {
    "capitals": b"HTTP/1.1 200 OK\r\nCONTENT-TYPE: Application/JSON; Charset=UTF-8\r\nContent-Length: %d\r\n",
    "a header twice": b"HTTP/1.1 200 OK\r\n" + b"Content-Type: application/json\r\n" * 2 + b"Content-Length: %d\r\n",
    "a long header": b"HTTP/1.1 200 OK\r\nContent-Security-Policy: " + b"a" * 15000 + b"\r\nContent-Length: %d\r\n",
    "no reason": b"HTTP/1.1 200\r\nContent-Length: %d\r\n",
    "LF as the line end": b"HTTP/1.1 200 OK\nContent-Length: %d\n",
    "Latin-1": b"HTTP/1.1 200 OK\r\nX-Name: Z\xfcrich\r\nContent-Length: %d\r\n",
    "no length": b"HTTP/1.0 200 OK\r\nX-Size: %d\r\n",
    "early hints": b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: %d\r\n",
    "gzip": b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n",
}


async def test_a_reply_is_understood_however_it_is_framed(stage, site):
    await stage.serve(a=remote(await site(vendor := Vendor())))
    agent = await stage.agent()
    for habit, respond in BODIES.items():
        vendor.on_call = lambda frame, respond=respond: respond(vendor.reply(frame))
        reply = await agent.call("echo")
        assert reply == vendor.reply({"id": reply["id"], "method": "tools/call"}), habit


async def test_a_reply_is_understood_whatever_its_headers(stage, site):
    await stage.serve(a=remote(await site(vendor := Vendor())))
    agent = await stage.agent()
    for habit, head in HEADS.items():

        def respond(frame, head=head):
            body = json.dumps(vendor.reply(frame)).encode()
            body = gzip.compress(body) if b"gzip" in head else body
            close = b"Connection: close\r\n\r\n"
            vendor.calling.transport.write(head % len(body) + close + body)
            vendor.calling.transport.close()
            return web.Response()

        vendor.on_call = respond
        assert "result" in await agent.call("echo"), habit


@pytest.mark.parametrize("has_stream", [True, False])
async def test_a_result_may_follow_a_202_on_the_get_stream(stage, site, has_stream):
    vendor, streams = Vendor(), {}

    async def on_get(request):
        response = streams[request.headers["Mcp-Session-Id"]] = await open_stream(request)
        await asyncio.Event().wait()
        return response

    async def accept(frame):
        if has_stream:
            session = vendor.calling.headers["Mcp-Session-Id"]
            await until(lambda: session in streams)
            await streams[session].write(event(vendor.reply(frame)).encode())
        return web.Response(status=202, text="Accepted")

    vendor.on_call = accept
    if has_stream:
        vendor.on_get = on_get
    await stage.serve(a=remote(await site(vendor)))
    reply = await (await stage.agent()).call("echo")
    assert "result" in reply if has_stream else "without a result" in reply["error"]["message"]
    assert vendor.calls == 1


async def test_a_server_that_announces_nothing_gets_answers_to_its_requests_on_the_get_stream(stage, site):
    await stage.serve(a=remote(await site(vendor := Vendor(has_stream=True))))
    vendor.outgoing.put_nowait(event({"jsonrpc": "2.0", "id": 0, "method": "ping"}))
    assert await asyncio.wait_for(vendor.answers.get(), 30) == {"jsonrpc": "2.0", "id": 0, "result": {}}


async def test_a_load_balancer_gets_its_cookies_back_as_it_spelled_them(stage, site):
    vendor, given = Vendor(), ["AWSALB=a/b+c==", 'route="x y"']

    async def balancer(request):
        if set(request.headers["Cookie"].split("; ")) == {"own=1", *given}:
            return await vendor(request)
        assert request.headers["Cookie"] == "own=1"
        cookies = [*given, "elsewhere=1; Path=/other", "gone=1; Max-Age=0", "tls=1; Secure"]
        return web.Response(status=307, headers=[("Location", "/mcp"), *(("Set-Cookie", each) for each in cookies)])

    await stage.serve(a=remote(f"{await site(balancer)}/mcp", headers={"Cookie": "own=1"}))
    assert await (await stage.agent()).text("echo") == "done"


async def test_two_sessions_with_one_server_do_not_share_cookies(site):
    async def server(request):
        return web.Response(text=request.headers.get("Cookie", ""), headers={"Set-Cookie": f"n={request.query['n']}"})

    origin, pool = await site(server), HttpPool()
    clients = [HttpClient(remote(f"{origin}/?n={n}").target, pool, Redactor(()), None) for n in (1, 2)]
    assert [await (await client.request("GET", {})).text() for client in clients * 2] == ["", "", "n=1", "n=2"]
    await pool.close()


@pytest.mark.parametrize(("status", "remembered"), [(301, True), (308, True), (302, False), (307, False)])
async def test_only_a_permanent_redirect_is_remembered(site, status, remembered):
    paths = []

    async def server(request):
        paths.append(request.path)
        return web.Response(status=status, headers={"Location": "/new"}) if request.path == "/old" else web.Response()

    client = HttpClient(remote(f"{await site(server)}/old").target, pool := HttpPool(), Redactor(()), None)
    for _ in range(2):
        (await client.request("POST", {}, b"{}")).release()
    assert paths == (["/old", "/new", "/new"] if remembered else ["/old", "/new"] * 2)
    await pool.close()


def test_a_redirect_may_upgrade_to_https_but_not_downgrade():
    client = HttpClient(remote("http://mcp.test/mcp").target, HttpPool(), Redactor(()), None)
    secure = client.within_origin("https://mcp.test/mcp", client.url)
    assert secure == URL("https://mcp.test/mcp")
    for reference, base in (("http://mcp.test/mcp", secure), ("https://mcp.test:8443/", client.url)):
        with pytest.raises(UpstreamError, match="another origin"):
            client.within_origin(reference, base)


LEAVES = st.fixed_dictionaries(
    {"type": st.sampled_from(["string", "integer", "number", ["string"]])},
    optional={"x-mcp-header": st.sampled_from(["A", "a", "B", "", "a b", 1])},
)
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: (
        st.dictionaries(st.sampled_from(["properties", "$defs"]), st.dictionaries(st.sampled_from("xyz"), inner))
        | st.dictionaries(st.sampled_from(["items", "default"]), inner)
        | st.fixed_dictionaries({"anyOf": st.lists(inner, max_size=2)})
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(st.sampled_from("xyz"), SCHEMAS))
def test_the_same_tools_have_an_invalid_header_annotation_as_for_the_sdk(properties):
    schema = {"type": "object", "properties": properties}
    assert bool(mirror_problem(schema)) == bool(inbound.find_invalid_x_mcp_header(schema))


@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
async def test_large_results_arrive_within_a_bound_and_a_stalled_server_delays_only_itself(
    stage, site, monkeypatch, content_type
):
    monkeypatch.setattr(limits, "ARRIVING_BYTES", limits.MIB)
    text, go_on, totals = "x" * 4 * limits.MIB, asyncio.Event(), [0]
    hold = Arrivals.hold

    def watched_hold(self, *args):
        totals.append(self.total)
        return hold(self, *args)

    monkeypatch.setattr(Arrivals, "hold", watched_hold)

    def serving(stalls):
        vendor = Vendor()

        async def respond(frame):
            reply = vendor.reply(frame) | {"result": {"content": [{"type": "text", "text": text}]}}
            body = (json.dumps(reply) if "json" in content_type else event(reply)).encode()
            response = web.StreamResponse(headers={"Content-Type": content_type})
            await response.prepare(vendor.calling)
            await response.write(body[:-10])
            if stalls:
                await go_on.wait()
            await response.write(body[-10:])
            return response

        vendor.on_call = respond
        return site(vendor)

    await stage.serve(a=remote(await serving(True)), b=remote(await serving(False)))
    first, second = await stage.agent("a"), await stage.agent("b")
    stalled = asyncio.gather(*(first.text("echo") for _ in range(8)))
    await until(lambda: max(totals) > len(text))
    assert await second.text("echo") == text
    go_on.set()
    assert await stalled == [text] * 8
    assert max(totals) < 4 * len(text)  # of the nine that were under way


async def test_a_streamed_result_is_freed_without_a_garbage_collection(stage, site):
    await stage.serve(a=remote(await site(vendor := Vendor())))
    vendor.on_call = lambda frame: events(event(vendor.reply(frame)))
    agent = await stage.agent()
    gc.collect()
    gc.disable()
    try:
        assert await agent.text("echo") == "done"
        assert [each.reply for each in gc.get_objects() if type(each) is EventStream and each.reply] == []
    finally:
        gc.enable()
