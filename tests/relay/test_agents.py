"""McpAgents with generated tokens: their limits, their removal, and what belongs to each."""

import asyncio
import json
import re

import pytest

from mcp_operator.contract.config import GatewayConfig
from mcp_operator.relay import limits
from mcp_operator.relay.downstream.callers import Principal
from tests.relay.agents import Agent, frames_of, until
from tests.relay.puppet import LEGACY, META, MODERN
from tests.relay.stage import agent_config, remote
from tests.support.installs import everything_server
from tests.support.relays import TOKEN, stdio_upstream

ALL = {"servers": ["*"]}
PLAY = {"servers": ["a"], "tools": ["play"]}
eras = pytest.mark.parametrize("era", [LEGACY, MODERN])


def refusal(reply):
    """The text that a model is shown."""
    assert reply["result"]["isError"]
    return reply["result"]["content"][0]["text"]


async def status_of(agent, frame=None, url=None, **headers):
    async with agent.post(frame or agent.frame("tools/list"), url, **headers) as response:
        return response.status


@eras
async def test_disabling_ends_open_calls_and_streams_and_leaves_others_alone(stage, audit, era):
    await stage.serve(a=stage.puppet())
    agents = {"one": agent_config("one", PLAY), "two": agent_config("two", PLAY)}
    stage.admit(agents, namespace="team-a")
    one, two = [await stage.agent(era=era, token=name) for name in agents]
    wait, release = stage.latch()
    async with one.listening() as ended, two.listening() as kept:
        calls = [asyncio.create_task(each.play(wait)) for each in (one, two)]
        await until(lambda: len(stage.journal("tools/call")) == 2)
        stage.admit(agents | {"one": agent_config("one", PLAY, enabled=False)}, namespace="team-a")
        assert refusal(await calls[0]) == "Access has been withdrawn from the McpAgent one."
        await ended
        await until(lambda: stage.journal("notifications/cancelled"))
        assert await status_of(one) == 401
        release()
        assert "pid" in (await calls[1])["result"]
        assert not kept.done()
    assert {line["namespace"] for line in audit()} == {"team-a"}
    seen = [(line["agent"], line["outcome"], line["source"]) for line in audit()]
    assert seen == [
        ("one", "refused", "127.0.0.1"),
        ("one", "unauthenticated", "127.0.0.1"),
        ("two", "ok", "127.0.0.1"),
    ]


@eras
async def test_a_change_of_access_is_announced_and_reaches_open_calls(stage, era):
    await stage.serve(a=stage.puppet())
    stage.admit({"one": agent_config("one", PLAY)})
    one, shared = await stage.agent(None, era, token="one"), await stage.agent(None, era)
    async with one.listening(), shared.listening():
        call = asyncio.create_task(one.play(stage.latch()[0], tool="a__play"))
        await until(lambda: stage.journal("tools/call"))
        stage.admit({"one": agent_config("one", {"servers": ["a"], "tools": ["other"]})})
        assert refusal(await call) == "Access is denied to the McpAgent one: no rule grants the tool 'play' of a."
        await until(lambda: one.told("notifications/tools/list_changed"))
        assert (await one.tools(), await shared.tools()) == (["a__other"], ["a__play", "a__other"])
        assert not shared.told("notifications/tools/list_changed")


async def test_turning_off_the_shared_token_ends_its_calls(stage):
    await stage.serve(a=stage.puppet())
    shared = await stage.agent()
    call = asyncio.create_task(shared.play(stage.latch()[0]))
    await until(lambda: stage.journal("tools/call"))
    stage.admit({}, tokens=())
    assert "withdrawn" in refusal(await call)
    assert await status_of(shared) == 401


async def test_deleting_a_profile_ends_its_calls_to_a_server_that_another_profile_keeps(stage):
    await stage.serve(a=stage.puppet())
    call = asyncio.create_task((await stage.agent()).play(stage.latch()[0]))
    await until(lambda: stage.journal("tools/call"))
    stage.gateway.configure("", GatewayConfig(upstreams=stage.upstreams))
    assert "withdrawn" in refusal(await call)


