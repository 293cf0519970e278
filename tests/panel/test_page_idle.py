"""The page on a server that is idle."""

from playwright.sync_api import expect

from tests.panel.browsing import row
from tests.support.servers import TOOL_NAMES, stdio


def test_an_idle_server_is_shown_as_healthy_with_its_tools(kube, operator, page):
    kube.server("sleeper", **stdio(), idleTimeout="1s")
    kube.server("worker", **stdio())
    expect(row(page, "sleeper").locator(".state.ok")).to_have_text("Idle")
    expect(row(page, "sleeper")).to_contain_text(f"{len(TOOL_NAMES)} tools")
    page.locator("#filters").get_by_role("button", name="Idle").click()
    expect(row(page, "worker")).to_be_hidden()
