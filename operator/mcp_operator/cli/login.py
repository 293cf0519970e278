"""`login` and `logout`."""

import sys
from typing import TYPE_CHECKING

import click

from mcp_operator.cli.arguments import SERVER, Named, timeout_option, wait_option
from mcp_operator.cli.options import cluster_options, repeated_flags
from mcp_operator.cli.outcome import await_ready, warn_of_gitops
from mcp_operator.cli.output import say, warn
from mcp_operator.cli.session import in_cluster

if TYPE_CHECKING:
    from mcp_operator.api.server import McpServer
    from mcp_operator.kube.client import KubeClient
    from mcp_operator.manage.login.redirect import RedirectListener


@click.command()
@click.argument("server", type=SERVER, metavar="NAME")
@click.option("--no-browser", is_flag=True, help="Only print the address, and also take the redirect's when pasted.")
@click.option("--scope", "scopes", multiple=True, metavar="SCOPE", help="One more scope to ask for. Repeatable.")
@click.option("--redirect-uri", default="", metavar="URI", help="The one that the client in spec.oauth is set up with.")
@wait_option
@timeout_option
@cluster_options
def login(
    server: Named, no_browser: bool, scopes: tuple[str, ...], redirect_uri: str, wait: bool, timeout: float
) -> None:
    """Sign in to a remote server that takes an OAuth login.

    Every agent that uses the server then acts as that account.
    """
    from mcp_operator.manage.resources import read_server

    async def work(kube: "KubeClient", namespace: str) -> bool:
        found = await read_server(kube, namespace, server.name)
        signed_in = await _sign_in(kube, found, no_browser, scopes, redirect_uri)
        return not wait or await _await_connection(kube, signed_in, timeout)

    if not in_cluster(work):
        raise SystemExit(1)


@click.command()
@click.argument("server", type=SERVER, metavar="NAME")
@cluster_options
def logout(server: Named) -> None:
    """Revoke a server's login, and delete it."""

    async def work(kube: "KubeClient", namespace: str) -> None:
        if not await sign_out(kube, namespace, server.name):
            say(f"mcpserver/{server.name} has no login in namespace {namespace}")

    in_cluster(work)


async def sign_out(kube: "KubeClient", namespace: str, server: str) -> bool:
    """Returns whether there was a login."""
    from mcp_operator.manage.login.sign_out import log_out

    if not (done := await log_out(kube, namespace, server)):
        return False
    say(f"secret/{done.secret} deleted" + f", and its tokens revoked at {done.issuer}" * done.revoked)
    if done.caveat:
        warn(done.caveat)
    return True


async def offer_login(kube: "KubeClient", server: "McpServer", timeout: float) -> bool:
    """For a new server that isn't ready. Returns whether a login has made it so."""
    from mcp_operator.manage.resources import read_server, wants_login

    server = await read_server(kube, server.namespace, server.name)
    if not wants_login(server):
        return False
    if not (sys.stdin.isatty() and click.confirm("Sign in now?", default=True, err=True)):
        say(f"Next: kubectl mcp login {server.name}{repeated_flags()}", err=True)
        return False
    return await _await_connection(kube, await _sign_in(kube, server), timeout)


async def _sign_in(
    kube: "KubeClient",
    server: "McpServer",
    no_browser: bool = False,
    scopes: tuple[str, ...] = (),
    redirect_uri: str = "",
) -> "McpServer":
    import threading
    import webbrowser

    from mcp_operator.api import names
    from mcp_operator.manage.login.sign_in import begin_login

    pending = await begin_login(kube, server, scopes, redirect_uri)
    try:
        asked = f", with the scopes {', '.join(pending.scopes)}" if pending.scopes else ""
        say(f"Every agent that uses {server.name} will act as the account that you sign in with{asked}.", err=True)
        say(f"Sign in at {pending.issuer}:\n\n{pending.url}\n", err=True)
        if no_browser or sys.stdin.isatty():
            say(
                "A browser on another machine ends on a page that doesn't load. Paste that page's address here.",
                err=True,
            )
            _read_pasted(pending.redirect)
        if not no_browser:  # a text-mode browser doesn't return until it is closed
            threading.Thread(target=webbrowser.open, args=[pending.url], daemon=True).start()
        signed_in = await pending.finish(kube)
    finally:
        pending.redirect.close()
    say(f"secret/{names.login_secret(server.name)} stored")
    if not server.spec.oauth:
        say(f"mcpserver/{server.name} now has oauth.flow: Login")
        warn_of_gitops(server)
    return signed_in


def _read_pasted(redirect: "RedirectListener") -> None:
    import asyncio
    import threading
    from contextlib import suppress

    loop = asyncio.get_running_loop()

    def offer(line: str) -> None:
        if line.strip() and not redirect.offer(line):
            warn("That is not the address that this login ends on. Paste all of it, with its code and state.")

    def read() -> None:
        # Unbuffered, because a thread that waits in sys.stdin holds a lock that Python needs to exit.
        with suppress(OSError, RuntimeError), open(0, "rb", buffering=0, closefd=False) as lines:
            for line in lines:
                loop.call_soon_threadsafe(offer, line.decode(errors="replace"))

    threading.Thread(target=read, daemon=True).start()


async def _await_connection(kube: "KubeClient", server: "McpServer", timeout: float) -> bool:
    """A login changes no spec, so a status from before it still looks current."""
    from mcp_operator.api.conditions import Reason
    from mcp_operator.cli.outcome import FIRST_STATUS_SECONDS
    from mcp_operator.manage.resources import headline, is_current, read_server, wait_until, wants_login

    before = server.status

    def is_news(now: "McpServer") -> bool:
        is_same = now.status == before and wants_login(now)
        return is_current(now) and not is_same and headline(now)[0] != Reason.LOGIN_REQUIRED

    server = await read_server(kube, server.namespace, server.name)
    return await await_ready(
        kube, [await wait_until(kube, server, is_news, min(timeout, FIRST_STATUS_SECONDS))], timeout
    )
