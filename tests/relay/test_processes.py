"""Starting, diagnosing, restarting and ending stdio servers."""

import asyncio
import logging
import os
import shlex
import signal
import sys
from contextlib import ExitStack

import pytest

from mcp_operator.contract.config import StdioTarget, Upstream
from mcp_operator.relay import limits
from mcp_operator.relay.upstream import session, supervisor
from tests.relay.agents import until
from tests.relay.puppet import LEGACY, MODERN
from tests.relay.stage import alive, simple
from tests.support.relays import stdio_upstream
from tests.support.servers import SIMPLE, TOOL_NAMES

CHANGED = "notifications/tools/list_changed"


def command(command, *args, settings=None, **target):
    return Upstream(target=StdioTarget(kind="stdio", command=command, args=args, **target), **settings or {})


@pytest.mark.parametrize("era", [LEGACY, MODERN])
async def test_a_server_of_either_era_is_reported_with_all_pages_of_its_tools(stage, era):
    stage.configure(a=simple("--era", era, "--tool-count", 25, "--page-size", 10))
    report = await stage.report()
    assert (report.protocol_version, report.server_name, report.server_version) == (era, "simple", "1.0.0")
    assert [tool.name for tool in report.tools] == await (await stage.agent()).tools()
    assert len(report.tools) == 25


@pytest.mark.parametrize("quirk", ["dies-on-discover", "ignores-server/discover"])
async def test_a_legacy_server_that_chokes_on_the_modern_probe_still_connects(stage, quirk):
    await stage.serve(a=stage.puppet(LEGACY, quirk, fail_on_startup_error=True))
    assert [report.reason for report in stage.reports["a"]] == ["Connecting", "Connected"]


async def test_a_list_that_never_ends_is_an_error_and_not_a_partial_list(stage):
    stage.configure(a=stage.puppet(LEGACY, "endless-list"))
    report = await stage.report(reason="ProtocolError")
    assert "repeats a cursor" in report.message
    assert report.tools is None


async def test_a_list_of_too_many_pages_is_an_error(stage, monkeypatch):
    monkeypatch.setattr(limits, "LIST_PAGES", 2)
    stage.configure(
        **{name: simple("--tool-count", count, "--page-size", 10) for name, count in {"a": 20, "b": 21}.items()}
    )
    assert len((await stage.report("a")).tools) == 20
    assert "past 2 pages" in (await stage.report("b", "ProtocolError")).message


@pytest.mark.parametrize(
    ("upstream", "advice"),
    [
        (command("no-such-program"), "no executable 'no-such-program'"),
        (command("no-such-program --flag"), "whole command line"),
        (command(sys.executable, "missing.py"), "script 'missing.py' does not exist"),
        (command(sys.executable, cwd="/no/such/folder"), "spec.cwd"),
        (command(__file__), "is not executable"),
    ],
)
async def test_preflight_names_the_mistake_and_the_attempt_is_still_made(stage, upstream, advice):
    stage.configure(a=upstream)
    report = await stage.report(reason="PreflightFailed")
    assert advice in report.message
    assert report.preflight == report.message
    assert report.failure not in ("", report.message)


async def test_a_script_that_appears_later_clears_the_preflight(stage, hurried):
    stage.configure(
        a=command(sys.executable, "late.py", cwd=str(stage.folder), settings={"reconnect_max_attempts": 999})
    )
    await stage.report(reason="PreflightFailed")
    (stage.folder / "late.py").symlink_to(SIMPLE[-1])
    report = await stage.report()
    assert (report.preflight, report.failure, report.message) == ("", "", "")


async def test_a_command_line_is_split_but_arguments_never_are(stage):
    stage.configure(a=command(shlex.join(SIMPLE), "--stderr", "two words", "--exit", "3"))
    report = await stage.report(reason="ProcessExited")
    assert report.command_split
    assert report.failure == "exited with code 3\ntwo words"


async def test_a_nul_byte_in_a_variable_is_named(stage):
    stage.configure(a=command(*SIMPLE, env={"KEY": "a\0b"}))
    assert "NUL" in (await stage.report(reason="ProcessExited")).message


async def test_a_secret_that_the_server_prints_reaches_no_report_or_log(stage, caplog):
    caplog.set_level(logging.INFO, "mcp_operator")
    secret = "first-line-of-it\nsecond-line-of-it"
    settings = {"secrets": [secret]}
    stage.configure(a=command(*SIMPLE, "--print-env", "--exit", "1", env={"KEY": secret}, settings=settings))
    report = await stage.report(reason="ProcessExited")
    assert "KEY=[redacted]" in report.failure
    assert "KEY=[redacted]" in caplog.text
    assert "line-of-it" not in report.model_dump_json() + caplog.text