async def test_limits_say_when_to_retry_and_keep_the_session(stage, audit):
    await stage.serve(a=stage.puppet())
    stage.admit({"one": agent_config("one", ALL, calls_per_minute=2, open_calls=1), "two": agent_config("two", ALL)})
    one, two = await stage.agent(token="one"), await stage.agent(token="two")
    wait, release = stage.latch()
    held = asyncio.create_task(one.play(wait))
    await until(lambda: stage.journal("tools/call"))
    assert "limit of 1 open calls for the McpAgent one" in refusal(await one.play())
    release()
    assert all("pid" in reply["result"] for reply in (await held, await one.play(), await two.play()))
    assert "2 calls a minute for the McpAgent one is reached. Try again in " in refusal(await one.play())
    assert (await one.request("prompts/list"))["result"]["prompts"]
    assert len(stage.journal("tools/call")) == 3
    assert [line["agent"] for line in audit() if line["outcome"] == "limited"] == ["one", "one"]


async def test_abandoned_calls_that_have_the_same_id_all_give_their_slots_back(stage):
    stage.configure(a=stage.puppet(LEGACY, "starts-at-the-latch"))
    stage.admit({"one": agent_config("one", ALL, open_calls=2)})
    one = await stage.agent(token="one")
    frame = one.script()
    calls = [asyncio.create_task(one.exchange(frame)) for _ in range(2)]
    await until(lambda: stage.gateway.open_calls == 2)
    for call in calls:
        call.cancel()
    await until(lambda: not stage.gateway.open_calls)
    assert stage.gateway._profiles[""].authenticator.agents["one"].open_calls == 0


async def test_a_stopping_gateway_waits_for_the_answer_of_an_agent_that_has_no_request_open(stage):
    await stage.serve(a=stage.puppet())
    agent = await stage.agent(era=MODERN)
    frame = agent.script({"ask": {"method": "roots/list"}})
    async with agent.post(frame) as response:
        asked = (await response.json())["result"]
    closing = asyncio.create_task(stage.gateway.close(drain_seconds=30))
    await until(lambda: stage.gateway.closing)
    answers = {"inputResponses": {key: {} for key in asked["inputRequests"]}, "requestState": asked["requestState"]}
    assert (await agent.request("tools/call", frame["params"] | answers))["result"]["answers"]
    await closing


async def test_an_agent_that_ignores_its_limit_is_answered_late_and_others_are_not(stage, monkeypatch):
    monkeypatch.setattr(limits, "IMMEDIATE_REFUSALS_PER_SECOND", 0)
    monkeypatch.setattr(limits, "LATE_REFUSAL_SECONDS", 600)
    await stage.serve(a=stage.puppet())
    stage.admit({"one": agent_config("one", ALL, calls_per_minute=1)})
    one, other = await stage.agent(token="one"), await stage.agent()
    await one.play()
    late = asyncio.create_task(one.play())
    await until(lambda: stage.gateway.open_calls)
    assert "pid" in (await other.play())["result"]
    assert not late.done()
    late.cancel()


def test_calls_per_minute_come_back_evenly():
    principal = Principal("default")
    principal.calls_per_minute = 6
    assert [principal.spend_call(1000) for _ in range(7)] == [0] * 6 + [10]
    assert [principal.spend_call(now) for now in (1005, 1010, 1010)] == [pytest.approx(5), 0, pytest.approx(10)]
    assert sum(not principal.spend_call(5000) for _ in range(20)) == 6


