"""Who gets a row in which profile, and who is refused and why."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mcp_operator.api import names
from mcp_operator.api.conditions import Reason
from mcp_operator.api.profile import Format, McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.plan.rows import Row, aggregate_row, server_row

# Kubernetes allows a ConfigMap 1 MiB. The rest is for the files' headers and for what a hand edit adds.
FILES_BUDGET = 1_000_000

# The most bytes that a row takes in these formats together, whether it is enabled or not.
RowSize = Callable[[Row, Sequence[Format]], int]


@dataclass(frozen=True)
class ProfileContext:
    """A profile, its gateway's URL, and the names, ids and bytes that its hand-written layer uses."""

    profile: McpProfile
    gateway_url: str
    taken_names: frozenset[str] = frozenset()
    taken_ids: frozenset[str] = frozenset()
    taken_bytes: int = 0


@dataclass(frozen=True)
class Refusal:
    """Why a server gets no row or isn't run, as its condition will say."""

    reason: Reason
    message: str


@dataclass(frozen=True)
class Admission:
    """The profiles that admit one generation of a server. In the next plan it is that server's claim to its name."""

    uid: str
    generation: int
    server_name: str
    profiles: tuple[str, ...]
    refusal: Refusal | None = None  # by the first profile that refuses it; others may still admit it


@dataclass(frozen=True)
class ProfilePlan:
    """The servers and the rows of one profile."""

    context: ProfileContext
    members: tuple[McpServer, ...]  # the admitted servers, in order of precedence
    refused: tuple[str, ...]  # the names of the others
    rows: tuple[Row, ...]  # by serverName


@dataclass(frozen=True)
class NamespacePlan:
    """The outcome of planning, by profile and by server."""

    profiles: dict[str, ProfilePlan] = field(default_factory=dict)
    admissions: dict[str, Admission] = field(default_factory=dict)  # by the McpServer's metadata.name


def plan_namespace(
    servers: Iterable[McpServer],
    contexts: Iterable[ProfileContext],
    row_size: RowSize,
    earlier: NamespacePlan | None = None,
) -> NamespacePlan:
    """Claims come from the `earlier` plan, and for a server that it doesn't know, from that server's status."""
    by_name = {server.name: server for server in servers}
    claims = {name: _claim(server, earlier or NamespacePlan()) for name, server in by_name.items()}
    by_profile: defaultdict[str, list[McpServer]] = defaultdict(list)
    for server in by_name.values():
        for profile in dict.fromkeys(server.spec.profiles):
            by_profile[profile].append(server)

    profiles, refusals = {}, {}
    for context in contexts:
        profile = context.profile.name
        candidates = sorted(by_profile[profile], key=lambda server: _precedence(server, claims[server.name], profile))
        profiles[profile], refusals[profile] = _plan_profile(context, candidates, row_size)
    return NamespacePlan(profiles, {name: _admission(server, refusals) for name, server in by_name.items()})


def _claim(server: McpServer, earlier: NamespacePlan) -> Admission:
    known = earlier.admissions.get(server.name)
    if known and known.uid == server.metadata.uid:
        return known
    status = server.status
    return Admission(server.metadata.uid, status.observed_generation, status.server_name, status.profiles)


def _precedence(server: McpServer, claim: Admission, profile: str) -> tuple[bool, bool, str, str]:
    """Servers that hold their name come first, the unchanged among them ahead: a row that grows evicts no other."""
    holds = profile in claim.profiles and claim.server_name == server.server_name
    unchanged = holds and claim.generation == server.metadata.generation
    return not holds, not unchanged, server.metadata.creation_timestamp, server.name


