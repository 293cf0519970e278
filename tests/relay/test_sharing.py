"""Many agents on one process, or on a process each: nothing ever reaches the wrong one."""

import asyncio

import pytest

from mcp_operator.relay import limits
from tests.relay.agents import frames_of, until
from tests.relay.puppet import LEGACY, META, MODERN
from tests.relay.stage import alive

SAMPLE = {"ask": {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}}}
pairings = pytest.mark.parametrize(("ours", "theirs"), [(a, s) for a in (LEGACY, MODERN) for s in (LEGACY, MODERN)])


def log(level, text):
    return {"notify": {"method": "notifications/message", "params": {"level": level, "data": text}}}


async def leave_while_waiting(stage, upstream, method, params):
    """An agent ends its session while its request waits for the server, which starts only then."""
    stage.configure(a=upstream)
    agent = await stage.agent()
    request = asyncio.create_task(agent.request(method, params))
    await until(lambda: stage.gateway._servers[""]["a"].waiting)
    await agent.end()
    stage.latch()[1]()
    assert await request is None


def answers(stage):
    return [frame for frame in stage.journal() if "method" not in frame]


async def test_ten_agents_at_once_share_one_process_and_one_handshake(stage):
    stage.configure(a=stage.puppet())
    agents = await asyncio.gather(*(stage.agent() for _ in range(10)))
    replies = await asyncio.gather(*(agent.play() for agent in agents))
    assert len({reply["result"]["pid"] for reply in replies}) == 1
    assert len(stage.journal("initialize")) == len(stage.journal("notifications/initialized")) == 1


@pairings
async def test_agents_with_the_same_ids_and_tokens_each_get_their_own_reply_and_progress(stage, ours, theirs):
    await stage.serve(a=stage.puppet(theirs))
    agents = [await stage.agent(era=ours) for _ in range(8)]
    wait, release = stage.latch()
    calls = asyncio.gather(*(agent.play(wait, {"progress": str(n)}) for n, agent in enumerate(agents)))
    await until(lambda: len(stage.journal("tools/call")) == 8)
    release()
    for n, (agent, reply) in enumerate(zip(agents, await calls, strict=True)):
        assert reply["id"] == 2
        assert reply["result"]["request"]["params"]["arguments"]["steps"][1] == {"progress": str(n)}
        assert agent.told("notifications/progress") == [{"progressToken": "p", "progress": 1, "message": str(n)}]


@pairings
async def test_a_server_asks_the_agent_that_called_it_twice_over(stage, ours, theirs):
    await stage.serve(a=stage.puppet(theirs))
    agent, bystander = await stage.agent(era=ours), await stage.agent()
    async with bystander.listening():
        reply = await agent.play(SAMPLE, SAMPLE)
    assert [answer["result"] for answer in reply["result"]["answers"]] == [agent.answer] * 2
    assert agent.told("sampling/createMessage")[0] == SAMPLE["ask"]["params"]
    assert bystander.heard == []


async def test_a_question_is_refused_when_two_agents_have_a_call_open(stage):
    await stage.serve(a=stage.puppet())
    first, second = await stage.agent(), await stage.agent()
    wait, release = stage.latch()
    waiting = asyncio.create_task(first.play(wait))
    await until(lambda: stage.journal("tools/call"))
    [answer] = (await second.play(log("error", "whose?"), SAMPLE))["result"]["answers"]
    release()
    await waiting
    assert "spec.sessions" in answer["error"]["message"]
    assert first.heard == second.heard == []


async def test_a_cancelled_calls_question_does_not_go_to_the_next_agent(stage):
    await stage.serve(a=stage.puppet())
    first, second = await stage.agent(), await stage.agent()
    wait, _release = stage.latch()
    wait_for_answer, _ = stage.latch("answered")
    cancelled = asyncio.create_task(first.play(wait, SAMPLE, {"touch": wait_for_answer["wait"]}))
    await until(lambda: stage.journal("tools/call"))
    await first.notify("notifications/cancelled", {"requestId": 2})
    assert await cancelled is None
    await second.play({"touch": wait["wait"]}, wait_for_answer)
    assert second.heard == []


async def test_a_question_that_outlasts_its_call_is_still_answered(stage):
    await stage.serve(a=stage.puppet())
    agent = await stage.agent()
    async with agent.post(agent.script({"ask_in_passing": {"method": "roots/list"}})) as response:
        question, _result = [frame async for frame in frames_of(response)]
    await agent.hear(question)
    await agent.play()
    assert [answer["result"] for answer in answers(stage)] == [agent.answer]


async def test_a_server_is_not_left_waiting_for_the_answer_of_a_cancelled_call(stage):
    await stage.serve(a=stage.puppet())
    agent = await stage.agent()
    async with agent.post(agent.script(SAMPLE)):
        await agent.notify("notifications/cancelled", {"requestId": 2})
    await agent.play()
    assert ["cancelled" in answer["error"]["message"] for answer in answers(stage)] == [True]