async def test_one_caller_cannot_take_all_of_a_servers_slots_or_of_the_streams(stage, monkeypatch):
    monkeypatch.setattr(limits, "CALLS_PER_SERVER", 8)
    monkeypatch.setattr(limits, "STREAMS", 2)
    await stage.serve(a=stage.puppet())
    stage.admit({"one": agent_config("one", ALL)})
    one, again, other = await stage.agent(token="one"), await stage.agent(token="one"), await stage.agent()
    wait, release = stage.latch()
    flood = [asyncio.create_task(each.play(wait)) for each in (one, again) * 5]
    await until(lambda: sum(each.done() for each in flood) == 6)
    assert "pid" in (await other.play())["result"]
    release()
    refused = {reply["error"]["message"] for reply in await asyncio.gather(*flood) if "error" in reply}
    assert refused == {"a is at the limit of 4 open calls for the McpAgent one. Try again when one ends."}
    async with one.listening(), stage.http.get(again.url, headers=again.headers) as second, other.listening():
        assert second.status == 503


async def test_an_agent_that_holds_every_session_loses_one_to_a_newcomer(stage, monkeypatch):
    monkeypatch.setattr(limits, "SESSIONS", 2)
    await stage.serve(a=stage.puppet())
    stage.admit({"one": agent_config("one", ALL), "two": agent_config("two", ALL)})
    first, second = [await stage.agent(token="one") for _ in range(2)]
    async with first.listening() as ended, second.listening() as kept:
        assert await (await stage.agent(token="two")).tools()
        await ended
        assert not kept.done()


async def test_an_agent_that_holds_every_session_with_a_server_loses_one_to_a_newcomer(stage, http_server, monkeypatch):
    monkeypatch.setattr(limits, "UPSTREAM_SESSIONS", 2)
    await stage.serve(a=remote(http_server().url, settings={"sessions": "PerClient"}))
    stage.admit({"one": agent_config("one", ALL), "two": agent_config("two", ALL)})
    for token in ("one", "one", "two"):
        assert await (await stage.agent(token=token)).text("echo", text=token) == token


async def test_a_session_is_its_callers_on_every_replica(stage, replica, audit):
    for each in (stage, replica):
        await each.serve(a=each.puppet())
        each.admit({"one": agent_config("one", ALL), "two": agent_config("two", ALL)})
    agents = {token: await stage.agent(token=token) for token in ("one", "two", TOKEN)}
    for owner, agent in agents.items():
        for token in agents:
            for origin in (stage.origin, replica.origin):
                status = await status_of(agent, url=f"{origin}/servers/a/mcp", Authorization=f"Bearer {token}")
                assert status == (200 if token == owner else 404)
    earlier_release = {"Mcp-Session-Id": f"{'0' * 32}-se"}
    assert [await status_of(agents[token], **earlier_release) for token in (TOKEN, "one")] == [200, 404]
    assert {line["agent"] for line in audit() if line.get("status") == 404} == {"one", "two", None}


@eras
async def test_only_the_caller_that_was_asked_can_answer(stage, replica, era):
    for each in (stage, replica):
        await each.serve(a=each.puppet())
        each.admit({"one": agent_config("one", ALL), "two": agent_config("two", ALL)})
    one, two = await stage.agent(era=era, token="one"), await replica.agent(era=era, token="two")
    frame = one.script({"ask": {"method": "roots/list"}})
    async with one.post(frame) as response:
        frames = frames_of(response)
        asked = await anext(frames)
        if era == LEGACY:
            assert await status_of(two, {"jsonrpc": "2.0", "id": asked["id"], "result": {"from": "two"}}) == 403
            one.answer_url = two.url
            await one.hear(asked)
            reply = await anext(frames)
        else:
            answers = dict.fromkeys(asked["result"]["inputRequests"], one.answer)
            retry = frame["params"] | {"inputResponses": answers, "requestState": asked["result"]["requestState"]}
            assert "error" in await two.request("tools/call", retry)
            reply = await one.exchange(one.frame("tools/call", retry), two.url)
    assert reply["result"]["answers"][0]["result"] == one.answer


