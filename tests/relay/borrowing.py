"""Two gateways in the test's own loop: the owner of the server `a`, and a consumer of its share."""

import json

from mcp_operator.contract.config import ShareConfig
from mcp_operator.contract.sharing import share_token
from tests.relay.puppet import TOOLS
from tests.relay.stage import remote

KEY = "key-of-the-share"
WHOLE = {"namespaces": ["team-*"]}


def share(owner, *rules, key=KEY):
    owner.admit({}, shares={"a": ShareConfig(key=key, rules=rules)})


def borrowed(owner, namespace="team-a", key=KEY, **settings):
    headers = {"Authorization": f"Bearer {share_token(key, namespace)}"}
    return remote(f"{owner.origin}/shares/a", settings=settings, headers=headers, is_share=True)


def list_tools(owner, **changes):
    """Has the puppet list `play` as read-only, and `other` as not."""
    tools = [TOOLS[0] | {"annotations": {"readOnlyHint": True}} | changes, TOOLS[1]]
    (owner.folder / "a.json").write_text(json.dumps({"tools/list": {"tools": tools}}))


async def lend(owner, consumer, *rules, upstream=None):
    list_tools(owner)
    await owner.serve(a=upstream or owner.puppet())
    share(owner, *rules or [WHOLE])
    await consumer.serve(a=borrowed(owner))


def refusal(reply):
    assert reply["result"]["isError"]
    return reply["result"]["content"][0]["text"]
