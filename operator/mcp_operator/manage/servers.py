"""Adding, removing, enabling and disabling one server."""

from dataclasses import dataclass

from mcp_operator.api.base import Body
from mcp_operator.api.secret_usage import users_of
from mcp_operator.api.server import McpServer
from mcp_operator.importing.credentials import move_credentials
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import PROFILES, SECRETS, SERVERS
from mcp_operator.manage import credentials
from mcp_operator.manage.errors import ManageError, NotFoundError
from mcp_operator.manage.resources import read_servers


@dataclass(frozen=True)
class Addition:
    server: McpServer  # with references in place of literal credentials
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


async def add_server(kube: KubeClient, addition: Addition) -> McpServer:
    """The Secret comes first, so that the server never starts without it, or with an older one's contents."""
    server, secret = addition.server, addition.secret
    others = await read_servers(kube, server.namespace)
    _check_names(server, others)
    if secret is None:
        return McpServer.read(await kube.create(SERVERS, server.manifest()))
    await kube.create(SERVERS, server.manifest(), dry_run=True)
    await _create_secret(kube, server, secret)
    try:
        return McpServer.read(await kube.create(SERVERS, server.manifest()))
    except ApiError as error:
        if not error.overloaded:  # without a clear refusal, the server may be there after all
            await kube.delete(SECRETS, server.namespace, secret["metadata"]["name"])
        raise


async def remove_server(kube: KubeClient, server: McpServer, profile: str | None = None) -> Removal:
    """With a `profile`, a server that is in others too only leaves that one."""
    if profile is not None and profile not in server.spec.profiles:
        listed = ", ".join(server.spec.profiles)
        raise NotFoundError(f"{server.name} is not in profile {profile}. It is in: {listed}.")
    remaining = tuple(each for each in server.spec.profiles if profile not in (None, each))
    if remaining:
        patch = [
            {"op": "test", "path": "/spec/profiles", "value": server.spec.profiles},
            {"op": "replace", "path": "/spec/profiles", "value": remaining},
        ]
        await kube.patch(SERVERS, server.namespace, server.name, patch)
        return Removal(remaining)
    await kube.delete(SERVERS, server.namespace, server.name, preconditions={"uid": server.metadata.uid})
    return await _delete_secret(kube, server)


async def set_enabled(kube: KubeClient, server: McpServer, enabled: bool) -> McpServer:
    if server.spec.enabled == enabled:
        return server
    return McpServer.read(await kube.patch(SERVERS, server.namespace, server.name, {"spec": {"enabled": enabled}}))


def _check_names(server: McpServer, others: list[McpServer]) -> None:
    for other in others:
        if other.name == server.name:
            raise ManageError(
                f"The McpServer {server.name} exists already. Choose another name, remove it first, "
                f"or change it with: kubectl edit mcpsrv {server.name}"
            )
        if other.server_name == server.server_name and {*other.spec.profiles} & {*server.spec.profiles}:
            raise ManageError(
                f"The McpServer {other.name} holds the serverName {server.server_name}. Choose another --server-name."
            )


async def _create_secret(kube: KubeClient, server: McpServer, secret: Body) -> None:
    try:
        await kube.create(SECRETS, secret)
    except ApiError as error:
        if error.status != 409:
            raise
        name = secret["metadata"]["name"]
        raise ManageError(
            f"The Secret {name} exists already, and may hold the only copy of a credential. Refer to it, as in "
            f"cred:{name}/KEY, or delete it with: kubectl delete secret {name} -n {server.namespace}"
        ) from error


async def _delete_secret(kube: KubeClient, server: McpServer) -> Removal:
    name = credentials.secret_name(server.name)
    try:
        secret = await kube.get(SECRETS, server.namespace, name)
        if secret is None or not credentials.belongs_to(secret, server.name):
            return Removal()
        servers = await kube.list_all(SERVERS, server.namespace)
        others = [each for each in servers if each["metadata"]["uid"] != server.metadata.uid]
        if users := users_of(name, [*others, *await kube.list_all(PROFILES, server.namespace)]):
            return Removal(note=f"The Secret {name} stays, as it is used by {', '.join(users)}.")
        await kube.delete(SECRETS, server.namespace, name, preconditions={"uid": secret["metadata"]["uid"]})
    except ApiError as error:
        if error.status != 403:
            raise
        used = users_of(name, [server.manifest()])
        return Removal(note=f"The Secret {name} stays, as you may not delete it or list what uses it." if used else "")
    return Removal(deleted_secret=name)
