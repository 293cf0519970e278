"""A gateway's side of a login, where the operator is absent or its Secret is out of date."""

import asyncio

import pytest

from mcp_operator.contract.config import AccessToken
from mcp_operator.contract.login import Login, LoginClient, LoginSpec, TokenUpdate
from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.transports.http_pool import HttpPool
from mcp_operator.relay.upstream import login

EXPIRED = AccessToken(value="old", issued_at=1, expires_at=2)
NEXT = AccessToken(value="new", serial=2, issued_at=2)


async def test_requests_wait_for_the_operator_then_fail_and_work_again_once_it_is_back(monkeypatch):
    monkeypatch.setattr(login, "_WAIT_SECONDS", 0.01)
    auth = login.LoginAuth(EXPIRED)
    with pytest.raises(UpstreamError, match="operator has not sent"):
        await auth.authorization()
    monkeypatch.undo()
    waiting = asyncio.create_task(auth.authorization())
    await asyncio.sleep(0)
    assert (waiting.done(), auth.wanted_serial) == (False, 2)
    auth.accept(NEXT)
    auth.accept(EXPIRED)  # from a volume that lags behind
    assert await waiting == "Bearer new"


async def test_a_refresh_token_from_an_older_copy_of_the_secret_is_not_used():
    logins = login.Logins(HttpPool(), tasks := Tasks())
    auth = logins.auth("a", "id", NEXT)
    client = LoginClient(issuer="", token_url="", id="")
    old = Login(id="id", spec=LoginSpec(url=""), client=client, resource="", access_token=EXPIRED, refresh_token="used")
    state = await logins.update("", TokenUpdate(server="a", login="id", access_token=EXPIRED, refresh=old))
    assert "older copy" in state.result.ended
    assert (len(tasks), auth.token) == (0, NEXT)
