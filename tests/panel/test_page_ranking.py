"""In a real browser: the search ranks tools by what they do."""

from playwright.sync_api import expect

from tests.servers.simple import tool
from tests.support.conditions import wait_for
from tests.support.servers import stdio, write_tools


def test_search_ranks_tools_by_their_descriptions(page, kube, operator, tmp_path):
    tools = [tool("shut", "Closes a ticket"), tool("new", "Reports a <b>bug</b> in a ticket"), tool("drop", "A bug")]
    policy = {"deny": ["drop"], "overrides": {"shut": {"name": "finish"}}}
    kube.server("desk", **stdio("--tools", write_tools(tmp_path / "tools.json", *tools)), tools=policy)
    wait_for(kube, "desk")

    page.get_by_role("searchbox").fill("ticket about bugs")
    expect(page.locator(".ranked code")).to_have_text(["new", "finish"])
    expect(page.locator(".ranked li").first).to_contain_text("of deskReports a <b>bug</b>")
    expect(page.get_by_text("No server in this profile matches")).to_be_hidden()
    page.get_by_role("searchbox").fill("mcp__desk__finish")
    expect(page.locator(".server .found")).to_have_text("finish")
    page.get_by_role("searchbox").fill("")
    expect(page.locator(".ranked")).to_be_hidden()
