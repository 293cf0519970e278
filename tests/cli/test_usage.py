"""`usage`, against a running gateway, and the rules that it suggests."""

import json

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_operator.access.policy import server_access
from mcp_operator.api import names
from mcp_operator.api.access import AccessRule
from mcp_operator.api.profile import McpProfile
from mcp_operator.contract.usage import OTHER, CallCount, UsageReport
from mcp_operator.manage.least_access import EVERYTHING, least_access
from mcp_operator.manage.usage import Usage, totals
from mcp_operator.workloads.workload import Workload
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.installs import time_server
from tests.support.kube import manifest
from tests.support.servers import stdio
from tests.support.waiting import eventually


def count(name, method="tools/call", outcome="ok", server="a", calls=1, seconds=0):
    kind = {"agent": "x", "server": server, "method": method, "name": name, "outcome": outcome}
    return CallCount(**kind, calls=calls, seconds=seconds, last=0)


def test_an_agents_calls_are_shown_and_the_suggested_access_covers_only_them(cli, offline, account, kube, operator):
    kube.server("a", **stdio())
    kube.server("time", **time_server())
    polite = {"servers": ["a"], "tools": ["e*"], "when": 'args.text == "hi"'}
    kube.agent("triage", access=[{"servers": ["*"], "readOnly": True}, polite])
    for name, kind in (("a", "McpServer"), ("time", "McpServer"), ("triage", "McpAgent")):
        wait_for(kube, name, kind=kind)
    assert "No call of McpAgent triage is known" in cli("usage", "--as=triage", "--suggest", code=1).output
    triage, now = Gateway.of_agent(kube, "triage"), ("time", "get_current_time", {"timezone": "UTC"})
    triage.text("a", "echo", {"text": "hi"})
    triage.text(*now)
    assert triage.call("a", "pid").is_error
    Gateway.of(kube).text("a", "pid")

    shown = cli("usage")
    assert [line.split()[:-3] for line in shown.stdout.splitlines()[1:]] == [
        ["(shared", "token)", "a", "pid", "1", "0", "0"],
        ["triage", "a", "echo", "1", "0", "0"],
        ["triage", "a", "pid", "1", "0", "1"],
        ["triage", "time", "get_current_time", "1", "0", "0"],
    ]
    assert "Counted since 20" in shown.stderr
    items = json.loads(cli("usage", "--as=triage", "--by=server", "-o=json").stdout)["items"]
    assert {each["server"]: each["outcomes"] for each in items} == {"a": {"ok": 1, "refused": 1}, "time": {"ok": 1}}
    assert yaml.safe_load(cli("usage", "--suggest").stdout) == {"access": [{"servers": ["a"], "tools": ["pid"]}]}

    suggested = cli("usage", "--as=triage", "--suggest").stdout
    print(shown.output, suggested)
    assert "# Counted since" in suggested
    assert "# No rule is added for refused calls: pid of a." in suggested
    assert yaml.safe_load(suggested)["access"] == [
        polite | {"tools": ["echo"]},
        {"servers": ["time"], "tools": ["get_current_time"], "readOnly": True},
    ]
    kube.patch("McpAgent", "triage", {"spec": yaml.safe_load(suggested)})
    eventually(lambda: triage.tool_names() == ["a__echo", "time__get_current_time"])
    assert triage.text(*now)

    own_secret = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": ["triage-mcp-agent"]}
    reader = account("reader", [{"apiGroups": ["mcp-operator.dev"], "resources": ["*"], "verbs": ["get"]}, own_secret])
    assert '"default-mcp-usage" is forbidden' in offline("usage", f"--kubeconfig={reader.kubeconfig}", code=1).output


