"""Edits of McpServers. Pure: each adds its writes to a plan, or raises."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from pydantic import ValidationError

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.server import SERVER_NAME, McpServer, McpServerSpec
from mcp_operator.kube.kinds import SECRETS, SERVERS
from mcp_operator.manage.editing.destination import destination_change
from mcp_operator.manage.editing.errors import Code, Fault, FieldError, faults_of
from mcp_operator.manage.editing.fields import with_changes, with_defaults
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.secrets import command_faults, split_credentials
from mcp_operator.manage.editing.snapshot import Snapshot, StoredServer
from mcp_operator.manage.editing.writes import Write


def add(plan: EditPlan, others: Sequence[McpServer], server: McpServer, secrets: Iterable[Body]) -> None:
    """A server that is complete already. Its Secrets come first, so that it never starts without them."""
    if any(other.name == server.name for other in others):
        message = (
            f"The McpServer {server.name} exists already. Choose another name, remove it first, "
            f"or change it with: kubectl edit mcpsrv {server.name}"
        )
        raise FieldError([Fault("", message, "taken")])
    _check_other_servers(others, server.server_name, server.spec.profiles)
    plan.writes += [*(Write(SECRETS, None, secret) for secret in secrets), Write(SERVERS, None, server.manifest())]


def create(plan: EditPlan, snapshot: Snapshot, fields: Body, marked: Collection[str] = ()) -> None:
    """A new server in the snapshot's profile. `marked` has the paths of values that the user calls secret."""
    profile, server_name = snapshot.profile, fields.get("serverName", "")
    taken = {each.server.name for each in snapshot.neighbours} | {write.metadata["name"] for write in plan.writes}
    name = _resource_name(server_name, taken)
    start: Body = {} if profile.name == names.DEFAULT_PROFILE else {"profiles": [profile.name]}
    spec, credentials = _edited(start, fields | {"serverName": server_name}, name, marked)
    check_name_is_free(snapshot, server_name, [profile.name])
    if spec["serverName"] == name:
        del spec["serverName"]
    body = {"metadata": {"name": name, "namespace": profile.namespace}, "spec": spec}
    plan.add(Write(SERVERS, None, body), name, credentials)


def update(
    plan: EditPlan, snapshot: Snapshot, stored: StoredServer, changes: Body, marked: Collection[str] = ()
) -> None:
    """Sets the fields in `changes`, and keeps all others."""
    if not (changes or marked):
        return
    server = stored.server
    spec, credentials = _edited(stored.spec, changes, server.name, marked)
    if changes.get("serverName", server.server_name) != server.server_name:
        check_name_is_free(snapshot, changes["serverName"], server.spec.profiles)
    if spec != stored.spec:
        plan.add(Write(SERVERS, stored.body, {"spec": spec}), server.name, credentials)


def set_enabled(plan: EditPlan, stored: StoredServer, enabled: bool) -> None:
    """Validates nothing, so that a server with an invalid spec can be switched off too."""
    if stored.server.spec.enabled != enabled:
        plan.writes.append(Write(SERVERS, stored.body, {"spec": stored.spec | {"enabled": enabled}}))


def remove(plan: EditPlan, stored: StoredServer, profile: str | None) -> tuple[str, ...]:
    """With a `profile`, a server that is in others too only leaves that one. Returns the profiles that it stays in."""
    others = [each for each in stored.server.spec.profiles if profile not in (None, each)]
    if others:
        plan.writes.append(Write(SERVERS, stored.body, {"spec": stored.spec | {"profiles": others}}))
    else:
        plan.add(Write(SERVERS, stored.body, None), stored.server.name)
    return tuple(others)


def check_name_is_free(snapshot: Snapshot, server_name: str, profiles: Collection[str]) -> None:
    _check_other_servers([each.server for each in snapshot.neighbours], server_name, profiles)
    layer, row_id = snapshot.layer, names.row_id(server_name)
    if server_name in (layer.server_names if layer else {row.server_name for row in snapshot.external}):
        raise _taken(Code.DUPLICATE_SERVER_NAME, f"a hand-written row is already called {server_name}")
    if row_id in (layer.ids if layer else {row.id for row in snapshot.external}):
        raise _taken(Code.ID_CONFLICT, f"a hand-written row already has the id {row_id}")


def _check_other_servers(others: Iterable[McpServer], server_name: str, profiles: Collection[str]) -> None:
    for other in others:
        if other.server_name == server_name and not set(profiles).isdisjoint(other.spec.profiles):
            raise _taken(Code.DUPLICATE_SERVER_NAME, f"the McpServer {other.name} holds the serverName {server_name}")


def _taken(code: Code, holder: str) -> FieldError:
    return FieldError([Fault("serverName", f"{holder}: choose another name", "taken")], code)


def _edited(spec: Body, changes: Body, name: str, marked: Collection[str]) -> tuple[Body, dict[str, str]]:
    if faults := list(_faults(spec, changes)):
        raise FieldError(faults)
    changes, credentials = split_credentials(with_defaults(spec), changes, name, marked)
    return with_changes(spec, changes), credentials


def _faults(old_spec: Body, changes: Body) -> Iterator[Fault]:
    spec = with_changes(old_spec, changes)
    old = with_defaults(old_spec)
    new = old | changes
    if "serverName" in changes and not re.fullmatch(SERVER_NAME, changes["serverName"]):
        yield Fault("serverName", "use 1 to 32 letters, digits, _ or -")
    yield from command_faults(changes)
    needed = "command" if new["transport"] == "stdio" else "url"
    if not (new[needed] or new["image"] or new["port"] or any((spec.get("serverRef") or {}).values())):
        yield Fault(needed, f"a {new['transport']} server needs a {needed}")
        return
    try:
        McpServerSpec.model_validate(spec | {"serverName": ""})
    except ValidationError as error:
        yield from faults_of(error)
    if move := destination_change(old, new):
        for field in filter(spec.get, ("oauth", "envFrom")):
            message = f"the credentials of {field} don't follow a server to {move}: change it with kubectl or in Git"
            yield Fault(field, message, "give-again")


def _resource_name(server_name: str, taken: Collection[str]) -> str:
    name = stem = re.sub(r"[^a-z0-9]+", "-", server_name.lower()).strip("-") or "server"
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name