async def test_a_child_gets_only_the_given_environment(stage, monkeypatch):
    monkeypatch.setenv("OF_THE_OPERATOR", "private")
    await stage.serve(a=command(*SIMPLE, env={"GIVEN": "é"}))
    agent = await stage.agent()
    assert [await agent.text("env", name=name) for name in ("GIVEN", "OF_THE_OPERATOR")] == ["é", ""]


async def test_silence_is_a_timeout_and_agents_are_greeted_meanwhile(stage):
    stage.configure(a=simple("--silent").but(startup_timeout_ms=300), b=simple())
    assert "spec.startupTimeoutMs" in (await stage.report(reason="Timeout")).message
    agent = await stage.agent()
    assert await agent.tools() == []
    assert (await agent.request("prompts/list"))["result"] == {"prompts": []}
    assert "spec.startupTimeoutMs" in (await agent.call("echo"))["error"]["message"]
    assert await (await stage.agent("b")).text("echo", text="fine") == "fine"


@pytest.mark.parametrize("era", [LEGACY, MODERN])
async def test_an_agent_hears_when_a_stopped_servers_tools_arrive_and_go(stage, era):
    stage.configure(stopped={"a": "It is disabled."})
    agent = await stage.agent(era=era)
    async with agent.listening():
        assert "It is disabled." in (await agent.call("echo"))["error"]["message"]
        await stage.serve(a=simple())
        await until(lambda: agent.told(CHANGED))
        assert sorted(await agent.tools()) == TOOL_NAMES
        pid = int(await agent.text("pid"))
        agent.heard.clear()
        stage.configure(stopped={"a": "It is disabled."})
        await until(lambda: agent.told(CHANGED) and not alive(pid))
        assert await agent.tools() == []


async def test_a_crash_fails_open_calls_at_once_and_the_next_call_gets_a_new_process(stage):
    await stage.serve(a=stage.puppet(tool_call_timeout_ms=600_000))
    agent = await stage.agent()
    waiting = asyncio.create_task(agent.play(stage.latch()[0]))
    [first] = await until(lambda: stage.journal("tools/call"))
    await agent.play({"exit": 7})
    assert "exited with code 7" in (await waiting)["error"]["message"]
    assert await agent.tools() == ["play", "other"]
    assert (await agent.play())["result"]["pid"] != first["pid"]
    assert len(stage.journal("initialize")) == 2


async def test_a_killed_server_is_advised_on_memory_in_words_that_hold_outside_a_pod_too(stage):
    await stage.serve(a=stage.puppet(reconnect_enabled=False))
    os.kill((await (await stage.agent()).play())["result"]["pid"], signal.SIGKILL)
    message = (await stage.report(reason="ProcessExited")).message
    assert ("signal 9" in message, "memory" in message, "podTemplate" in message) == (True, True, False)


async def test_a_server_that_is_killed_under_a_shell_is_advised_on_memory_too(stage):
    stage.configure(a=stdio_upstream("sh", ["-c", "sh -c 'kill -KILL $$'; exit $?"], reconnect_enabled=False))
    message = (await stage.report(reason="ProcessExited")).message
    assert "code 137" in message and "memory" in message


async def test_an_unforeseen_error_is_reported_and_does_not_end_the_retries(stage, hurried, monkeypatch, caplog):
    """A relative command can't be looked up once the relay's own working directory is deleted."""
    (gone := stage.folder / "gone").mkdir()
    (stage.folder / "server").write_text(f"#!/bin/sh\nexec {shlex.join(SIMPLE)}\n")
    (stage.folder / "server").chmod(0o755)
    monkeypatch.chdir(gone)
    gone.rmdir()
    stage.configure(a=command("./server", settings={"reconnect_max_attempts": 999}))
    await until(lambda: any("FileNotFoundError" in report.failure for report in stage.reports["a"]), timeout=10)
    monkeypatch.chdir(stage.folder)
    await stage.report()
    assert "Traceback" in caplog.text


async def test_a_spent_budget_withdraws_the_tools_until_a_reconnect_is_asked_for(stage, hurried):
    await stage.serve(a=(upstream := stage.puppet(reconnect_max_attempts=2)))
    agent = await stage.agent()
    for _ in range(3):
        await agent.play({"exit": 1})
    assert "exited with code 1" in (await stage.report(reason="GaveUp")).message
    assert await agent.tools() == []
    await stage.serve(a=upstream.but(restart="again"))
    assert await agent.tools() == ["play", "other"]


async def test_uptime_refills_the_budget(stage, hurried, monkeypatch):
    monkeypatch.setattr(supervisor, "REFILL_UPTIME", 0)
    await stage.serve(a=stage.puppet(reconnect_max_attempts=1))
    agent = await stage.agent()
    for _ in range(3):
        await agent.play({"exit": 1})
    assert "result" in await agent.play()


