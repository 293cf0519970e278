"""The table of reasons, and reading what a newer release stored."""

from mcp_operator.api.conditions import Reason
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.reasons import MEANINGS, meaning_of
from mcp_operator.api.server import McpServer


def test_every_reason_has_a_meaning_and_an_unknown_one_is_a_failure():
    assert set(MEANINGS) == set(Reason)
    assert meaning_of("FromANewerRelease").failed


def test_a_profile_with_an_unknown_field_says_so_and_keeps_its_other_fields():
    profile = McpProfile.read({"metadata": {"name": "a"}, "spec": {"formats": ["claude"], "future": True}})
    assert (profile.invalid, profile.spec.formats) == ("spec.future: there is no such field", ("claude",))


def test_an_unknown_value_in_a_status_is_dropped_and_the_rest_is_kept():
    status = {"state": "future", "drift": {"reason": "future"}, "lastHandledHeal": "reconnect@1"}
    for model, spec in ((McpServer, {"command": "npx"}), (McpProfile, {})):
        resource = model.read({"metadata": {"name": "a"}, "spec": spec, "status": status})
        assert (resource.invalid, resource.status.to_body()) == ("", {"lastHandledHeal": "reconnect@1"})
