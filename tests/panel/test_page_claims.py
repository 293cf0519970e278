"""In a real browser: the page claims only what has happened, and a heal applies to what was shown."""

from playwright.sync_api import expect

from mcp_operator.api.profile import McpProfile
from mcp_operator.workloads.workload import Workload
from tests.panel.browsing import finish, press, row, sign_in
from tests.panel.situations import FILE, READER, drift, hand_write
from tests.servers.simple import tool
from tests.support.conditions import wait_for
from tests.support.servers import stdio, write_tools
from tests.support.waiting import eventually

# The least WCAG contrast ratio of a diff's texts, each against all the backgrounds behind it.
CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (colours) => {
    for (const colour of colours) (canvas.fillStyle = colour), canvas.fillRect(0, 0, 1, 1);
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => linear(c / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => (node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : []);
  return Math.min(...[...document.querySelectorAll(".diff span, .diff mark")].map((node) => {
    const pair = [luminance(behind(node)), luminance([getComputedStyle(node).color])];
    return Math.max(...pair) / Math.min(...pair);
  }));
}"""


def edit_file(kube, name, edit):
    text = edit(kube.get("ConfigMap", "default-mcp")["data"][name])
    kube.patch("ConfigMap", "default-mcp", {"data": {name: text}})


def overrides(kube):
    return kube.get("McpProfile", "default")["spec"].get("overrides", [])


def switch(page, name, verb):
    row(page, name).get_by_role("switch", checked=verb == "Disable").click()
    finish(page, verb)


def test_a_heal_applies_to_the_diff_that_was_shown_and_names_its_backup(page, panel, kube, operator):
    dialog = page.get_by_role("dialog")
    kube.profile(formats=["dsh", "claude"])
    kube.server("a", **stdio())
    wait_for(kube, "a")
    added = "# NOTE: ask before overwriting\n- id: mine\n  maxDelayMs: 60000\n  config: {token: hand-secret}\n"
    drift(kube, lambda text: text.replace("streamable-http", "stdio") + added)
    for shown in ("-# NOTE: ask before overwriting", "-- id: mine", "maxDelayMs: 60000"):
        expect(page.locator(".diff")).to_contain_text(shown)
    expect(page.locator(".diff mark").first).to_be_visible()
    for control in (page.get_by_role("button", name="Add server"), page.get_by_role("switch")):
        expect(control).to_be_disabled()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(CONTRAST) >= 4.5

    press(page, "Overwrite the file")
    expect(dialog).to_contain_text("id: mine")
    edit_file(kube, "claude.mcp.json", lambda text: text.replace("{", '{\n"second": true,', 1))
    expect(page.locator("#banners")).to_contain_text("second")
    press(dialog, "Overwrite the file")
    expect(dialog).to_contain_text("have changed since they were shown")
    expect(dialog).to_contain_text("second")
    assert "mine" in kube.rendered()

    press(dialog, "Overwrite the file")
    expect(page.get_by_role("dialog", name="Backups")).to_contain_text("default-mcp-backup-")
    press(page, "View")
    expect(dialog).to_contain_text("id: mine")
    assert ("hand-secret" in page.content(), "mine" in kube.rendered()) == (False, False)
    finish(page, "Close")

    drift(kube)
    press(page, "Keep the file")
    expect(dialog).to_contain_text("a note")
    panel.call("heal", mode="overwrite")
    press(dialog, "Keep the file")
    expect(dialog).to_contain_text("have changed since they were shown")
    press(dialog, "Keep the file")
    expect(dialog).to_contain_text("no longer drifted")
    assert "mcp-operator.dev/forgotten" not in kube.get("ConfigMap", "default-mcp")["metadata"]["annotations"]


def test_overrides_show_and_a_kept_file_is_not_passed_off_as_written(page, kube, operator):
    hand_write(kube)
    kube.server("early", **stdio())
    expect(page.locator("#summary")).to_contain_text("3 servers with an unknown number of tools")
    switch(page, "files", "Disable")
    expect(row(page, "files")).to_contain_text("Overridden")
    switch(page, "files", "Enable")
    assert overrides(kube) == []

    press(row(page, "files"), "Override")
    page.get_by_label("Arguments").fill("")
    finish(page, "Save")
    switch(page, "files", "Disable")
    assert overrides(kube) == [{"id": "mcp-files", "enabled": False, "config": {"args": []}}]
    press(row(page, "files"), "files")
    press(row(page, "files"), "Revert")
    finish(page, "Revert")
    assert overrides(kube) == []

    drift(kube)
    press(page, "Keep the file")
    finish(page, "Keep the file")
    switch(page, "files", "Disable")
    expect(page.locator("#toast")).to_contain_text("not in effect")
    expect(row(page, "files").locator(".state")).to_have_text("Not applied")
    kube.server("late", **stdio())
    expect(row(page, "late")).to_contain_text("Not in the file")
    expect(row(page, "early")).not_to_contain_text("Not in the file")

    press(page, "Overwrite the file")
    expect(page.get_by_role("dialog").locator(".diff")).to_contain_text("mcpx-late")
    press(page.get_by_role("dialog"), "Overwrite the file")
    expect(row(page, "files").locator(".state")).to_have_text("Disabled")
    expect(row(page, "late")).not_to_contain_text("Not in the file")


def test_without_an_operator_states_are_past_and_a_heal_is_queued(page, other_panel, account, kube, start_operator):
    operator = start_operator()
    kube.server("a", **stdio())
    expect(row(page, "a").locator(".state")).to_have_text("Connected")
    drift(kube)
    operator.stop()
    held = []
    page.route("**/overview?*after=", lambda route: held.append(route), times=1)
    with page.expect_request("**/overview?*after="):
        page.reload()
    expect(page.get_by_text("Loading…", exact=True)).to_be_visible()
    held[0].continue_()
    expect(page.get_by_text("The operator isn't running")).to_be_visible()
    expect(row(page, "a").locator(".state")).to_have_text("Was connected")

    press(page, "Overwrite the file")
    finish(page, "Overwrite the file")
    expect(page.get_by_text("The heal overwrite is queued")).to_be_visible()
    edit_file(kube, FILE, lambda text: text + "# unseen\n")
    operator = start_operator()
    expect(page.get_by_text("The heal overwrite is queued")).to_be_hidden()
    assert "# unseen" in kube.rendered()
    operator.stop()

    gateway = {"url": Workload.of_gateway(McpProfile.model_validate(kube.get("McpProfile", "default"))).origin}
    kube.patch("McpProfile", "default", {"status": {"gateway": gateway}}, "status")
    sign_in(page, other_panel, account("reader", READER).token)
    expect(page.get_by_text("you may not read its Lease")).to_be_visible()
    expect(row(page, "a").locator(".state")).to_have_text("Was connected")


def test_search_finds_every_known_tool(page, kube, operator, tmp_path):
    write_tools(tools := tmp_path / "tools.json", *(tool(f"t{number:03}") for number in range(250)))
    kube.profile("other")
    kube.server("big", **stdio(f"--tools={tools}"))
    kube.server("off", **stdio())
    kube.server("apart", **stdio(f"--tools={tools}"), profiles=["other"])
    for name in ("big", "off", "apart"):
        wait_for(kube, name)
    kube.patch("McpServer", "off", {"spec": {"enabled": False}})
    eventually(lambda: kube.get("McpServer", "off")["status"]["state"] == "disabled")
    expect(row(page, "off")).to_contain_text("Disabled")

    for query, found in [("t249", "big"), ("mcp__off__pid", "off"), ("mcp__big__t249", "big")]:
        page.get_by_role("searchbox").fill(query)
        expect(page.locator(".server .name")).to_have_text([found])
    page.get_by_role("searchbox").fill("apart__t249")
    press(page, "apart in other")
    expect(row(page, "apart").locator(".found")).to_have_text("t249")
