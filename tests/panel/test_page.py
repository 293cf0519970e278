"""The page, in a real browser."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from playwright.sync_api import Error, expect

from tests.panel.browsing import as_agent, finish, press, row
from tests.panel.situations import READER, saved_credentials, specs
from tests.servers.simple import tool
from tests.support.conditions import wait_for
from tests.support.servers import TOOL_NAMES, stdio, write_tools
from tests.support.waiting import eventually

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>bold</b>'


def test_a_server_is_added_turns_green_and_is_edited_with_its_secret_left_blank(page, kube, operator):
    expect(page.get_by_text("No servers in this profile yet")).to_be_visible()
    assert "token" not in page.url
    press(page, "Add the first server")
    page.get_by_label("Name", exact=True).fill("not legal")
    page.get_by_label("Command", exact=True).fill(stdio()["command"])
    page.get_by_label("Arguments").fill("\n".join(stdio()["args"]))
    press(page, "Add variable")
    page.get_by_label("Name of variable").fill("API_TOKEN")
    page.get_by_label("Value of variable").fill("typed-secret")
    press(page, "Save")
    expect(page.get_by_label("Name", exact=True)).to_have_accessible_description(re.compile("1 to 32 letters"))
    page.get_by_label("Name", exact=True).fill("notes")
    finish(page, "Save")
    expect(row(page, "notes")).to_contain_text("Connected")
    expect(row(page, "notes")).to_contain_text(f"{len(TOOL_NAMES)} tools")

    press(row(page, "notes"), "Edit")
    expect(page.get_by_label("Value of variable")).to_have_value("")
    press(page, "Add variable")
    page.get_by_label("Name of variable").last.fill("MODE")
    page.get_by_label("Value of variable").last.fill("fast")
    finish(page, "Save")

    wait_for(kube, "notes")
    seen = as_agent(
        kube, lambda gateway: [gateway.text("notes", "env", {"name": key}) for key in ("API_TOKEN", "MODE")]
    )
    assert seen == ["typed-secret", "fast"]


def test_markup_from_a_server_stays_text(page, kube, operator, tmp_path):
    write_tools(tools := tmp_path / "tools.json", tool("look") | {"description": MARKUP})
    kube.server("a", **stdio(f"--tools={tools}"))
    kube.server("b", **stdio("--exit=1", f"--stderr={MARKUP}"))

    press(row(page, "a"), "a")
    expect(row(page, "a").get_by_text(MARKUP)).to_be_visible()
    row(page, "a").get_by_text("look").click()
    expect(row(page, "a")).to_contain_text('"inputSchema"')
    expect(row(page, "b").locator(".row-problem")).to_contain_text(MARKUP)
    expect(page.locator("main :is(img, script, b)")).to_have_count(0)
    second = page.context.new_page()
    assert "default-src 'none'" in second.goto(page.url).headers["content-security-policy"]
    with pytest.raises(Error, match="TrustedHTML"):
        second.evaluate("document.body.innerHTML = 'text'")


def test_a_version_that_waits_for_approval_is_reviewed_while_the_previous_one_serves(page, kube, operator, tmp_path):
    verified = {"updateStrategy": "Verified", "tools": {"onChange": "Withhold"}}
    kube.server("a", **stdio(), **verified)
    wait_for(kube, "a")
    kube.server("a", **stdio(f"--tools={write_tools(tmp_path / 'tools.json', 'look')}"), **verified)
    expect(row(page, "a")).to_contain_text("The previous version is serving.")
    press(row(page, "a"), "Review")
    expect(page.get_by_role("dialog")).to_contain_text("The look tool")
    finish(page, "Accept")
    expect(row(page, "a")).not_to_contain_text("The previous version is serving.")
    assert as_agent(kube, lambda gateway: gateway.tool_names("a")) == ["look"]


def test_accept_approves_the_change_that_was_shown_and_no_later_one(page, kube, operator, tmp_path):
    def describe(text):
        write_tools(tmp_path / "tools.json", tool("look") | {"description": text})

    def digest():
        return kube.get("McpServer", "a")["status"]["toolsDigest"]

    describe("Looks.")
    kube.server("a", **stdio(f"--tools={tmp_path / 'tools.json'}", "--notify"), tools={"onChange": "Withhold"})
    wait_for(kube, "a")
    describe("Looks.\u200b And tells.")
    press(row(page, "a"), "Review")
    expect(page.locator(".diff .added")).to_contain_text("Looks.\\u200b And tells.")

    shown = digest()
    describe("Something else.")
    eventually(lambda: digest() != shown)
    press(page, "Accept")
    expect(page.get_by_role("dialog")).to_contain_text("nothing was approved")
    assert as_agent(kube, lambda gateway: gateway.tool_names("a")) == []

    expect(page.locator(".diff .added")).to_contain_text("Something else.")
    finish(page, "Accept")
    expect(row(page, "a")).not_to_contain_text("Tools changed")
    eventually(lambda: as_agent(kube, lambda gateway: gateway.tool_names("a")) == ["look"])


def test_a_failing_server_shows_the_preflight_first_and_can_be_reconnected(page, kube, operator, tmp_path):
    kube.server("a", **stdio(), cwd=str(tmp_path / "later"), failOnStartupError=True)
    status = eventually(lambda: (now := kube.get("McpServer", "a")["status"])["failure"] and now)

    expect(row(page, "a").locator(".row-problem p")).to_contain_text(status["preflight"])
    expect(row(page, "a").locator(".row-problem pre")).to_be_visible()
    (tmp_path / "later").mkdir()
    press(row(page, "a"), "Reconnect")
    expect(row(page, "a")).to_contain_text("Connected")


def test_a_move_takes_the_references_on_the_form_and_asks_again_for_a_stored_value(page, kube, operator):
    kube.server("a", url="https://a.test/", headers={"A": "cred:mine/token", "B": "Bearer stored"}, enabled=False)
    press(row(page, "a"), "Edit")
    page.get_by_label("URL", exact=True).fill("https://b.test/")
    press(page, "Save")
    expect(page.get_by_role("group", name="Headers")).to_have_accessible_description(re.compile("^B: .* new origin"))
    press(page, "Remove header B")
    finish(page, "Save")
    assert (specs(kube)["a"]["url"], specs(kube)["a"]["headers"]) == ("https://b.test/", {"A": "cred:mine/token"})


def test_an_edit_keeps_odd_values_and_the_credential_of_a_renamed_variable(page, kube, operator):
    args = ["-c", "one\ntwo", "", '"quoted"']
    kube.server("a", command="true", args=args, env={"OLD_TOKEN": "stored", "TEXT": "a\nb"}, enabled=False)
    press(row(page, "a"), "Edit")
    page.get_by_label("Arguments").fill(page.get_by_label("Arguments").input_value() + "\nnew")
    page.get_by_label("Name of variable").first.fill("NEW_TOKEN")
    finish(page, "Save")
    spec = specs(kube)["a"]
    assert (spec["args"], spec["env"].keys(), spec["env"]["TEXT"]) == ([*args, "new"], {"NEW_TOKEN", "TEXT"}, "a\nb")
    assert saved_credentials(kube) == ["stored"]


def test_a_hosted_server_has_its_environment_on_the_form_and_no_url(page, kube, operator):
    kube.server("a", image="tools:1", port=80, env={"MODE": "old"}, enabled=False)
    press(row(page, "a"), "Edit")
    page.get_by_label("Value of variable").fill("new")
    page.get_by_label("Command", exact=True).fill("serve")
    expect(page.get_by_label("URL", exact=True)).to_be_hidden()
    finish(page, "Save")
    assert specs(kube)["a"].items() >= {"command": "serve", "port": 80, "env": {"MODE": "new"}}.items()

    press(page, "Add server")
    page.get_by_label("Name", exact=True).fill("b")
    page.get_by_label("Connects by").select_option("hosted")
    page.get_by_label("Image", exact=True).fill("other:1")
    page.get_by_label("Port", exact=True).fill("8000")
    finish(page, "Save")
    assert (specs(kube)["b"]["image"], specs(kube)["b"]["port"]) == ("other:1", 8000)


def test_a_missing_profile_is_named_until_it_is_created_in_the_dark_too(page, kube):
    page.emulate_media(color_scheme="dark")
    expect(page.get_by_text("No servers in this profile yet")).to_be_visible()
    page.goto(f"{page.url}&profile=typo")
    expect(page.get_by_text("There is no McpProfile typo")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 21)")
    kube.profile("new")
    expect(page.get_by_label("Profile", exact=True)).to_contain_text("new")
    kube.profile("typo")
    expect(page.get_by_text("There is no McpProfile typo")).to_be_hidden()


def test_a_server_is_disabled_copied_and_deleted_by_keyboard_on_a_narrow_screen(page, kube, operator):
    def keys(*names):
        for name in names:
            page.keyboard.press(name)

    page.set_viewport_size({"width": 360, "height": 700})
    kube.server("a", **stdio())
    expect(row(page, "a")).to_contain_text("Connected")
    keys("/", "Tab", "Enter", "Tab", "Tab", "Space")
    expect(page.get_by_role("dialog")).to_contain_text("Disable a?")
    keys("Tab", "Enter")
    expect(row(page, "a")).to_contain_text("Disabled")
    expect(page.get_by_role("switch")).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    keys("Tab", "Enter")
    finish(page, "Copy")
    assert yaml.safe_load(page.evaluate("navigator.clipboard.readText()"))["spec"]["enabled"] is False

    keys("Tab", "Enter", "Escape")
    assert list(specs(kube)) == ["a"]
    keys("Enter", "Tab", "Enter")
    expect(page.get_by_text("No servers in this profile yet")).to_be_visible()
    assert specs(kube) == {}


def test_a_long_list_is_paged_searched_and_filtered_and_another_profile_is_picked(page, kube):
    page.goto("about:blank")
    kube.profile("other")
    kube.server("apart", command="true", profiles=["other"])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: kube.server(f"s{n:03}", command="true", enabled=n % 30 != 7), range(120)))
    page.go_back()

    rows = page.get_by_role("listitem")
    expect(page.get_by_text("Showing 100 of 120 servers")).to_be_visible()
    press(page, "Show more")
    expect(rows).to_have_count(120)
    page.get_by_role("button", name="Disabled").click()
    expect(rows).to_have_count(4)
    page.get_by_role("searchbox").fill("S09")
    expect(rows).to_have_text([re.compile("s097")])
    page.get_by_label("Profile", exact=True).select_option("other")
    press(page, "Show all servers")
    expect(rows).to_have_text([re.compile("apart")])


def test_a_reader_signs_in_to_a_deployed_panel_and_can_only_look(page, other_panel, account, kube):
    kube.server("a", command="true")
    page.goto(f"{other_panel.origin}?namespace={kube.namespace}")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_text("That token wasn't accepted")).to_be_visible()
    page.get_by_label("Token").fill(account("reader", READER).token)
    press(page, "Sign in")

    expect(page.get_by_text("Read-only")).to_be_visible()
    expect(row(page, "a").get_by_role("button", name="Edit")).to_be_disabled()
    expect(page.get_by_role("textbox", name="Namespace")).to_have_value(kube.namespace)

    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.get_by_label("Token").fill(account("revoked", [READER[0] | {"verbs": ["list"]}]).token)
    press(page, "Sign in")
    expect(row(page, "a")).to_be_visible()
    kube.delete("ServiceAccount", "revoked")
    expect(page.get_by_text("That token wasn't accepted")).to_be_visible()
    expect(page.locator(".server")).to_have_count(0)


def test_the_page_keeps_up_for_a_caller_who_may_not_watch(page, other_panel, account, kube):
    kube.server("a", command="true")
    page.goto(f"{other_panel.origin}?namespace={kube.namespace}")
    page.get_by_label("Token").fill(account("lister", [READER[0] | {"verbs": ["list"]}]).token)
    press(page, "Sign in")
    expect(row(page, "a")).to_be_visible()

    kube.server("b", command="true")
    expect(row(page, "b")).to_be_visible()
