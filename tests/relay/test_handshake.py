"""Handshakes and tool lists as servers really give them."""

import asyncio
import json
import time

import pytest
from aiohttp import web

from mcp_operator.relay.upstream import runtime, session
from tests.relay.agents import until
from tests.relay.stage import remote
from tests.servers.simple import LEGACY, MODERN, tool
from tests.servers.stateful import Stateful, error, handshake_result

BOTH = (LEGACY, MODERN)


def reasons(stage):
    return [each.reason for each in stage.reports["a"]]


async def hello(stage, **agent):
    return json.loads(await (await stage.agent(**agent)).text("hello"))


@pytest.mark.parametrize("status", [200, 400, 500])
@pytest.mark.parametrize(("unknown", "left"), [("form", {"elicitation": {}}), ("elicitation", {})])
async def test_a_server_that_refuses_unknown_capabilities_is_offered_plainer_ones(stage, site, status, unknown, left):
    async def strict(frame):
        if unknown in json.dumps(frame):
            return error(frame, f'Unrecognized field "{unknown}"', -32603, status)
        return None

    await stage.serve(a=remote(await site(Stateful(initialize=strict))))
    declared = await hello(stage, capabilities={"roots": {}, "elicitation": {"form": {}}})
    assert declared["capabilities"] == {"roots": {}} | left


@pytest.mark.parametrize(
    "refuse",
    [
        lambda frame: error(
            frame, "Unsupported", data={"supported": ["2024-11-05", "2025-03-26"], "requested": LEGACY}
        ),
        lambda frame: error(frame, "Unsupported", -32022, 400, data={"supportedVersions": ["2025-03-26"]}),
        lambda _: web.Response(status=400, text="Bad version (supported versions: 2025-03-26, 2024-11-05)"),
    ],
)
async def test_a_version_that_an_error_lists_is_tried(stage, site, refuse):
    async def old(frame):
        if frame["params"]["protocolVersion"] != "2025-03-26":
            return refuse(frame)
        return None

    await stage.serve(a=remote(await site(Stateful(initialize=old))))
    assert (await hello(stage))["protocolVersion"] == "2025-03-26"


@pytest.mark.parametrize("events", ["", ": open\n\n", "id: 1\ndata:\n\n"])
async def test_an_older_server_may_answer_discover_with_a_stream_that_holds_no_reply(stage, site, events):
    async def nothing(_):
        return web.Response(text=events, content_type="text/event-stream")

    await stage.serve(a=remote(await site(Stateful(BOTH, server_discover=nothing))))
    assert (await hello(stage))["protocolVersion"] == LEGACY


@pytest.mark.parametrize(("version", "reason"), [("2024-10-07", "Connected"), ("1999-01-01", "ProtocolError")])
async def test_the_versions_that_the_sdks_accept_are_accepted(stage, site, version, reason):
    async def answer(frame):
        return handshake_result(version)

    stage.configure(a=remote(await site(Stateful(initialize=answer))))
    report = await stage.report(reason=reason)
    assert version in report.protocol_version + report.failure


@pytest.mark.parametrize("version", ["2025-06-18", MODERN])
async def test_a_pinned_version_is_spoken_for_every_client(stage, site, version):
    await stage.serve(a=remote(await site(Stateful(BOTH)), settings={"protocol_version": version}))
    assert (await stage.report()).protocol_version == version
    assert [(await hello(stage, era=era))["protocolVersion"] for era in BOTH] == [version, version]


@pytest.mark.parametrize(("era", "pinned"), [(LEGACY, MODERN), (LEGACY, "2025-03-26"), (MODERN, LEGACY)])
async def test_a_server_that_lacks_the_pinned_version_is_not_connected(stage, era, pinned):
    stage.configure(a=stage.puppet(era, protocol_version=pinned))
    assert "spec.protocolVersion" in (await stage.report(reason="ProtocolError")).message


@pytest.mark.parametrize(
    ("second", "names"),
    [
        (lambda _: {"tools": [tool("two")]}, ["one", "two"]),
        (lambda _: {"tools": [tool("two")], "nextCursor": ""}, ["one", "two"]),
        (lambda _: {"tools": [tool("one")], "nextCursor": ""}, ["one"]),
        (lambda frame: error(frame, "Invalid cursor"), ["one"]),
    ],
)
async def test_an_empty_cursor_is_followed_as_long_as_it_brings_more(stage, site, second, names):
    async def pages(frame):
        return second(frame) if "cursor" in frame["params"] else {"tools": [tool("one")], "nextCursor": ""}

    await stage.serve(a=remote(await site(Stateful(tools_list=pages))))
    assert await (await stage.agent()).tools() == names