async def test_a_server_that_was_given_up_is_still_tried_now_and_then(stage, hurried, monkeypatch):
    monkeypatch.setattr(supervisor, "GAVE_UP_DELAY", 0.1)
    stage.configure(a=command(sys.executable, "late.py", cwd=str(stage.folder), settings={"reconnect_max_attempts": 1}))
    await stage.report(reason="GaveUp")
    (stage.folder / "late.py").symlink_to(SIMPLE[-1])
    await stage.report()


@pytest.mark.parametrize("setting", [{"fail_on_startup_error": True}, {"reconnect_enabled": False}])
async def test_a_server_can_be_told_not_to_retry(stage, setting):
    stage.configure(a=simple("--exit", 1, **setting))
    assert (await stage.report(reason="ProcessExited")).stalled


async def test_retries_of_one_fault_make_one_report_though_stderr_differs(stage, hurried):
    script = "import os, sys; sys.exit(f'broken {os.getpid()}')"
    stage.configure(a=command(sys.executable, "-S", "-c", script, settings={"reconnect_max_attempts": 3}))
    await stage.report(reason="GaveUp")
    assert [report.reason for report in stage.reports["a"]] == ["Connecting", "ProcessExited", "GaveUp"]


async def test_a_hung_process_is_replaced(stage, hurried, monkeypatch):
    await stage.serve(a=simple())
    agent = await stage.agent()
    pid = int(await agent.text("pid"))
    monkeypatch.setattr(session, "PROBE_TIMEOUT", 1)
    os.kill(pid, signal.SIGSTOP)
    await until(lambda: any(report.reason == "Timeout" for report in stage.reports["a"]))
    assert not alive(pid)
    assert int(await agent.text("pid")) != pid


async def test_a_silent_process_is_left_alone_while_a_call_may_be_the_cause(stage, hurried, monkeypatch):
    await stage.serve(a=stage.puppet(tool_call_timeout_ms=600_000))
    agent = await stage.agent()
    wait, release = stage.latch()
    call = asyncio.create_task(agent.play(wait))
    [request] = await until(lambda: stage.journal("tools/call"))
    with monkeypatch.context() as patch:
        patch.setattr(session, "PROBE_TIMEOUT", 0)
        await until(lambda: len(stage.journal("notifications/cancelled")) >= 3)
    release()
    assert (await call)["result"]["pid"] == request["pid"]


async def test_a_change_restarts_only_its_own_server_and_never_overlaps_two_processes(stage):
    await stage.serve(a=(a := stage.puppet()), b=(b := stage.puppet(name="b")))
    wait, release = stage.latch()
    running = asyncio.create_task((await stage.agent("b")).play(wait))
    await until(lambda: stage.journal("tools/call", "b"))
    old = (await (await stage.agent()).play())["result"]["pid"]
    for restart in "xyz":
        stage.configure(a=a.but(restart=restart), b=b.but(tool_call_timeout_ms=99_000))
    await until(lambda: len(stage.journal("server/discover")) == 2)
    assert not alive(old)
    release()
    assert "result" in await running
    await stage.report("b")
    assert len(stage.journal("initialize", "b")) == 1


@pytest.mark.parametrize("ending", ["exit", "removal", "close"])
async def test_no_grandchild_outlives_its_server_even_outside_its_process_group(stage, ending):
    await stage.serve(a=stage.puppet())
    agent = await stage.agent()
    result = (await agent.play({"spawn": False}, {"spawn": True}))["result"]
    family = [result["pid"], *result["spawned"]]
    assert all(map(alive, family))
    if ending == "exit":
        await agent.play({"exit": 0})
    elif ending == "removal":
        stage.configure()
    else:
        await stage.gateway.close()
    await until(lambda: not any(map(alive, family)), timeout=0 if ending == "close" else 60)


async def test_a_relay_with_over_a_thousand_open_files_can_start_a_server(stage):
    with ExitStack() as files:
        for _ in range(1024):
            files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        stage.configure(a=stage.puppet(reconnect_enabled=False))
        await until(lambda: len(stage.reports["a"]) > 1)
        assert stage.reports["a"][-1].reason == "Connected"
        assert "result" in await (await stage.agent()).play()


async def test_stray_lines_on_stdout_are_logged_and_a_flood_on_stderr_is_drained(stage, caplog):
    caplog.set_level(logging.INFO, "mcp_operator")
    await stage.serve(a=stage.puppet())
    stray = ["Server started", '{"level": "info", "method": "GET", "id": 1}', "[1]", "", "42"]
    assert "result" in await (await stage.agent()).play(*({"print": line} for line in stray), {"stderr": 50_000})
    assert {line for line in stray if line} <= set(caplog.messages)
    assert len(caplog.messages) < 25_000
