"""The views of agents and calls, and the form that tries a tool, in a real browser."""

import httpx2
from playwright.sync_api import expect

from tests.panel.browsing import as_agent, finish, press, row, sign_in
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.servers import stdio

MARKUP = "<img src=x onerror=alert(1)>"


def set_up(kube):
    kube.server("a", **stdio())
    rules = [
        {"servers": ["a"], "tools": ["echo"], "when": f'args.text != "{MARKUP}"'},
        {"servers": ["b*"], "readOnly": True},
    ]
    kube.agent("triage", access=rules, limits={"callsPerMinute": 120})
    wait_for(kube, "a")
    wait_for(kube, "triage", kind="McpAgent")


def try_tool(page, name):
    tool = page.locator("details.tool").filter(has=page.get_by_text(name, exact=True))
    tool.locator("summary").click()
    press(tool, "Try it")
    return page.get_by_role("dialog")


def test_a_tool_is_tried_its_calls_are_shown_and_the_agent_is_cut_off(page, kube, operator):
    set_up(kube)
    press(row(page, "a"), "a")
    dialog = try_tool(page, "echo")
    dialog.get_by_label("text").fill(MARKUP)
    press(dialog, "Call")
    expect(dialog.get_by_role("status").locator("pre")).to_have_text(MARKUP)
    dialog.get_by_label("Call as").select_option("triage")
    press(dialog, "Call")
    expect(dialog.get_by_role("status")).to_contain_text("Access is denied to the McpAgent triage")
    press(dialog, "Cancel")
    dialog = try_tool(page, "sleep")
    dialog.get_by_label("seconds").fill("soon")
    press(dialog, "Call")
    expect(dialog).to_contain_text("The value of seconds isn't JSON")
    dialog.get_by_label("seconds").fill("0.01")
    press(dialog, "Call")
    expect(dialog.get_by_role("status")).to_contain_text("awake")
    press(dialog, "Cancel")

    press(page, "Calls")
    calls = page.locator("table.calls tbody tr")
    expect(calls).to_contain_text(["shared tokenasleepOK", "triageaechoRefused", "shared tokenaechoOK"])
    expect(row(page, "a")).to_contain_text("3 calls1 refused")
    expect(page.get_by_role("img", name="Calls in each minute").locator("g").first).to_be_visible()
    as_agent(kube, lambda gateway: gateway.text("a", "pid"))
    expect(calls.first).to_contain_text("pid")
    press(page, "Failed or refused")
    expect(calls).to_have_count(1)

    press(page, "Agents")
    triage, gateway = row(page, "triage"), Gateway.of_agent(kube, "triage")
    expect(triage.locator("dd")).to_have_text([f'the tools echo when args.text != "{MARKUP}"', "all read-only tools"])
    expect(triage).to_contain_text("120 calls a minute")
    triage.get_by_role("switch").click()
    finish(page, "Disable")
    expect(page.locator("#toast")).to_have_text("Disabled triage.")
    refusal = httpx2.post(gateway.route("a"), headers={"Authorization": f"Bearer {gateway.token}"}, trust_env=False)
    assert "triage is disabled" in refusal.text
    expect(triage.get_by_role("switch")).not_to_be_checked()


def test_trying_a_renamed_tool_calls_that_tool(page, kube, operator):
    kube.server("a", **stdio(), tools={"overrides": {"echo": {"name": "pid"}, "pid": {"name": "echo"}}})
    wait_for(kube, "a")
    press(row(page, "a"), "a")
    dialog = try_tool(page, "echo")
    dialog.get_by_label("text").fill("mine")
    press(dialog, "Call")
    expect(dialog.get_by_role("status").locator("pre")).to_have_text("mine")


def test_someone_with_no_rights_in_the_namespace_is_told_to_enter_another(page, other_panel, account):
    sign_in(page, other_panel, account("stranger", []).token)
    expect(page.get_by_text("Enter a namespace in which you have rights.")).to_be_visible()


def test_a_viewer_sees_the_agents_but_no_calls_and_can_change_nothing(page, other_panel, account, kube, operator):
    set_up(kube)
    reading = {"verbs": ["get", "list", "watch"]}
    rights = [reading | {"apiGroups": ["mcp-operator.dev"], "resources": ["*"]}]
    viewer = account("viewer", [*rights, reading | {"apiGroups": [""], "resources": ["configmaps"]}])
    sign_in(page, other_panel, viewer.token)
    press(row(page, "a"), "a")
    dialog = try_tool(page, "pid")
    press(dialog, "Call")
    expect(dialog).to_contain_text('"default-mcp-env" is forbidden')
    press(dialog, "Cancel")
    press(page, "Calls")
    expect(page.get_by_text('"default-mcp-usage" is forbidden')).to_be_visible()
    press(page, "Agents")
    expect(row(page, "triage").get_by_role("switch")).to_be_disabled()

    body = {"name": "triage", "id": kube.get("McpAgent", "triage")["metadata"]["uid"], "enabled": False}
    assert other_panel.using(viewer.token).request("POST", "/api/panel/set-agent-enabled", json=body).status_code == 403
    assert other_panel.request("POST", "/api/panel/set-agent-enabled", json=body | {"id": "x"}).status_code == 400
    assert kube.get("McpAgent", "triage")["spec"].get("enabled", True)
