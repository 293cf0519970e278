"""In a real browser: who borrows a server, and where a borrowed one comes from."""

from playwright.sync_api import expect

from tests.panel.browsing import finish, press, row
from tests.panel.situations import specs
from tests.support.servers import stdio


def test_both_sides_of_a_share_are_shown_and_survive_an_edit(page, kube, operator, new_namespace):
    other = new_namespace()
    share = [{"namespaces": [other.namespace], "tools": ["echo"]}]
    ref = {"namespace": other.namespace, "name": "theirs"}
    kube.server("ours", **stdio(), share=share)
    other.server("ours", serverRef={"namespace": kube.namespace, "name": "ours"})
    other.server("theirs", **stdio(), share=[{"namespaces": [kube.namespace]}])
    kube.server("theirs", serverRef=ref)

    press(row(page, "ours"), "ours")
    expect(row(page, "ours")).to_contain_text(f"Offered to{other.namespace}: tools echo")
    expect(row(page, "ours")).to_contain_text(f"Borrowed by{other.namespace}")
    for control in (row(page, "ours").get_by_role("switch"), row(page, "ours").get_by_role("button", name="Delete")):
        control.click()
        expect(page.get_by_role("dialog")).to_contain_text("also lost to the 1 namespace")
        finish(page, "Cancel")
    press(row(page, "theirs"), "theirs")
    expect(row(page, "theirs")).to_contain_text(f"Borrowed from{other.namespace}/theirs")
    expect(row(page, "theirs")).to_contain_text("6 tools")

    for name, note in (("ours", "also reaches 1 namespace"), ("theirs", "Its owner decides")):
        press(row(page, name), "Edit")
        expect(page.get_by_role("dialog")).to_contain_text(note)
        expect(page.get_by_label("URL", exact=True)).to_be_hidden()
        page.get_by_label("Name", exact=True).fill(f"{name}-2")
        finish(page, "Save")
    assert specs(kube)["ours"]["share"] == share
    assert specs(kube)["theirs"] == {"serverRef": ref, "serverName": "theirs-2"}
