"""What the token in a consumer's gateway Secret opens, for someone who uses it without that gateway."""

import json
from contextlib import asynccontextmanager

import aiohttp
import pytest

from mcp_operator.contract.sharing import share_token
from mcp_operator.relay import limits
from tests.relay.agents import until
from tests.relay.borrowing import KEY, list_tools, refusal, share
from tests.support.relays import TOKEN

OURS = share_token(KEY, "team-a")
READ_ONLY = {"namespaces": ["team-a"], "readOnly": True}
CALL = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "other"}}


@pytest.fixture
async def owner(stage):
    list_tools(stage)
    await stage.serve(a=stage.puppet(), b=stage.puppet(name="b"))
    share(stage, READ_ONLY, {"namespaces": ["team-b"]}, {"namespaces": ["team-c"], "fieldOfALaterRelease": 1})
    return stage


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@asynccontextmanager
async def tunnel(owner):
    async with owner.http.ws_connect(f"{owner.origin}/shares/a", headers=bearer(OURS)) as socket:
        await exchange(socket, {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {}})
        yield socket


async def send(socket, frame):
    await socket.send_bytes(b"null\t%b\n" % json.dumps(frame).encode())


async def exchange(socket, frame):
    """None if the owner closes the tunnel."""
    await send(socket, frame)
    message = await socket.receive()
    return json.loads(message.data.partition(b"\t")[2]) if message.type is aiohttp.WSMsgType.BINARY else None


async def test_every_other_door_gives_the_same_answer(owner):
    renamed = OURS.replace("team-a", "team-b")
    others = [renamed, TOKEN, "", "é", *(share_token(KEY, name) for name in ("team-c", "team-d"))]
    answers = set()
    for path, token in [("a", token) for token in others] + [("b", OURS), ("missing", OURS)]:
        async with owner.http.get(f"{owner.origin}/shares/{path}", headers=bearer(token)) as response:
            answers.add((response.status, await response.text()))
    assert [status for status, _ in answers] == [401]
    for path in ("/mcp", "/servers/a/mcp", "/search/mcp"):
        async with owner.http.post(owner.origin + path, headers=bearer(OURS), json=CALL | {"id": 1}) as response:
            assert response.status == 401


async def test_the_owner_judges_every_frame(owner):
    async with tunnel(owner) as socket:
        assert "read-only" in refusal(await exchange(socket, CALL | {"id": 1}))
    for malformed in (CALL, CALL | {"id": 1, "Method": "ping"}, [CALL | {"id": 1}], CALL | {"id": {}}):
        async with tunnel(owner) as socket:
            assert await exchange(socket, malformed) is None
    assert owner.journal("tools/call") == []


async def test_a_new_key_closes_the_tunnels_of_the_old(owner):
    async with tunnel(owner) as socket:
        share(owner, READ_ONLY, key="another")
        assert (await socket.receive()).type is not aiohttp.WSMsgType.BINARY


async def test_one_namespace_holds_a_bounded_part_of_the_owners_memory_and_sessions(owner, monkeypatch):
    monkeypatch.setattr(limits, "CONSUMER_BYTES", limits.MIB)
    monkeypatch.setattr(limits, "SHARE_TUNNELS", 4)
    wait, _ = owner.latch()
    arguments = {"steps": [{"touch": str(owner.folder / "began")}, wait], "padding": "x" * 600_000}
    large = CALL | {"id": 1, "params": {"name": "play", "arguments": arguments}}
    async with tunnel(owner) as first, tunnel(owner) as second:
        await send(first, large)
        await until((owner.folder / "began").exists)
        with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
            await owner.http.ws_connect(f"{owner.origin}/shares/a", headers=bearer(OURS))
        reply = await exchange(second, large)
        assert reply is None or "too many large calls" in reply["error"]["message"]
