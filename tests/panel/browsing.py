"""Steps that the tests in a browser share."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.support.gateway import Gateway

expect.set_options(timeout=60_000)


def row(page, name):
    return page.get_by_role("listitem", name=name, exact=True)


def press(within, name):
    getattr(within, "page", within).bring_to_front()  # a tab in the background draws one frame a second
    within.get_by_role("button", name=name, exact=True).click()


def as_agent(kube, ask):
    """Playwright's event loop occupies this thread, and the MCP client needs one of its own."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(ask, Gateway.of(kube, "default")).result()


def finish(page, name):
    dialog = page.get_by_role("dialog")
    press(dialog, name)
    expect(dialog).to_be_hidden()


def add_pair(page, noun, name, value):
    press(page, f"Add {noun}")
    page.get_by_label(f"Name of {noun}").last.fill(name)
    page.get_by_label(f"Value of {noun}").last.fill(value)


def sign_in(page, panel, token):
    page.goto(f"{panel.origin}?namespace={panel.scope['namespace']}")
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")
