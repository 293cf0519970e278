"""What a stopping replica is told of who may use what, in place of its Secret."""

import gzip

from mcp_operator.contract.config import GatewayConfig, ProfileConfig, ShareConfig, Token, ToolPolicy
from mcp_operator.contract.policy_update import PolicyUpdate
from tests.relay.stage import agent_config, remote

ALL = {"servers": ["*"]}


def config(era, **upstreams):
    """Every secret in it has the word `secret`, and those of one `era` are equal."""
    profile = ProfileConfig(
        name="default",
        tokens=[Token(value=f"{era}-secret-shared")],
        servers={name: name for name in upstreams},
        agents={"one": agent_config(f"{era}-secret-agent", ALL)},
        usage_token=f"{era}-secret-usage",
        shares={"a": ShareConfig(key=f"{era}-secret-share", rules=[{"namespaces": ["*"]}])},
        filters={"a": {"prompts": {"deny": ["*"]}}},
    )
    return GatewayConfig(upstreams=upstreams, profiles={"": profile}, state_token="secret-state")


def server(**settings):
    return remote("http://127.0.0.1:1/secret", headers={"Authorization": "secret"}, settings=settings)


def after(loaded, wanted):
    return PolicyUpdate.unpack(PolicyUpdate.of(wanted).pack()).applied_to(loaded)


def test_it_holds_no_secret_and_changes_nothing_that_is_the_same():
    loaded = config("old", a=server())
    assert b"secret" not in gzip.decompress(PolicyUpdate.of(loaded).pack())
    assert after(loaded, loaded) == loaded


def test_what_was_rotated_ends_and_no_digest_becomes_a_secret():
    profile = after(config("old", a=server()), config("new", a=server())).profiles[""]
    assert {token.value for token in (*profile.tokens, *profile.agents["one"].tokens)} == {""}
    assert (profile.usage_token, profile.shares) == ("", {})


def test_servers_are_narrowed_or_dropped_and_keep_their_connections():
    narrowed = ToolPolicy(deny=["erase"])
    wanted = config("old", a=server(tools=narrowed, restart="later"), added=server())
    applied = after(config("old", a=server(), removed=server()), wanted)
    assert applied.upstreams == {"a": server(tools=narrowed)}
    assert (applied.profiles[""].servers, list(applied.profiles[""].stopped)) == ({"a": "a"}, ["added"])
