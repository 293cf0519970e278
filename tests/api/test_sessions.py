"""`sessions` keeps the difference between unset and `Shared`, from a manifest to a relay of either release."""

from typing import get_args

import pytest

from mcp_operator.api.server import McpServerSpec, ProtocolVersion
from mcp_operator.contract.config import HttpTarget, Upstream
from mcp_operator.relay.protocol import frames

URL = "https://mcp.example.com/mcp"


@pytest.mark.parametrize(
    ("body", "sessions"),
    [
        ({"command": "serve"}, "Shared"),
        ({"command": "serve", "sessions": "PerClient"}, "PerClient"),
        ({"url": URL}, "PerClient"),
        ({"url": URL, "sessions": "Shared"}, "Shared"),
    ],
)
def test_sessions_reads_as_what_applies_and_is_written_as_it_was_declared(body, sessions):
    spec = McpServerSpec(**body)
    assert (spec.sessions, spec.to_body()) == (sessions, body)
    assert McpServerSpec.model_validate(spec.model_dump()) == spec


def test_every_version_that_the_relay_offers_can_be_pinned():
    assert get_args(ProtocolVersion) == (*frames.LEGACY_VERSIONS, frames.MODERN_VERSION)


@pytest.mark.parametrize("settings", [{}, {"sessions": "Shared"}, {"watch_tools": True}])
def test_an_unchanged_manifest_has_the_revision_that_the_first_release_computes(settings):
    upstream = Upstream(target=HttpTarget(kind="streamable-http", url=URL), **settings)
    assert upstream.revision == "8385e6d0a5b3e092"
    assert Upstream.unpack(upstream.pack()) == upstream