@pytest.mark.parametrize("limited_listing", [1, 2])
async def test_a_rate_limited_listing_is_repeated_when_the_server_says(stage, site, hurried, limited_listing):
    times = []

    async def limit(frame):
        times.append(time.monotonic())
        if len(times) == limited_listing:
            return web.Response(status=429, headers={"Retry-After": "1"})
        return None

    settings = {"reconnect_max_attempts": 0}
    await stage.serve(a=remote(await site(Stateful(tools_list=limit)), settings=settings))
    await until(lambda: len(times) > limited_listing)
    assert times[limited_listing] - times[limited_listing - 1] >= 0.99
    assert reasons(stage) == ["Connecting", *["Unreachable"] * (limited_listing == 1), "Connected"]


async def test_calls_go_on_while_every_listing_is_rate_limited(stage, site, hurried):
    async def limit(frame):
        return web.Response(status=429)

    await stage.serve(a=remote(await site(server := Stateful())))
    server.habits["tools_list"] = limit
    agent = await stage.agent()
    assert await agent.text("read") == "empty"
    await until(lambda: server.methods.count("tools/list") > 6)
    assert "read" in await agent.tools()
    assert reasons(stage) == ["Connecting", "Connected"]


@pytest.mark.parametrize("from_the_start", [False, True])
async def test_a_slow_list_is_no_timeout(stage, site, hurried, monkeypatch, from_the_start):
    """A server that is slow from the start need not answer pings. One that becomes slow is known alive by them."""

    async def slow(frame):
        await asyncio.sleep(1.1)

    async def never(frame):
        await asyncio.Event().wait()

    monkeypatch.setattr(session, "PROBE_TIMEOUT", 1)
    server = Stateful(tools_list=slow, ping=never) if from_the_start else Stateful()
    await stage.serve(a=remote(await site(server)))
    server.habits["tools_list"], server.tools = slow, [tool("new")]
    await until(lambda: len(stage.reports["a"]) > 2)
    assert reasons(stage) == ["Connecting", "Connected", "Connected"]


async def test_a_long_ttl_replaces_listings_with_pings_unless_drift_is_watched(stage, site, hurried):
    async def lasting(frame):
        return {"tools": [], "ttlMs": 600_000}

    await stage.serve(a=remote(await site(server := Stateful([MODERN], tools_list=lasting))))
    await until(lambda: server.methods.count("server/discover") > 4)
    assert server.methods.count("tools/list") == 1
    await stage.serve(a=stage.upstreams["a"].but(watch_tools=True))
    await until(lambda: server.methods.count("tools/list") > 2)


async def test_a_long_ttl_does_not_delay_the_next_listing_after_one_that_failed(stage, site, hurried):
    async def lasting(frame):
        return error(frame, "Try again") if server.methods.count("tools/list") == 2 else {"tools": [], "ttlMs": 600_000}

    await stage.serve(a=remote(await site(server := Stateful([MODERN], tools_list=lasting))))
    server.habits["prompts_get"] = lambda _: asyncio.sleep(0, web.Response(status=500))
    await (await stage.agent(era=MODERN)).request("prompts/get", {"name": "its failure leads to a listing"})
    await until(lambda: reasons(stage)[2:] == ["ProtocolError", "Connected"], timeout=10)


async def test_routine_probes_wait_for_the_end_of_a_large_start(stage, site, monkeypatch):
    monkeypatch.setattr(session, "PROBE_INTERVAL", (1, 1.1))
    monkeypatch.setattr(runtime, "_LARGE_START_SECONDS", 3600)
    upstream = remote(await site(server := Stateful(keeps_sessions=False)))
    await stage.serve(**{f"s{number}": upstream for number in range(50)})
    listings = server.methods.count("tools/list")
    with pytest.raises(AssertionError):
        await until(lambda: server.methods.count("tools/list") >= listings + 50, timeout=1.5)
    monkeypatch.setattr(runtime, "_LARGE_START_SECONDS", 0)
    await until(lambda: server.methods.count("tools/list") >= listings + 50)
