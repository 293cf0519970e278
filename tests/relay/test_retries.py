"""A call runs at most once: what is repeated, what is resumed, and what the agent is told instead."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.relay.agents import until
from tests.relay.puppet import LEGACY
from tests.relay.stage import remote
from tests.relay.vendor import Vendor, event, events, open_stream, rpc_error

BEFORE_THE_CALL = {
    "404": lambda _: web.Response(status=404),
    "404 with no id": lambda _: rpc_error(None, "Session not found", -32001, 404),
    "404 with a made-up id": lambda _: rpc_error("server-error", "Session not found", -32600, 404),
    "400 no valid session": lambda _: rpc_error(None, "Bad Request: No valid session ID provided", status=400),
    "400 not initialized": lambda _: rpc_error(None, "Bad Request: Server not initialized", status=400),
    "400 with no body": lambda _: web.Response(status=400),
    "401": lambda _: web.Response(status=401, text="Unauthorized: Session not found"),
    "410": lambda _: web.Response(status=410),
}
AT_ANY_TIME = {
    "404 with the id": lambda frame: rpc_error(frame.get("id"), "No such order", status=404),
    "400 with the id": lambda frame: rpc_error(frame.get("id"), "That session id has expired", status=400),
    "-32002 under 200": lambda frame: rpc_error(frame.get("id"), "Not ready", -32002),
    "in an event": lambda frame: events(f"data: {rpc_error(frame.get('id'), 'Unknown session').text}\n\n"),
    "500": lambda _: rpc_error(None, "Session not found", status=500),
}


async def calling(stage, site, vendor, **target):
    """An agent whose first call has opened its session with the server."""
    await stage.serve(a=remote(f"{await site(vendor)}/mcp", **target))
    agent = await stage.agent()
    assert await agent.text("echo") == "done"
    vendor.calls = 0
    return agent


@pytest.mark.parametrize("habit", BEFORE_THE_CALL)
async def test_a_lost_session_is_replaced_once_and_no_call_fails(stage, site, habit):
    agent = await calling(stage, site, vendor := Vendor())
    vendor.on_unknown_session = BEFORE_THE_CALL[habit]
    vendor.sessions.clear()
    assert await asyncio.gather(*(agent.text("echo") for _ in range(5))) == ["done"] * 5
    assert (len(vendor.sessions), vendor.calls) == (1, 5)
    assert [report.reason for report in stage.reports["a"]] == ["Connecting", "Connected"]


@pytest.mark.parametrize("habit", AT_ANY_TIME)
async def test_a_call_that_may_have_ended_its_session_fails_and_the_next_one_works(stage, site, habit):
    agent = await calling(stage, site, vendor := Vendor())
    vendor.on_unknown_session = AT_ANY_TIME[habit]
    vendor.on_call = lambda frame: vendor.sessions.clear() or AT_ANY_TIME[habit](frame)
    assert "error" in await agent.call("echo")
    assert vendor.calls == 1
    del vendor.on_call
    assert await agent.text("echo") == "done"


async def test_an_error_that_only_looks_like_a_lost_session_repeats_nothing(stage, site):
    agent = await calling(stage, site, vendor := Vendor())
    sessions = list(vendor.sessions)
    for runs, habit in enumerate((BEFORE_THE_CALL | AT_ANY_TIME).values(), 1):
        vendor.on_call = habit
        assert "error" in await agent.call("echo")
        assert (vendor.calls, vendor.sessions) == (runs, sessions)


async def test_a_json_rpc_error_keeps_its_text_under_any_status_but_not_a_secret(stage, site):
    agent = await calling(stage, site, vendor := Vendor(), settings={"secrets": ("sk-of-the-server",)})
    error = {"code": -32050, "message": "The ledger is locked for sk-of-the-server", "data": {"see": "/mcp/help"}}
    for status in (400, 403, 404, 422, 429, 500, 503):
        for has_id in (True, False):
            vendor.on_call = lambda frame, s=status, i=has_id: web.json_response(
                {"jsonrpc": "2.0", "id": frame["id"] if i else None, "error": error}, status=s
            )
            assert (await agent.call("echo"))["error"] == error | {"message": "The ledger is locked for [redacted]"}
    assert vendor.calls == 14


async def test_an_agent_is_told_how_long_the_server_asks_it_to_wait(stage, site):
    agent = await calling(stage, site, vendor := Vendor())
    for header, told in {"7": "wait 7 s.", "Fri, 01 Jan 2100 00:00:00 GMT": "wait 3600 s.", "x": "requests."}.items():
        vendor.on_call = lambda _, header=header: web.Response(status=429, headers={"Retry-After": header})
        assert (await agent.call("echo"))["error"]["message"].endswith(told)
    assert vendor.calls == 3


async def test_a_cut_stream_is_resumed_after_its_last_whole_event(stage, site):
    agent = await calling(stage, site, vendor := Vendor())
    owed, positions = [], []

    async def cut(frame):
        owed.append(vendor.reply(frame))
        response = await open_stream(vendor.calling)
        await response.write(f"id: 1\nretry: 10\ndata:\n\nid: 2\n{event(owed[0])[:30]}".encode())
        vendor.calling.transport.close()
        return response

    async def resume(request):
        positions.append(request.headers["Last-Event-ID"])
        stale = owed[0] | {"id": 1, "result": {}}
        return events(event(stale) + event(owed[0])) if len(positions) > 1 else web.Response(status=409)

    vendor.on_call, vendor.on_get = cut, resume
    assert await agent.text("echo") == "done"
    assert (vendor.calls, positions) == (1, ["1", "1"])


@pytest.mark.parametrize("sent", [": working\n\n", "id: 1\nretry: 10\ndata:\n\n"])
async def test_a_stream_that_cannot_be_resumed_fails_the_call_and_says_that_it_may_have_run(stage, site, sent):
    agent = await calling(stage, site, vendor := Vendor())
    vendor.on_call = lambda _: events(sent)
    assert "may have run" in (await agent.call("echo"))["error"]["message"]
    assert vendor.calls == 1


async def test_the_get_stream_is_resumed_too(stage, site):
    vendor = Vendor(has_stream=True)
    await stage.serve(a=remote(await site(vendor)))
    vendor.outgoing.put_nowait("id: 41\nretry: 10\ndata:\n\n")
    vendor.outgoing.put_nowait(None)
    await until(lambda: any(headers.get("Last-Event-ID") == "41" for headers in vendor.requests))


async def test_a_stdio_server_that_prints_what_it_reads_is_answered_as_usual(stage):
    await stage.serve(a=stage.puppet(LEGACY, "echoes"))
    agent = await stage.agent()
    assert "result" in await agent.play()
    assert len(stage.journal("tools/call")) == 1
    assert [frame for frame in stage.journal() if "method" not in frame] == []


async def test_a_logged_piece_of_a_reply_fails_a_call_only_if_no_reply_follows(stage):
    await stage.serve(a=stage.puppet())
    agent = await stage.agent()
    for steps, expected in (([], "result"), ([stage.latch()[0]], "not valid JSON")):
        answer = await agent.play({"garble": "Sending: "}, *steps)
        assert expected in json.dumps(answer)
