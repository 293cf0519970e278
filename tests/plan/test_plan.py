import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.plan.namespace import FILES_BUDGET, ProfileContext, plan_namespace

seeded = settings(derandomize=True, deadline=None, database=None)


def server(name, born=0, generation=1, status=None, **spec):
    metadata = {
        "name": name,
        "uid": name,
        "generation": generation,
        "creationTimestamp": f"2026-01-01T00:00:{born:02}Z",
    }
    return McpServer.read({"metadata": metadata, "spec": {"command": "npx"} | spec, "status": status or {}})


def site(name="default", names=(), ids=(), **spec):
    profile = McpProfile.model_validate({"metadata": {"name": name}, "spec": spec})
    return ProfileContext(profile, "http://gateway", frozenset(names), frozenset(ids))


def size_in_cwd(row, _formats):
    return int(row.cwd or 1)


def plan(servers, sites=None, earlier=None):
    return plan_namespace(servers, sites or [site()], size_in_cwd, earlier)


def refusals(result):
    return {name: admission.refusal.reason for name, admission in result.admissions.items() if admission.refusal}


specs = st.fixed_dictionaries(
    {
        "serverName": st.sampled_from(["a", "b", "c", "gateway"]),
        "profiles": st.lists(st.sampled_from(["default", "all", "missing"]), max_size=3),
        "enabled": st.booleans(),
        "runIn": st.sampled_from(["Cluster", "Agent"]),
        "cwd": st.sampled_from(["", str(FILES_BUDGET // 2)]),
        "born": st.integers(0, 2),
    }
)
namespaces = st.lists(specs, max_size=8).map(lambda found: [server(f"s{i}", **spec) for i, spec in enumerate(found)])
SITES = [site(names=["c"]), site("all", rows="Aggregate")]


@seeded
@given(namespaces, st.randoms())
def test_the_order_of_servers_never_matters(servers, random):
    assert plan(random.sample(servers, len(servers)), SITES) == plan(servers, SITES)


@seeded
@given(namespaces)
def test_no_profile_repeats_a_name_or_outgrows_its_config_map(servers):
    for profile in plan(servers, SITES).profiles.values():
        names = [*profile.context.taken_names, *(row.server_name for row in profile.rows)]
        assert len(names) == len(set(names))
        assert sum(size_in_cwd(row, ()) for row in profile.rows) <= FILES_BUDGET + 1


@seeded
@given(namespaces, specs)
def test_a_newcomer_never_takes_anothers_row(servers, spec):
    before = plan(servers, SITES)
    after = plan([*servers, server("new", **spec)], SITES, before)
    for name, profile in before.profiles.items():
        assert set(profile.rows) <= set(after.profiles[name].rows)


def test_among_newcomers_the_oldest_gets_the_name():
    result = plan([server("a", born=2, serverName="x"), server("b", born=1, serverName="x")])
    assert refusals(result) == {"a": "DuplicateServerName"}


def test_after_a_restart_the_status_says_who_holds_a_name():
    holder = server("young", born=9, serverName="x", status={"serverName": "x", "profiles": ["default"]})
    assert refusals(plan([server("old", serverName="x"), holder])) == {"old": "DuplicateServerName"}


def test_a_row_that_grows_is_refused_in_place_of_its_younger_neighbour():
    neighbour = server("young", born=9, runIn="Agent", cwd=str(FILES_BUDGET // 2))
    before = plan([server("old", runIn="Agent"), neighbour])
    grown = server("old", generation=2, runIn="Agent", cwd=str(FILES_BUDGET - 1))
    assert refusals(plan([grown, neighbour], earlier=before)) == {"old": "ProfileTooLarge"}


def test_an_invalid_server_loses_its_row_and_keeps_its_name():
    rival = server("rival", born=1, serverName="a")
    result = plan([server("a", generation=2, env={"A": "cred:!"}), rival], earlier=plan([server("a"), rival]))
    assert refusals(result) == {"a": "InvalidInput", "rival": "DuplicateServerName"}
    assert result.profiles["default"].rows == ()


def test_the_hand_written_layer_keeps_its_names_and_ids():
    result = plan([server("a"), server("b"), server("c")], [site(names=["a"], ids=["mcpx-b"])])
    assert refusals(result) == {"a": "DuplicateServerName", "b": "IdConflict"}


@pytest.mark.parametrize(("rows", "route"), [("Aggregate", "/mcp"), ("Search", "/search/mcp")])
def test_an_aggregate_profile_has_one_row_beside_those_that_agents_open_themselves(rows, route):
    result = plan([server("a"), server("b"), server("own", runIn="Agent")], [site(rows=rows)])
    assert [(row.server_name, row.url) for row in result.profiles["default"].rows] == [
        ("gateway", (f"http://gateway{route}",)),
        ("own", ()),
    ]


def test_a_clash_with_the_aggregate_row_is_not_blamed_on_the_servers_name():
    refusal = plan([server("a")], [site(rows="Aggregate", names=["gateway"])]).admissions["a"].refusal
    assert "spec.serverName" not in refusal.message
    assert "rows: PerServer" in refusal.message
