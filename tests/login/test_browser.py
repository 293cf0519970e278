"""The panel's button, and the provider's own pages, in a real browser."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.login.person import GIVEN_CLIENT, LOGIN, assert_no_token_in
from tests.panel.browsing import as_agent, finish, press, row, sign_in
from tests.panel.conftest import browser, cluster_panel, local_panel, other_panel, page, panel  # noqa: F401
from tests.support.conditions import wait_for
from tests.support.waiting import eventually

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("operator")


@pytest.mark.parametrize(
    "client", [{}, {"clientId": "given", "clientSecret": "cred:client/secret"}], ids=["new", "given"]
)
def test_a_login_in_a_browser_makes_the_server_ready_and_deleting_it_revokes_that(kube, url, provider, page, client):
    kube.secret("client", secret=GIVEN_CLIENT["client_secret"])
    kube.server("a", url=url, oauth=LOGIN | client)
    wait_for(kube, "a", reason="LoginRequired")
    replies = []
    page.on("requestfinished", lambda request: "/api/" in request.url and replies.append(request))
    press(row(page, "a"), "Sign in")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=f"Continue at {provider.issuer}").click()
    tab = opened.value
    tab.fill("[name=login]", "grace")
    tab.fill("[name=password]", "any")
    press(tab, "Sign-in")
    press(tab, "Continue")
    expect(tab.get_by_text("You can close this page")).to_be_visible()

    expect(row(page, "a")).to_contain_text("3 tools")
    assert as_agent(kube, lambda gateway: gateway.text("a", "whoami")) == "grace"
    assert_no_token_in(provider, [each.response().text() for each in replies])
    press(row(page, "a"), "a")
    press(row(page, "a"), "Delete")
    finish(page, "Delete")
    eventually(lambda: provider.grants() == 0 and not kube.find("Secret", "a-mcp-login"))


def test_a_ready_server_that_wants_more_scopes_shows_the_command(kube, url, person, page):
    kube.server("a", url=url, oauth=LOGIN)
    with ThreadPoolExecutor(1) as thread:  # Playwright's event loop occupies this one
        thread.submit(person.login, "a").result()
    as_agent(kube, lambda gateway: gateway.answers("a", "edit"))
    expect(row(page, "a")).to_contain_text("kubectl mcp login a --scope write")
    expect(row(page, "a").get_by_role("button", name="Sign in")).to_be_hidden()


def test_a_panel_in_the_cluster_names_the_command(kube, url, page, other_panel, cluster):
    kube.server("a", url=url, oauth=LOGIN)
    sign_in(page, other_panel, cluster.token)
    press(row(page, "a"), "Sign in")
    expect(page.get_by_role("dialog")).to_contain_text("from your own machine, with: kubectl mcp login a")
