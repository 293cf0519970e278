"""Adding, removing, enabling and disabling one server by its name, as the CLI does.

These use the editor's plans, but take no Lease and read no profile, so that they need no more rights than kubectl.
"""

from dataclasses import dataclass

from mcp_operator.api.base import Body
from mcp_operator.api.secret_usage import users_of
from mcp_operator.api.server import McpServer
from mcp_operator.importing.credentials import move_credentials
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.kinds import SERVERS
from mcp_operator.manage import credentials
from mcp_operator.manage.editing import servers
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.snapshot import StoredServer
from mcp_operator.manage.errors import NotFoundError
from mcp_operator.manage.resources import read_body, read_servers


@dataclass(frozen=True)
class Addition:
    """A server to add, with references in place of its literal credentials, and the Secret that holds them."""

    server: McpServer
    secret: Body | None

    @classmethod
    def of(cls, server: McpServer) -> "Addition":
        spec, values = move_credentials(server.spec, credentials.secret_name(server.name))
        secret = credentials.secret_body(server.namespace, server.name, values) if values else None
        return cls(McpServer(metadata=server.metadata, spec=spec), secret)


@dataclass(frozen=True)
class Removal:
    remaining_profiles: tuple[str, ...] = ()  # if there are any, the McpServer stays
    deleted_secret: str = ""
    note: str = ""  # why its Secret stays


async def read_stored(kube: KubeClient, namespace: str, name: str) -> StoredServer:
    return StoredServer.of(await read_body(kube, SERVERS, namespace, name))


async def add_server(kube: KubeClient, addition: Addition) -> McpServer:
    plan, server = EditPlan(), addition.server
    servers.add(plan, await read_servers(kube, server.namespace), server, filter(None, [addition.secret]))
    return McpServer.read((await plan.store(kube, server.namespace)).objects[-1])


async def remove_server(kube: KubeClient, stored: StoredServer, profile: str | None = None) -> Removal:
    """With a `profile`, a server that is in others too only leaves that one."""
    plan, server = EditPlan(), stored.server
    if profile is not None and profile not in server.spec.profiles:
        listed = ", ".join(server.spec.profiles)
        raise NotFoundError(f"{server.name} is not in profile {profile}. It is in: {listed}.")
    remaining = servers.remove(plan, stored, profile)
    for cleanup in (await plan.store(kube, server.namespace, verb="patch")).cleanups:
        if cleanup.deleted:
            return Removal(deleted_secret=cleanup.secret)
        if cleanup.users:
            return Removal(note=f"The Secret {cleanup.secret} stays, as it is used by {', '.join(cleanup.users)}.")
        if users_of(cleanup.secret, [stored.body]):
            return Removal(note=f"The Secret {cleanup.secret} stays: {cleanup.failure}")
    return Removal(remaining)


async def set_enabled(kube: KubeClient, stored: StoredServer, enabled: bool) -> McpServer:
    plan = EditPlan()
    servers.set_enabled(plan, stored, enabled)
    written = (await plan.store(kube, stored.server.namespace, verb="patch")).objects
    return McpServer.read(written[0]) if written else stored.server
