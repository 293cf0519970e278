"""Agents that go on calling while a test changes something, and remember every failure and every tool that they saw."""

import asyncio
import threading
from collections import Counter
from contextlib import AsyncExitStack

from tests.support.gateway import all_tools, connect
from tests.support.waiting import eventually


class Callers:
    """One client of each protocol era for each server. A call is open for most of the time."""

    def __init__(self, gateway, *servers, seconds=0.2):
        self.calls, self.failures, self.descriptions = Counter(), [], set()
        self._gateway, self._servers, self._seconds = gateway, servers, seconds
        self._stop = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))

    def __enter__(self):
        self._thread.start()
        self.wait_for_more()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def wait_for_more(self):
        before = self.calls.copy()
        eventually(lambda: all(self.calls[server] > before[server] + 2 for server in self._servers))

    async def _run(self):
        eras = ({}, {"mode": "legacy"})
        await asyncio.gather(*(self._keep_calling(server, era) for server in self._servers for era in eras))

    async def _keep_calling(self, server, era):
        while not self._stop.is_set():
            try:
                async with AsyncExitStack() as stack:
                    url, token = self._gateway.route(server), self._gateway.token
                    client = await stack.enter_async_context(connect(url, token, **era))
                    while not self._stop.is_set():
                        self.descriptions.update(tool.description for tool in await all_tools(client))
                        result = await client.call_tool("sleep", {"seconds": self._seconds})
                        self.calls[server] += 1
                        if result.is_error:
                            self.failures.append((server, result.content[0].text))
                            await asyncio.sleep(self._seconds)
            except Exception as error:  # noqa: BLE001 (whatever an agent would see)
                self.calls[server] += 1
                self.failures.append((server, repr(error)))
                await asyncio.sleep(self._seconds)