@eras
@pytest.mark.parametrize("route", ["a", None])
async def test_a_task_is_its_callers_on_every_replica(stage, replica, era, route):
    agents = {"one": agent_config("one", PLAY), "two": agent_config("two", ALL)}
    for each in (stage, replica):
        await each.serve(a=each.puppet(era), b=each.puppet(era, name="b"))
        each.admit(agents)
    created = {"task": {"taskId": "7"}} if era == LEGACY else {"resultType": "task", "taskId": "7"}
    first = await stage.agent(route, era, token="one")
    result = (await first.play({"result": created}, tool="play" if route else "a__play"))["result"]
    task_id = result.get("task", result)["taskId"]

    async def get(agent, params):
        params = {"taskId": task_id} | params
        return await agent.exchange(agent.frame("tasks/get", params), **{"Mcp-Name": params["taskId"]})

    one, two = [await replica.agent(route, era, token=name) for name in agents]
    assert (await get(one, {}))["result"]["params"]["taskId"] == "7"
    assert "error" in await get(one, {"TaskId": "8"})
    assert "error" in await get(one, {"_meta": {f"{META}related-task": {"taskId": "8"}}})
    assert all(["error" in await get(two, {"taskId": each}) for each in (task_id, "7")])
    replica.admit(agents | {"one": agent_config("one", {"servers": ["a"], "prompts": ["*"]})})
    assert "error" in await get(one, {})
    assert len(replica.journal("tasks/get")) == 1


async def test_the_server_gets_the_arguments_that_were_judged(stage):
    await stage.serve(a=stage.puppet())
    stage.admit({"one": agent_config("one", {"servers": ["a"], "when": 'args["owner"] == "acme"'})})
    one = await stage.agent(token="one")

    async def send(arguments):
        body = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "play", "arguments": {%s}}}'
        headers = one.headers | {"Content-Type": "application/json"}
        async with stage.http.post(one.url, data=body % arguments, headers=headers) as response:
            return await response.json()

    for padding in ("", f'"pad": "{"x" * 200_000}", '):
        reply = await send(f'{padding}"owner": "else", "owner": "acme"')
        assert reply["result"]["request"]["params"]["arguments"]["owner"] == "acme"
        assert 'only when args["owner"] == "acme"' in refusal(await send(f'{padding}"owner": "acme", "owner": "else"'))
        assert "only in case" in (await send(f'{padding}"owner": "acme", "Owner": "else"'))["error"]["message"]
        assert "only when" in refusal(await send(f'{padding}"other": 1'))


async def test_bad_tokens_are_logged_at_a_bounded_rate_and_never_quoted(stage, audit, monkeypatch):
    monkeypatch.setattr(limits, "REJECTIONS_LOGGED_PER_MINUTE", 3)
    await stage.serve(a=stage.puppet())
    stranger = Agent(stage.http, f"{stage.origin}/mcp", "guessed-value")
    assert [await status_of(stranger) for _ in range(10)] == [401] * 10
    assert [(line["profile"], line["status"], line["source"]) for line in audit()] == [
        ("default", 401, "127.0.0.1")
    ] * 3
    assert "guessed-value" not in json.dumps(audit())


@pytest.mark.parametrize("sessions", ["Shared", "PerClient"])
async def test_a_published_servers_task_asks_its_agent_under_the_id_that_the_agent_knows(stage, sessions):
    await stage.serve(a=stdio_upstream(**everything_server(), sessions=sessions))
    stage.admit({"one": agent_config("one", {"servers": ["a"], "tools": ["simulate-*"]})})
    one = await stage.agent(token="one")
    one.answer = {"action": "accept", "content": {"interpretation": "programming"}}
    call = {"name": "simulate-research-query", "arguments": {"topic": "python", "ambiguous": True}, "task": {}}
    async with one.listening():
        task_id = (await one.request("tools/call", call))["result"]["task"]["taskId"]
        result = (await one.request("tasks/result", {"taskId": task_id}))["result"]
    assert "programming" in result["content"][0]["text"]
    assert set(re.findall(r'"taskId": "(.*?)"', json.dumps([one.heard, result]))) == {task_id}