def _plan_profile(
    context: ProfileContext, candidates: list[McpServer], row_size: RowSize
) -> tuple[ProfilePlan, dict[str, Refusal]]:
    spec = context.profile.spec
    aggregated = spec.rows != "PerServer"
    shared_row = aggregate_row(context.gateway_url, search=spec.rows == "Search")
    shared_conflict = _conflict(context, shared_row, "Give the profile rows: PerServer")
    rows = [shared_row] if aggregated and not shared_conflict else []
    room = FILES_BUDGET - context.taken_bytes
    members: dict[str, McpServer] = {}
    refusals = {}
    for server in candidates:
        row = server_row(server, context.gateway_url)
        has_own_row = server.spec.in_agent or not aggregated
        size = row_size(row, spec.formats) if has_own_row and not server.invalid else 0
        conflict = _conflict(context, row, "Set another spec.serverName") if has_own_row else shared_conflict
        refusal = _refusal(context, server, members.get(server.server_name))
        refusal = refusal or conflict or _overflow(context, size, room)
        if refusal:
            refusals[server.name] = refusal
            continue
        members[server.server_name] = server
        room -= size
        if has_own_row and not server.invalid:
            rows.append(row)
    by_server_name = tuple(sorted(rows, key=lambda row: row.server_name))
    return ProfilePlan(context, tuple(members.values()), tuple(sorted(refusals)), by_server_name), refusals


def _refusal(context: ProfileContext, server: McpServer, holder: McpServer | None) -> Refusal | None:
    aggregated = context.profile.spec.rows != "PerServer"
    if holder:
        other = f"McpServer {holder.name}"
    elif aggregated and server.spec.in_agent and server.server_name == names.AGGREGATE_SERVER_NAME:
        other = "the aggregate row"
    else:
        return None
    return Refusal(
        Reason.DUPLICATE_SERVER_NAME,
        f"In profile {context.profile.name}, {other} holds the serverName {server.server_name}. "
        "Set another spec.serverName, or free that one.",
    )


def _conflict(context: ProfileContext, row: Row, remedy: str) -> Refusal | None:
    where = f"The hand-written file of profile {context.profile.name} has a row with"
    fix = f"{remedy}, or remove that row."
    if row.server_name in context.taken_names:
        return Refusal(Reason.DUPLICATE_SERVER_NAME, f"{where} the serverName {row.server_name}. {fix}")
    if row.id in context.taken_ids:
        return Refusal(Reason.ID_CONFLICT, f"{where} the id {row.id}. {fix}")
    return None


def _overflow(context: ProfileContext, size: int, room: int) -> Refusal | None:
    if size <= room:
        return None
    return Refusal(
        Reason.PROFILE_TOO_LARGE,
        f"The files of profile {context.profile.name} would pass the 1 MiB that a ConfigMap holds. "
        "Move servers to another profile, render fewer formats, or set rows: Aggregate.",
    )


def _admission(server: McpServer, refusals: Mapping[str, Mapping[str, Refusal]]) -> Admission:
    """An invalid server has no row but keeps its name, so that a typo doesn't give the name to another."""
    verdicts = {
        profile: refusals[profile].get(server.name) if profile in refusals else _no_such_profile(profile)
        for profile in server.spec.profiles
    }
    invalid = Refusal(Reason.INVALID_INPUT, f"Correct the spec. {server.invalid}.") if server.invalid else None
    return Admission(
        uid=server.metadata.uid,
        generation=server.metadata.generation,
        server_name=server.server_name,
        profiles=tuple(profile for profile, refusal in verdicts.items() if not refusal),
        refusal=invalid or next(filter(None, verdicts.values()), None),
    )


def invalid_profile(profile: McpProfile) -> Refusal:
    return Refusal(
        Reason.INVALID_INPUT,
        f"Correct the spec of McpProfile {profile.name}. {profile.invalid}. "
        "Until then its files and its gateway's pods aren't updated.",
    )


def _no_such_profile(profile: str) -> Refusal:
    return Refusal(
        Reason.NO_SUCH_PROFILE,
        f"There is no McpProfile {profile} in this namespace. Create it, or correct spec.profiles.",
    )