async def test_a_server_is_not_left_waiting_for_a_modern_agent_that_never_comes_back(stage, monkeypatch):
    monkeypatch.setattr(limits, "ANSWER_SECONDS", 0.05)
    await stage.serve(a=stage.puppet())
    agent = await stage.agent(era=MODERN)
    async with agent.post(agent.script(SAMPLE)):
        await until(lambda: stage.journal("notifications/cancelled"))
    await agent.play()
    assert ["error" in answer for answer in answers(stage)] == [True]


@pytest.mark.parametrize(("sessions", "told"), [("Shared", 0), ("PerClient", 1)])
async def test_the_status_of_a_task_is_not_told_to_an_agent_that_may_not_own_it(stage, sessions, told):
    """With the task's id, a stranger could fetch its result."""
    await stage.serve(a=stage.puppet(sessions=sessions))
    agent, status = await stage.agent(), "notifications/tasks/status"
    await agent.play({"notify": {"method": status, "params": {"taskId": "of-an-earlier-call", "status": "completed"}}})
    assert len(agent.told(status)) == told


async def test_a_tasks_question_goes_to_the_agent_that_waits_for_its_result_and_to_no_other(stage):
    await stage.serve(a=stage.puppet())
    owner, stranger = await stage.agent(), await stage.agent()
    ask = {"ask": {"method": "elicitation/create", "params": {"_meta": {f"{META}related-task": {"taskId": "t"}}}}}
    assert "error" in (await stranger.play(ask))["result"]["answers"][0]

    wait, release = stage.latch()
    waiting = asyncio.create_task(stranger.play(wait))
    await until(lambda: len(stage.journal("tools/call")) == 2)
    reply = await owner.request("tasks/result", {"taskId": "t", "arguments": {"steps": [ask]}})
    release()
    await waiting
    assert (reply["result"]["answers"][0]["result"], stranger.heard) == (owner.answer, [])


@pytest.mark.parametrize("ours", [LEGACY, MODERN])
async def test_an_agent_is_not_asked_what_it_cannot_answer(stage, ours):
    await stage.serve(a=stage.puppet())
    agent = await stage.agent(era=ours, capabilities={})
    [answer] = (await agent.play(SAMPLE))["result"]["answers"]
    assert "does not support sampling" in answer["error"]["message"]
    assert agent.heard == []


@pairings
async def test_a_cancellation_reaches_the_server_under_the_id_that_it_knows(stage, ours, theirs):
    await stage.serve(a=stage.puppet(theirs))
    agent, other = await stage.agent(era=ours), await stage.agent()
    call = asyncio.create_task(agent.play(stage.latch()[0]))
    [request] = await until(lambda: stage.journal("tools/call"))
    await other.notify("notifications/cancelled", {"requestId": 2})
    await other.play()
    assert stage.journal("notifications/cancelled") == []
    if ours == LEGACY:
        await agent.notify("notifications/cancelled", {"requestId": 2})
    call.cancel()
    [cancellation] = await until(lambda: stage.journal("notifications/cancelled"))
    assert cancellation["params"]["requestId"] == request["id"]


@pairings
async def test_resource_updates_go_to_subscribers_only(stage, ours, theirs):
    await stage.serve(a=stage.puppet(theirs))
    one, two = await stage.agent(era=ours), await stage.agent(era=ours)
    updated = "notifications/resources/updated"
    async with one.listening("note://1", "note://end"), two.listening("note://2", "note://end"):
        await one.play(*({"notify": {"method": updated, "params": {"uri": f"note://{n}"}}} for n in (1, 2, "end")))
        await until(lambda: len(one.told(updated)) == len(two.told(updated)) == 2)
    assert [each["uri"] for each in one.told(updated)] == ["note://1", "note://end"]
    assert [each["uri"] for each in two.told(updated)] == ["note://2", "note://end"]


async def test_a_subscription_lasts_until_its_last_agent_leaves_and_survives_a_crash(stage):
    await stage.serve(a=stage.puppet())
    one, two = await stage.agent(), await stage.agent()
    for agent in (one, two):
        await agent.request("resources/subscribe", {"uri": "note://1"})
    await one.request("resources/unsubscribe", {"uri": "note://1"})
    await one.play({"exit": 1})
    await one.play()
    assert len({frame["pid"] for frame in stage.journal("resources/subscribe")}) == 2
    assert stage.journal("resources/unsubscribe") == []
    await two.end()
    await until(lambda: stage.journal("resources/unsubscribe"))


async def test_a_session_that_ends_while_it_subscribes_leaves_no_subscription(stage):
    upstream = stage.puppet(LEGACY, "starts-at-the-latch")
    await leave_while_waiting(stage, upstream, "resources/subscribe", {"uri": "note://1"})
    await until(lambda: stage.journal("resources/unsubscribe"))