def test_a_call_to_a_server_that_never_listed_its_tools_stops_no_suggestion(cli, kube, operator):
    kube.server("a", **stdio())
    kube.server("broken", command="/no/such/program")
    kube.agent("triage", access=[{"servers": ["*"], "readOnly": True}, {"servers": ["*"], "tools": ["pid"]}])
    wait_for(kube, "a")
    wait_for(kube, "broken", reason="PreflightFailed")
    wait_for(kube, "triage", kind="McpAgent")
    triage = Gateway.of_agent(kube, "triage")
    triage.text("a", "pid")
    assert not triage.answers("broken", "pid")
    suggested = cli("usage", "--as=triage", "--suggest").stdout
    assert yaml.safe_load(suggested) == {"access": [{"servers": ["a"], "tools": ["pid"]}]}


def test_only_running_gateway_pods_are_asked(cli, kube):
    profile = McpProfile.read(kube.profile())
    kube.patch("McpProfile", "default", {"status": {"gateway": {"url": Workload.of_gateway(profile).origin}}}, "status")
    kube.secret("default-mcp-usage", token="a")
    eventually(lambda: kube.find("ServiceAccount", "default"))
    for name, phase in (("running", "Running"), ("pending", "Pending"), ("evicted", "Failed")):
        pod = manifest("Pod", name, spec={"containers": [{"name": "gateway", "image": "a"}]})
        kube.create(pod | {"metadata": {"name": name, "labels": names.own_labels("gateway", "default")}})
        kube.patch("Pod", name, {"status": {"phase": phase}}, "status")
    # No pod is on a node, so none answers. The command names the first one that it has asked.
    assert "The calls to pod running are not known" in cli("usage", code=1).stderr


def test_replicas_add_up_and_the_period_names_the_newest():
    reports = [UsageReport(since=at, now=3 * 3600, counts=[count("echo", calls=2, seconds=at)]) for at in (0, 60)]
    usage = Usage(reports, ["The calls to pod c are not known."])
    [total] = totals(usage.counts, ["tool"])
    assert (total.calls, total.mean_ms) == (4, 15_000)
    assert usage.period.startswith(
        "Counted since 1970-01-01T00:00:00Z (3h) by 2 of 3 gateway replicas, the newest since 1970-01-01T00:01:00Z."
    )


def test_prompts_resources_and_unknown_methods_are_covered():
    calls = [
        count("greet", "prompts/get"),
        count("db://t?", "resources/read"),
        count("", "resources/list"),
        count("", OTHER, server="b"),
        count(OTHER, server="c"),
        count(OTHER, outcome="error", server="d"),
    ]
    assert least_access(calls, EVERYTHING).access == [
        {"servers": ["b"]},
        {"servers": ["a"], "prompts": ["greet"], "resources": ["db://t[?]*"]},
        {"servers": ["c"], "tools": ["*"]},
    ]
    many = least_access([count(f"tool{n}") for n in range(300)], EVERYTHING).access
    assert [len(AccessRule.model_validate(rule).tools) for rule in many] == [256, 44]


TOOLS = ["get", "get_all", "get*", "put", "[p]ut"]
RULES = st.fixed_dictionaries(
    {"servers": st.sampled_from([["a"], ["*"], ["b"]])},
    optional={
        "tools": st.sampled_from([["get*"], ["put"], ["*"]]),
        "prompts": st.just(["*"]),
        "readOnly": st.booleans(),
        "when": st.sampled_from(["args.n == 1", "args.n == 2"]),
    },
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(RULES, min_size=1, max_size=4), st.sets(st.sampled_from(TOOLS)))
def test_the_suggestion_grants_what_is_granted_now_of_the_called_tools_and_no_more(rules, called):
    def granted(written):
        access = server_access([AccessRule.model_validate(rule) for rule in written], "a")
        cases = ((tool, hint, n) for tool in TOOLS for hint in (True, False) for n in range(3))
        return {
            (tool, hint, n)
            for tool, hint, n in cases
            if access.judge_tool(tool, {"annotations": {"readOnlyHint": hint}}, lambda _, n=n: {"n": n}, {}).granted
        }

    suggested = least_access(map(count, called), [AccessRule.model_validate(rule) for rule in rules]).access
    assert granted(suggested) == {case for case in granted(rules) if case[0] in called}
