"""A profile as it is at one moment: its rows from both layers, and the revision that an edit is checked against."""

import asyncio
import json
from dataclasses import dataclass
from functools import cached_property

from mcp_operator.api import names
from mcp_operator.api.base import Body, Metadata
from mcp_operator.api.conditions import ConditionType, Reason, ReasonedError
from mcp_operator.api.profile import ExternalRow, McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import PROFILES, SERVERS, Kind
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.editing.fields import with_defaults
from mcp_operator.manage.resources import read_hand_written
from mcp_operator.render.handwritten import Layer, external_rows


@dataclass(frozen=True)
class StoredServer:
    """An McpServer as it is stored. An edit starts from the body, to keep what the model doesn't know or accept."""

    body: Body
    server: McpServer

    @classmethod
    def of(cls, body: Body) -> "StoredServer":
        return cls(body, McpServer.read(body))

    @property
    def spec(self) -> Body:
        spec: Body = self.body["spec"]
        return spec

    @property
    def fields(self) -> Body:
        return with_defaults(self.spec) | {"serverName": self.server.server_name}


Row = StoredServer | ExternalRow


@dataclass(frozen=True)
class Snapshot:
    """One profile and its namespace's servers, as they were read for an edit or a page."""

    profile: McpProfile  # an empty one if it doesn't exist yet
    profile_body: Body | None = None
    neighbours: tuple[StoredServer, ...] = ()  # every server of the namespace
    layer: Layer | None = None  # None if there is none, or only the operator can read it
    has_crds: bool = True
    versions: tuple[str, str] = ("", "")  # of the two listings, to watch from
    profile_names: tuple[str, ...] = ()  # of the namespace

    @cached_property
    def members(self) -> list[StoredServer]:
        """By serverName, and of two with the same, the holder first."""

        def order(stored: StoredServer) -> tuple[object, ...]:
            server = stored.server
            holds = self.profile.name in server.status.profiles and server.status.server_name == server.server_name
            return server.server_name.lower(), server.server_name, not holds, server.metadata.creation_timestamp

        return sorted((each for each in self.neighbours if self.profile.name in each.server.spec.profiles), key=order)

    @cached_property
    def holders(self) -> dict[str, StoredServer]:
        """One for each serverName."""
        holders: dict[str, StoredServer] = {}
        for member in self.members:
            holders.setdefault(member.server.server_name, member)
        return holders

    @cached_property
    def managed(self) -> dict[str, StoredServer]:
        """By row id. A server whose id is another row's gets its resource's name as well, so that it can be mended."""
        rows: dict[str, StoredServer] = {}
        for member in self.members:
            row_id = names.row_id(member.server.server_name)
            taken = row_id in rows or any(row.id == row_id for row in self.external)
            rows[f"{row_id}@{member.server.name}" if taken else row_id] = member
        return rows

    @cached_property
    def external(self) -> tuple[ExternalRow, ...]:
        if self.layer is None:
            return self.profile.status.external_rows
        return external_rows(self.layer, self.profile.spec.overrides)

    @property
    def has_layer(self) -> bool:
        return bool(self.profile.spec.hand_written.config_map_key_ref or self.external)

    @property
    def drifted(self) -> bool:
        return self.profile.status.holds(ConditionType.DRIFTED)

    @property
    def forgotten(self) -> bool:
        drifted = self.profile.status.condition(ConditionType.DRIFTED)
        return drifted is not None and drifted.reason == Reason.FORGOTTEN

    @property
    def why_unwritten(self) -> str:
        """Why the operator isn't writing the profile's files. Empty if it is."""
        if self.forgotten:
            return "The operator no longer writes this profile's files."
        rendered = self.profile.status.condition(ConditionType.RENDERED)
        return rendered.message or rendered.reason if rendered and rendered.status == "False" else ""

    @cached_property
    def revision(self) -> str:
        """The operator creates the profile `default` by itself, so a missing profile and a new empty one are alike."""
        servers = sorted((each.server.metadata.uid, each.server.metadata.generation) for each in self.members)
        profile = (max(self.profile.metadata.generation, 1), self.profile.spec.to_body())
        return names.short_hash(json.dumps([self.profile.name, profile, servers], sort_keys=True), 16)

    def find(self, row_id: str) -> Row:
        found = self.managed.get(row_id) or next((row for row in self.external if row_id and row.id == row_id), None)
        if found:
            return found
        if any(row.id == row_id for row in self.profile.status.external_rows):
            raise vanished(row_id)
        where = f"Profile {self.profile.name}"
        if self.has_layer or row_id.startswith(names.row_id("")):
            raise EditError(Code.NOT_FOUND, f"{where} has no row {row_id}. List its rows to see their ids.")
        raise EditError(
            Code.ADAPTER_UNAVAILABLE,
            f"{where} has no hand-written layer, so it has no row {row_id}. A managed row's id starts with mcpx-.",
        )


def vanished(row_id: str) -> EditError:
    return EditError(Code.ROW_VANISHED, f"The hand-written file no longer has the row {row_id}.")


async def take_snapshot(kube: KubeClient, namespace: str, name: str) -> Snapshot:
    empty = McpProfile(metadata=Metadata(name=name, namespace=namespace))
    try:
        (servers, servers_version), (profiles, profiles_version) = await asyncio.gather(
            _listing(kube, SERVERS, namespace), _listing(kube, PROFILES, namespace)
        )
    except ApiError as error:
        if error.status != 404:
            raise
        return Snapshot(empty, has_crds=False)
    body = next((each for each in profiles if each["metadata"]["name"] == name), None)
    profile = McpProfile.read(body) if body else empty
    neighbours = tuple(StoredServer.of(each) for each in servers)
    return Snapshot(
        profile,
        body,
        neighbours,
        await _layer(kube, profile),
        versions=(servers_version, profiles_version),
        profile_names=tuple(each["metadata"]["name"] for each in profiles),
    )


async def _listing(kube: KubeClient, kind: Kind, namespace: str) -> tuple[list[Body], str]:
    pages = [page async for page in kube.pages(kind, namespace)]
    return [item for page in pages for item in page.items], pages[0].resource_version


async def _layer(kube: KubeClient, profile: McpProfile) -> Layer | None:
    """Where the file is forbidden, missing or broken, the operator's status says what it last read."""
    try:
        return await read_hand_written(kube, profile)
    except ReasonedError:
        return None
    except ApiError as error:
        if error.status != 403:
            raise
        return None
