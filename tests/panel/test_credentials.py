"""What never comes back, and where a stored credential may and may not go."""

import pytest

from mcp_operator.api.digests import tool_digest
from tests.panel.situations import hand_write, saved_credentials, specs
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.servers import stdio
from tests.support.waiting import eventually

REMOTE = {"url": "https://a.test/path", "headers": {"Authorization": "Bearer first-secret", "X-Team": "a"}}
LOCAL = {"command": "true", "args": ["--token", "arg-secret"], "env": {"API_TOKEN": "env-secret"}}


def edit(panel, **fields):
    """As a script would: it reads the list, changes the one server in it, and posts the list back."""
    return panel.post([panel.get()["servers"][0] | fields])


def faults(reply):
    assert reply.status_code == 400, reply.text
    errors = reply.json()["details"]["errors"]
    return {each["field"].removeprefix("servers.0."): each["code"] for each in errors}


def test_no_reply_holds_a_credential_a_urls_path_or_a_home_path(panel, kube, operator, http_server):
    home, origin = panel.home, http_server("--token=other").origin
    kube.server("noisy", **stdio("--exit=1", "--print-env"), env={"API_TOKEN": "hidden-0", "DATA": f"{home}/data"})
    args = [
        "--api-key=hidden-1",
        "--token",
        "hidden-2",
        f"{origin}/hidden-path",
        f"--data={home}/.dsh/data",
        f"-I{home}",
    ]
    kube.server(
        "local", command=f"{home}/bin/tool", args=args, cwd=str(home), env={"PLAIN": "hidden-3", "R": "cred:a/b"}
    )
    kube.server("remote", url=f"{origin}/hidden-path?key=hidden-4", headers={"X": "hidden-5${env:X}"}, enabled=False)
    kube.server("refused", url=f"{origin}/hidden-path", headers={"Authorization": "Bearer hidden-6"})
    oauth = {"tokenUrl": f"{origin}/hidden-path", "clientId": "id", "clientSecret": "hidden-7"}
    kube.server("oauth", url=origin, oauth=oauth, enabled=False)
    hand_write(kube)
    for name in ("noisy", "local", "refused"):
        eventually(lambda name=name: kube.get("McpServer", name)["status"]["state"] == "error")
    panel.call("save", serverName="new", url=f"{origin}/hidden-path?token=hidden-8", enabled=False)
    panel.refusal("save", serverName="bad", url="hidden-9", headers={"A": "hidden-10\nx"})
    panel.refusal("save", serverName="bad", args="hidden-11")

    shown = {each["serverName"]: each for each in panel.get()["servers"]}
    panel.call("list")

    assert [reply for reply in panel.replies if "hidden" in reply or str(home) in reply] == []
    assert shown["local"]["args"] == ["--api-key=***", "--token", "***", f"{origin}/…", "--data=$DSH_HOME/data", "-I~"]
    assert (shown["local"]["command"], shown["local"]["cwd"]) == ("~/bin/tool", "~")
    assert shown["local"]["env"] == {"PLAIN": "***", "R": "cred:a/b"}
    assert (shown["remote"]["url"], shown["remote"]["headers"]) == (f"{origin}/…", {"X": "***"})


def test_a_literal_credential_goes_into_a_secret_and_reaches_the_server(panel, kube, operator):
    def save(value, **more):
        saved = panel.call("save", serverName="a", env={"API_TOKEN": value, "TZ": "UTC"}, **stdio(), **more)
        wait_for(kube, "a")
        assert Gateway.of(kube, "default").text("a", "env", {"name": "API_TOKEN"}) == value
        assert (saved_credentials(kube), value in str(specs(kube)), specs(kube)["a"]["env"]["TZ"]) == (
            [value],
            False,
            "UTC",
        )
        return saved["revision"]

    assert save("first-secret") != save("second-secret", id="mcpx-a")
    panel.call("remove", id="mcpx-a")
    assert kube.find("Secret", "a-mcp-credentials") is None


def test_a_secret_that_another_server_reads_or_that_isnt_the_panels_is_left_alone(panel, kube):
    panel.post([{"serverName": "a", **LOCAL}])
    kube.server("b", command="true", env=specs(kube)["a"]["env"], profiles=["other"])
    panel.post([])
    assert saved_credentials(kube) == ["env-secret"]

    kube.secret("c-mcp-credentials", mine="mine")
    assert panel.post([{"serverName": "c", **LOCAL}]).json()["code"] == "write-failed"
    assert kube.secret_values("c-mcp-credentials") == {"mine": "mine"}


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ({}, {"A": "a", "B": "b"}),
        (None, {"A": "a", "B": "b"}),
        ({"A": "***", "B": ""}, {"A": "a", "B": "b"}),
        ({"A": "***", "C": "c"}, {"A": "a", "C": "c"}),
        ({"A": None}, {"B": "b"}),
        ({"A": None, "B": None}, None),
    ],
)
def test_blank_and_masked_values_keep_the_stored_ones(panel, kube, sent, stored):
    kube.server("a", url="https://a.test/path", headers={"A": "a", "B": "b"})
    assert edit(panel, url="", headers=sent).status_code == 200
    assert (specs(kube)["a"]["url"], specs(kube)["a"].get("headers")) == ("https://a.test/path", stored)


