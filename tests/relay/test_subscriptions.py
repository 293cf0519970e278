"""The gateway's `subscriptions/listen` with a server of 2026-07-28, which the server may end or refuse."""

import asyncio

import pytest
from aiohttp import web

from tests.relay.agents import until
from tests.relay.stage import remote
from tests.relay.vendor import event, open_stream, rpc_error
from tests.servers.simple import META, MODERN
from tests.servers.stateful import Stateful

UPDATED = "notifications/resources/updated"


class Publisher:
    """`streams` has a queue for each open subscription. It takes a frame to send, or None to end the response."""

    def __init__(self):
        self.server = Stateful([MODERN], server_discover=self.discover)
        self.streams, self.listens, self.refusals = [], 0, 0
        self.is_down = self.ends_at_once = False

    async def discover(self, frame):
        return {"supportedVersions": [MODERN], "capabilities": {"tools": {}, "resources": {"subscribe": True}}}

    async def __call__(self, request):
        frame = await request.json()
        if self.is_down:
            self.refusals += 1
            return web.Response(status=502)
        if frame["method"] != "subscriptions/listen":
            return await self.server(request)
        self.listens += 1
        if "note://refused" in frame["params"]["notifications"]["resourceSubscriptions"]:
            return rpc_error(frame["id"], "Not that one")
        if self.ends_at_once:
            await asyncio.sleep(0.05)  # a network's delay
        response = await open_stream(request)
        tag = {"_meta": {f"{META}subscriptionId": frame["id"]}}
        sent = {"method": "notifications/subscriptions/acknowledged", "params": tag}
        self.streams.append(outgoing := asyncio.Queue())
        try:
            while sent:
                await response.write(event({"jsonrpc": "2.0"} | sent).encode())
                sent = None if self.ends_at_once else await outgoing.get()
                sent = sent | {"id": frame["id"]} if sent and "result" in sent else sent
        finally:
            self.streams.remove(outgoing)
        return response

    async def reaches(self, agent):
        await until(lambda: self.streams, timeout=5)
        self.streams[-1].put_nowait({"method": UPDATED, "params": {"uri": "note://a"}})
        return await until(lambda: agent.told(UPDATED), timeout=5)


@pytest.mark.parametrize("sessions", ["Shared", "PerClient"])
async def test_a_subscription_that_the_server_completes_is_renewed_at_once(stage, site, sessions):
    await stage.serve(a=remote(await site(publisher := Publisher()), settings={"sessions": sessions}))
    agent = await stage.agent()
    async with agent.listening("note://a"):
        publisher.streams[0].put_nowait({"result": {}})
        await until(lambda: publisher.listens == 2, timeout=5)
        assert await publisher.reaches(agent)


async def test_the_subscriptions_of_a_clients_own_session_outlast_an_outage(stage, site, hurried):
    await stage.serve(a=remote(await site(publisher := Publisher()), settings={"sessions": "PerClient"}))
    agent = await stage.agent()
    async with agent.listening("note://a"):
        publisher.is_down = True
        publisher.streams[0].put_nowait(None)
        await until(lambda: publisher.refusals > 8)
        publisher.is_down = False
        assert await publisher.reaches(agent)


async def test_a_refused_resource_does_not_interrupt_another_clients_subscription(stage, site):
    await stage.serve(a=remote(await site(publisher := Publisher())))
    agent, other = await stage.agent(), await stage.agent()
    async with agent.listening("note://a"):
        assert "error" in await other.request("resources/subscribe", {"uri": "note://refused"})
        assert await publisher.reaches(agent)


async def test_a_server_that_ends_each_subscription_at_once_is_not_asked_without_pause(stage, site):
    await stage.serve(a=remote(await site(publisher := Publisher())))
    publisher.ends_at_once = True
    async with (await stage.agent()).listening("note://a"):
        with pytest.raises(AssertionError):
            await until(lambda: publisher.listens > 4, timeout=1)
