"""The listener for the provider's redirect."""

import aiohttp
import pytest
from yarl import URL

from mcp_operator.manage.login.redirect import RedirectListener


@pytest.mark.parametrize("path", ["", "/", "/callback"])
async def test_port_0_becomes_the_port_that_is_listened_on(path):
    listener = RedirectListener(f"http://127.0.0.1:0{path}")
    try:
        port = URL(listener.uri).explicit_port
        assert port
        assert listener.uri == f"http://127.0.0.1:{port}{path}"
        await listener.start("expected")
        async with aiohttp.request("GET", f"{listener.uri}?state=expected&code=a") as response:
            assert response.status == 200
        assert URL(await listener.address()).query["code"] == "a"
    finally:
        listener.close()
