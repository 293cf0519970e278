"""Edits of managed rows, as changes to McpServers. Pure: each adds its writes to a plan, or raises."""

import re
from collections.abc import Collection, Iterator, Sequence

from pydantic import ValidationError

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.server import SERVER_NAME, McpServerSpec
from mcp_operator.kube.kinds import SERVERS
from mcp_operator.manage.credentials import secret_name
from mcp_operator.manage.editing.errors import Code, Fault, FieldError, faults_of
from mcp_operator.manage.editing.merging import destination_change, merge
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.secrets import split_credentials
from mcp_operator.manage.editing.settings import DEFAULTS, Settings, transport_of
from mcp_operator.manage.editing.snapshot import Snapshot, Stored
from mcp_operator.manage.editing.writes import Write


def create(plan: EditPlan, snapshot: Snapshot, given: Settings) -> None:
    profile = snapshot.profile
    taken = {each.server.name for each in snapshot.neighbours} | {write.metadata["name"] for write in plan.writes}
    name = _resource_name(given.server_name, taken)
    start: Body = {} if profile.name == names.DEFAULT_PROFILE else {"profiles": [profile.name]}
    spec, credentials = _edited(start, Settings(), given, name)
    check_name_is_free(snapshot, given.server_name, [profile.name])
    if spec["serverName"] == name:
        del spec["serverName"]
    body = {"metadata": {"name": name, "namespace": profile.namespace}, "spec": spec}
    plan.add(Write(SERVERS, None, body), name, credentials)


def update(plan: EditPlan, snapshot: Snapshot, stored: Stored, given: Settings) -> None:
    server = stored.server
    spec, credentials = _edited(stored.spec, stored.settings, given, server.name)
    if given.server_name not in ("", server.server_name):
        check_name_is_free(snapshot, given.server_name, server.spec.profiles)
    if spec != stored.spec:
        plan.add(Write(SERVERS, stored.body, {"spec": spec}), server.name, credentials)


def set_enabled(plan: EditPlan, stored: Stored, enabled: bool) -> None:
    """With no other check, so that a server with an invalid spec can be switched off too."""
    if stored.server.spec.enabled != enabled:
        plan.writes.append(Write(SERVERS, stored.body, {"spec": stored.spec | {"enabled": enabled}}))


def remove(plan: EditPlan, snapshot: Snapshot, stored: Stored) -> None:
    others = [profile for profile in stored.server.spec.profiles if profile != snapshot.profile.name]
    remaining = {"spec": stored.spec | {"profiles": others}} if others else None
    plan.add(Write(SERVERS, stored.body, remaining), stored.server.name)


def replace_all(plan: EditPlan, snapshot: Snapshot, entries: Sequence[object]) -> None:
    """Entries and servers are paired by serverName."""
    faults, listed = [], set()
    for position, entry in enumerate(entries):
        try:
            given = Settings.read(entry).completed()
            if given.server_name in listed:
                raise FieldError([Fault("serverName", f"{given.server_name} is in the list twice", "taken")])
            listed.add(given.server_name)
            if stored := snapshot.holders.get(given.server_name):
                update(plan, snapshot, stored, given)
            else:
                create(plan, snapshot, given)
        except FieldError as error:
            faults += error.under(f"servers.{position}").faults
    if faults:
        raise FieldError(faults)
    for member in snapshot.members:
        if member.server.server_name not in listed:
            remove(plan, snapshot, member)


def check_name_is_free(snapshot: Snapshot, server_name: str, profiles: Collection[str]) -> None:
    def taken(code: Code, holder: str) -> FieldError:
        return FieldError([Fault("serverName", f"{holder}: choose another name", "taken")], code)

    for server in (each.server for each in snapshot.neighbours):
        if server.server_name == server_name and not set(profiles).isdisjoint(server.spec.profiles):
            raise taken(Code.DUPLICATE_SERVER_NAME, f"the McpServer {server.name} is already called {server_name}")
    layer, row_id = snapshot.layer, names.row_id(server_name)
    if server_name in (layer.server_names if layer else {row.server_name for row in snapshot.external}):
        raise taken(Code.DUPLICATE_SERVER_NAME, f"a hand-written row is already called {server_name}")
    if row_id in (layer.ids if layer else {row.id for row in snapshot.external}):
        raise taken(Code.ID_CONFLICT, f"a hand-written row already has the id {row_id}")


def _edited(spec: Body, stored: Settings, given: Settings, name: str) -> tuple[Body, dict[str, str]]:
    old = stored.in_full()
    is_legal = re.fullmatch(SERVER_NAME, given.server_name or stored.server_name)
    faults = [] if is_legal else [Fault("serverName", "use 1 to 32 letters, digits, _ or -")]
    try:
        changes = merge(stored, given, secret_name(name))
    except FieldError as error:
        raise FieldError([*faults, *error.faults]) from None
    if not changes:
        return spec, {}
    if faults := [*faults, *_faults(_changed(spec, changes), old, old | changes)]:
        raise FieldError(faults)
    changes, credentials = split_credentials(old, changes, name)
    return _changed(spec, changes), credentials


def _changed(spec: Body, changes: Body) -> Body:
    """Defaults and an implied transport are left out, as a person would leave them out."""
    edited = {key: value for key, value in (spec | changes).items() if key not in changes or value != DEFAULTS[key]}
    if changes.get("transport") == transport_of(edited | {"transport": ""}):
        del edited["transport"]
    return edited


def _faults(spec: Body, old: Body, new: Body) -> Iterator[Fault]:
    needed = "command" if new["transport"] == "stdio" else "url"
    if not new[needed] and not spec.get("port"):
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