def test_masked_arguments_and_home_paths_survive_an_edit_around_them(panel, kube):
    kube.server("a", command="true", args=["--token", "one", "--password", "two", f"{panel.home}/a"])
    edit(panel, args=["-v", "--password", "***", "--token", "***", "~/a", "~/b"])
    saved = {
        f"${{cred:a-mcp-credentials/{key}}}": value for key, value in kube.secret_values("a-mcp-credentials").items()
    }
    expected = ["-v", "--password", "two", "--token", "one", f"{panel.home}/a", f"{panel.home}/b"]
    assert [saved.get(each, each) for each in specs(kube)["a"]["args"]] == expected


def test_a_mask_that_stands_for_nothing_is_invalid(panel, kube):
    kube.server("a", **LOCAL)
    assert faults(edit(panel, env={"OTHER": "***"})) == {"env.OTHER": "not-stored"}
    assert faults(edit(panel, args=["--echo", "***"])) == {"args.1": "not-stored"}
    kube.server("a", url="https://a.test/path")
    assert faults(edit(panel, url="https://b.test/…")) == {"url": "not-stored"}


@pytest.mark.parametrize("stored_by", ["kubectl", "panel"])
@pytest.mark.parametrize(
    "move",
    [
        {"url": "https://b.test/path"},
        {"url": "https://a.test:8443/path"},
        {"url": "http://a.test/path"},
        {"url": "https://a.test@b.test/path"},
        {"url": "cred:other/url"},
        {"tlsInsecure": True},
        {"tlsCaFile": "/other-ca.pem"},
    ],
)
def test_headers_dont_follow_to_a_new_origin_or_weaker_tls(panel, kube, move, stored_by):
    kube.server("a", **REMOTE) if stored_by == "kubectl" else panel.post([{"serverName": "a", **REMOTE}])
    expected = {"headers.Authorization": "give-again", "headers.X-Team": "give-again"}

    assert faults(edit(panel, **move)) == faults(edit(panel, **move, headers={})) == expected
    assert edit(panel, **move, headers={"Authorization": "Bearer second-secret"}).status_code == 200
    assert "first-secret" not in str([specs(kube), saved_credentials(kube)])


def test_headers_stay_on_the_same_origin_and_with_stronger_tls(panel, kube):
    kube.server("a", **REMOTE, tlsInsecure=True)
    assert edit(panel, url="https://A.test:443/other", tlsInsecure=False).status_code == 200
    assert specs(kube)["a"]["headers"] == REMOTE["headers"]


def test_credentials_dont_follow_to_a_new_command_or_transport(panel, kube):
    kube.server("a", **LOCAL)
    assert faults(edit(panel, command="env")) == {"args.1": "give-again", "env.API_TOKEN": "give-again"}
    assert edit(panel, transport="sse", url="https://a.test/sse").status_code == 200
    assert "secret" not in str(specs(kube))


def test_credentials_that_the_panel_cant_show_dont_follow_either(panel, kube):
    kube.server(
        "a", url="https://a.test/", oauth={"tokenUrl": "https://a.test/t", "clientId": "a", "clientSecret": "b"}
    )
    assert faults(edit(panel, url="https://b.test/")) == {"oauth": "give-again"}
    kube.server("a", command="true", envFrom=[{"secretRef": {"name": "all"}}])
    assert faults(edit(panel, command="env")) == {"envFrom": "give-again"}


def test_a_hand_written_rows_header_doesnt_follow_an_override(panel, kube, operator):
    hand_write(kube)
    move = {"id": "mcp-tickets", "url": "https://other.test/"}
    assert panel.faults("save", **move) == {"headers.Authorization": "give-again"}
    panel.call("save", **move, headers={"Authorization": None})
    wait_for(kube, "default", "Rendered", kind="McpProfile")
    assert "other.test" in kube.rendered()
    assert "TICKETS_TOKEN" not in kube.rendered()


def test_the_yaml_for_git_applies_and_says_what_it_left_out(panel, kube, kubectl):
    env = {"T": "cred:a/b", "LOG_LEVEL": "debug", "y": "n", "SIZE": "1e3"}
    tools = {"deny": ["rm"], "approved": {"get_token": tool_digest({"name": "get_token"})}}
    kube.server("a", command=f"{panel.home}/run", args=["a: b", "007", "https://a.test/path"], env=env)
    kube.server("b", url="https://a.test/path", headers={"X-Team": "a"}, tools=tools)
    kube.server("c", **REMOTE)

    for name in ("a", "b"):
        kubectl("apply", "--server-side", "-f-", stdin=panel.get("/api/panel/manifest", server=name)["yaml"])
        assert kube.get("McpServer", name)["metadata"]["generation"] == 1
    assert panel.get("/api/panel/manifest", server="c")["yaml"].startswith("# Fill in what is masked in: headers.")


def test_the_page_gets_no_credential(panel, kube):
    args = ["--api-key=hidden-1", "--token", "hidden-2", "postgres://me:hidden-3@db/prod"]
    pod = {"spec": {"containers": [{"name": "server", "env": [{"name": "API_KEY", "value": "hidden-4"}]}]}}
    kube.server("local", command="run --token hidden-5", args=args, env={"API_TOKEN": "hidden-6"}, podTemplate=pod)
    oauth = {"tokenUrl": "https://a.test/t", "clientId": "id", "clientSecret": "hidden-7"}
    kube.server("remote", url="https://a.test/mcp?key=hidden-8", headers={"X": "Bearer hidden-9"}, oauth=oauth)

    targets = [row["target"] for row in panel.get("/api/panel/overview")["servers"]]
    for name in specs(kube):
        panel.get("/api/panel/manifest", server=name)

    assert [reply for reply in panel.replies if "hidden" in reply] == []
    assert targets == [
        "run --token *** --api-key=*** --token *** postgres://me:***@db/prod",
        "https://a.test/mcp?key=***",
    ]