async def test_a_subscription_that_a_modern_server_ends_is_made_again(stage):
    await stage.serve(a=stage.puppet(MODERN))
    [listen] = stage.journal("subscriptions/listen")
    ending = {"method": "notifications/cancelled", "params": {"requestId": listen["id"]}}
    await (await stage.agent()).play({"notify": ending})
    await until(lambda: len(stage.journal("subscriptions/listen")) == 2, timeout=10)


async def test_each_agent_has_its_own_log_level(stage):
    await stage.serve(a=stage.puppet())
    terse, verbose, silent = await stage.agent(), await stage.agent(), await stage.agent(era=MODERN)
    await terse.request("logging/setLevel", {"level": "error"})
    await verbose.request("logging/setLevel", {"level": "debug"})
    for agent in (verbose, terse, silent):
        await agent.play(log("debug", "small"), log("error", "big"))
    heard = [[each["data"] for each in agent.told("notifications/message")] for agent in (terse, verbose, silent)]
    assert heard == [["big"], ["small", "big"], []]
    assert [frame["params"]["level"] for frame in stage.journal("logging/setLevel")] == ["debug"]


@pairings
async def test_unknown_methods_and_fields_pass_untouched(stage, ours, theirs):
    await stage.serve(a=stage.puppet(theirs))
    agent = await stage.agent(era=ours)
    odd = {"huge": 2**70 + 1, "half an emoji": "\ud83d", "nested": [{"x": None}], "_meta": {"vendor/x": 1}}
    result = (await agent.request("vendor/method", odd))["result"]
    envelope = {key for key in result["params"]["_meta"] if key.startswith(META)}
    assert bool(envelope) == (theirs == MODERN)
    assert ("resultType" in result) == (ours == MODERN)
    for key in envelope:
        del result["params"]["_meta"][key]
    assert (result["method"], result["params"]) == ("vendor/method", odd)
    assert (await agent.exchange(agent.script() | {"vendor": 1}))["result"]["request"]["vendor"] == 1


async def test_per_client_gives_each_session_a_process_up_to_the_cap(stage):
    await stage.serve(a=stage.puppet(sessions="PerClient", max_sessions=2))
    one, two, three = [await stage.agent() for _ in range(3)]
    first, again, second = [(await agent.play())["result"]["pid"] for agent in (one, one, two)]
    assert first == again != second
    assert await three.tools() == ["play", "other"]
    assert "spec.maxSessions" in (await three.play())["error"]["message"]
    await one.end()
    await until(lambda: not alive(first))

    async def admitted():
        return "result" in await three.play()

    await until(admitted)


async def test_a_session_that_ends_while_its_first_call_waits_holds_no_process(stage):
    upstream = stage.puppet(LEGACY, "starts-at-the-latch", sessions="PerClient", max_sessions=1)
    await leave_while_waiting(stage, upstream, "tools/call", {"name": "play"})
    assert "result" in await (await stage.agent()).play()


async def test_per_client_processes_can_ask_at_the_same_time(stage):
    await stage.serve(a=stage.puppet(sessions="PerClient"))
    agents = [await stage.agent() for _ in range(2)]
    agents[1].answer = {"from": "the other"}
    wait, release = stage.latch()
    calls = asyncio.gather(*(agent.play(wait, SAMPLE) for agent in agents))
    await until(lambda: len(stage.journal("tools/call")) == 2)
    release()
    assert [reply["result"]["answers"][0]["result"] for reply in await calls] == [agent.answer for agent in agents]


async def test_an_idle_per_client_process_is_ended_and_the_next_call_starts_another(stage, monkeypatch):
    await stage.serve(a=(upstream := stage.puppet(sessions="PerClient")))
    agent = await stage.agent()
    pid = (await agent.play())["result"]["pid"]
    with monkeypatch.context() as patch:
        patch.setattr(limits, "IDLE_SESSION_SECONDS", 0)
        stage.configure(a=upstream)
        await until(lambda: not alive(pid))
    assert (await agent.play())["result"]["pid"] != pid


async def test_per_client_steers_modern_agents_to_a_session(stage):
    await stage.serve(a=stage.puppet(MODERN, sessions="PerClient"))
    agent = await stage.agent(era=MODERN)
    assert MODERN not in agent.greeting["supportedVersions"]
    assert "needs a session" in (await agent.play())["error"]["message"]


@pytest.mark.parametrize(("sessions", "passed"), [("Shared", 0), ("PerClient", 1)])
async def test_a_change_of_roots_is_told_only_to_the_agents_own_process(stage, sessions, passed):
    await stage.serve(a=stage.puppet(sessions=sessions))
    agent, changed = await stage.agent(), "notifications/roots/list_changed"
    await agent.play()
    await agent.notify(changed)
    reply = await agent.play({"ask": {"method": "roots/list"}})
    assert reply["result"]["answers"][0]["result"] == agent.answer
    assert len(stage.journal(changed)) == passed
