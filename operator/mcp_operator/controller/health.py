"""/healthz, /readyz and /metrics."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

Check = Callable[[], list[str]]  # returns what is wrong


@asynccontextmanager
async def serve_health(host: str, port: int, *, live: Check, ready: Check) -> AsyncIterator[None]:
    def probe(check: Check) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def answer(_: web.Request) -> web.Response:
            faults = check()
            return web.Response(status=503 if faults else 200, text="\n".join(faults or ["ok"]) + "\n")

        return answer

    app = web.Application()
    app.router.add_get("/healthz", probe(live))
    app.router.add_get("/readyz", probe(ready))
    app.router.add_get("/metrics", make_aiohttp_handler())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()
