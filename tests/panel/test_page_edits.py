"""In a real browser: an edit changes what was meant, and loses nothing."""

import json
import re

from playwright.sync_api import expect

from tests.panel.browsing import add_pair, finish, press, row
from tests.panel.situations import saved_credentials, specs


def lose_reply(route):
    route.fetch()
    route.abort()


def test_two_tabs_keep_each_others_changes_and_settle_a_true_conflict(page, panel, kube, operator):
    kube.server("a", command="true", args=["one"], env={"MODE": "old"}, enabled=False)
    kube.server("r", url="https://a.test/old", enabled=False)
    kube.patch("McpServer", "a", {"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}})
    expect(row(page, "a")).to_contain_text("Flux")
    other = page.context.new_page()
    other.goto(panel.page_address)

    for tab in (page, other):
        press(row(tab, "a"), "Edit")
    expect(page.get_by_role("dialog")).to_contain_text("Flux manages this resource")
    add_pair(other, "variable", "GITHUB_TOKEN", "their-secret")
    finish(other, "Save")
    kube.patch("McpServer", "a", {"spec": {"cwd": "/theirs", "serverName": "renamed"}})
    kube.server("unrelated", command="true", enabled=False)
    add_pair(page, "variable", "REGION", "eu")
    finish(page, "Save")
    spec = specs(kube)["a"]
    assert (spec["env"].keys(), spec["cwd"]) == ({"MODE", "GITHUB_TOKEN", "REGION"}, "/theirs")
    assert (spec["serverName"], saved_credentials(kube)) == ("renamed", ["their-secret"])

    for tab in (page, other):
        press(row(tab, "r"), "Edit")
    add_pair(other, "header", "X-Team", "theirs")
    finish(other, "Save")
    page.get_by_label("URL", exact=True).fill("https://a.test/new")
    finish(page, "Save")
    assert (specs(kube)["r"]["url"], specs(kube)["r"]["headers"]) == ("https://a.test/new", {"X-Team": "theirs"})

    press(row(page, "renamed"), "Edit")
    page.get_by_label("Arguments", exact=True).fill("one\nmine")
    page.get_by_label("Value of variable").nth(1).fill("mine")
    kube.patch("McpServer", "a", {"spec": {"args": ["one", "by-kubectl"], "env": {"MODE": "patched"}}})
    for _ in range(2):  # saving again settles nothing
        with page.expect_response("**/save?*"):
            press(page, "Save")
        expect(page.get_by_role("group", name="Conflict in Arguments")).to_contain_text("by-kubectl")
    press(page.get_by_role("group", name="Conflict in Arguments"), "Keep mine")
    press(page.get_by_role("group", name="Conflict in Environment: MODE"), "Use theirs")
    finish(page, "Save")
    assert (specs(kube)["a"]["args"], specs(kube)["a"]["env"]["MODE"]) == (["one", "mine"], "patched")


def test_a_dialog_acts_on_the_profile_that_it_was_opened_in(page, kube, operator):
    def in_staging_then_back(open_dialog):
        expect(row(page, "db")).to_contain_text("prod")
        page.get_by_label("Profile", exact=True).select_option("staging")
        expect(page).to_have_title(re.compile("/staging"))
        open_dialog()
        page.go_back()
        expect(page).to_have_title(re.compile("/default"))
        expect(page.get_by_role("dialog")).to_contain_text("/ staging")

    kube.profile("staging")
    kube.server("db-prod", serverName="db", command="prod", enabled=False)
    kube.server("db-staging", serverName="db", command="true", enabled=False, profiles=["staging"])

    in_staging_then_back(lambda: press(row(page, "db"), "Edit"))
    page.get_by_label("Arguments").fill("edited")
    finish(page, "Save")
    in_staging_then_back(lambda: row(page, "db").get_by_role("switch").click())
    finish(page, "Enable")
    assert (specs(kube)["db-staging"]["args"], specs(kube)["db-staging"]["enabled"]) == (["edited"], True)
    in_staging_then_back(lambda: (press(row(page, "db"), "db"), press(page, "Delete")))
    finish(page, "Delete")
    in_staging_then_back(lambda: press(page, "Add server"))
    page.get_by_label("Name", exact=True).fill("new")
    page.get_by_label("Command", exact=True).fill("true")
    finish(page, "Save")

    assert (specs(kube).keys(), specs(kube)["new"]["profiles"]) == ({"db-prod", "new"}, ["staging"])
    assert kube.get("McpServer", "db-prod")["metadata"]["generation"] == 1

    kube.patch("McpServer", "db-prod", {"spec": {"profiles": ["default", "staging"]}})
    press(row(page, "db"), "db")
    expect(row(page, "db")).to_contain_text("staging")
    press(page, "Delete")
    kube.patch("McpServer", "db-prod", {"spec": {"profiles": ["default"]}})
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("no longer in any other profile")


def test_a_form_keeps_its_text_and_its_result(page, kube, operator):
    kube.server("a", command="true", enabled=False)
    dialog, held = page.get_by_role("dialog"), []
    press(row(page, "a"), "Edit")
    page.get_by_label("Arguments").fill("typed")
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(dialog).to_contain_text("Discard what you typed?")
    press(page, "Keep editing")

    page.route("**/save?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/save?*"):
        press(page, "Save")
    expect(page.get_by_role("button", name="Cancel")).to_be_disabled()
    for _ in range(3):
        page.keyboard.press("Escape")
    kube.delete("McpServer", "a")
    held[0].continue_()
    expect(dialog).to_contain_text("Someone has removed this server")

    press(page, "Add it as a new server")
    expect(dialog).to_have_count(1)
    finish(page, "Save")
    assert specs(kube)["a"]["args"] == ["typed"]


def test_a_repair_needs_no_retyping_and_each_mistake_is_named(page, kube, operator):
    args = ["--source", "postgres://me:pw-one@db/prod", "--target", "postgres://me:pw-two@db/scratch"]
    kube.server("a", command="pyhton3", env={"LOG_LEVEL": "debug", "PLAIN": "x"}, cwd="/old", enabled=False)
    kube.server("copy", command="true", args=args, enabled=False)
    variables = page.get_by_role("group", name="Environment")

    press(row(page, "a"), "Edit")
    expect(page.get_by_label("Value of variable").first).to_have_value("debug")
    page.get_by_label("Command", exact=True).fill("")
    press(page, "Save")
    expect(page.get_by_label("Command", exact=True)).to_have_accessible_description(re.compile("needs a command"))
    page.get_by_label("Command", exact=True).fill("python3")
    page.get_by_label("Value of variable").last.fill("")
    add_pair(page, "variable", "LOG_LEVEL", "acme")
    press(page, "Save")
    expect(variables).to_have_accessible_description("LOG_LEVEL is given twice")
    page.get_by_label("Name of variable").last.fill("TENANT")
    page.get_by_label("The variable is secret").last.check()
    page.get_by_text("More settings").click()
    page.get_by_label("Working directory").fill("")
    page.get_by_label("Tool call timeout").fill("soon")
    press(page, "Save")
    expect(page.get_by_label("Tool call timeout")).to_have_accessible_description("give a whole number")
    page.get_by_label("Tool call timeout").fill("")
    finish(page, "Save")
    spec = specs(kube)["a"]
    assert (spec["command"], spec["env"]["LOG_LEVEL"], spec["env"]["PLAIN"]) == ("python3", "debug", "")
    assert ("cwd" in spec, "acme" in str(spec), saved_credentials(kube)) == (False, False, ["acme"])

    press(row(page, "copy"), "Edit")
    shown = page.get_by_label("Arguments").input_value()
    assert "pw-" not in shown + page.content()
    page.get_by_label("Arguments").fill(shown.split("\n", 2)[2].replace("scratch", "other"))
    finish(page, "Save")
    assert re.fullmatch(r"--target postgres://me:\$\{cred:.*\}@db/other", " ".join(specs(kube)["copy"]["args"]))
    assert saved_credentials(kube) == ["acme", "pw-two"]


def test_an_import_adds_what_is_ticked_and_adds_it_once(page, kube, operator):
    config = {
        "a": {"command": "true", "env": {"API_KEY": "pasted-1"}, "disabled": True},
        "blocked": {"command": "${TOOL}"},
        "unwanted": {"command": "true"},
    }
    dialog, text = page.get_by_role("dialog"), page.get_by_label("Config file")
    press(page, "Import")
    text.fill('{"mcpServers": {')
    press(page, "Preview")
    expect(dialog).to_contain_text("line 1")

    page.set_viewport_size({"width": 900, "height": 480})
    text.fill(json.dumps({"mcpServers": config}))
    height = text.bounding_box()["height"]
    press(page, "Preview")
    page.get_by_label("Import unwanted").uncheck()
    assert (specs(kube), text.bounding_box()["height"]) == ({}, height)
    page.route("**/import?*", lose_reply, times=1)
    press(page, "Import 2 servers")
    expect(dialog).to_contain_text("may or may not have been made")
    finish(page, "Import 2 servers")
    assert (specs(kube).keys(), saved_credentials(kube)) == ({"a", "blocked"}, ["pasted-1"])
    expect(row(page, "blocked")).to_contain_text("can't hold a variable")

    press(page, "Import")
    text.fill(json.dumps({"mcpServers": config}))
    press(page, "Preview")
    expect(dialog).to_contain_text("This profile has a already")
    finish(page, "Import 1 server")
    assert specs(kube).keys() == {"a", "blocked", "unwanted"}
