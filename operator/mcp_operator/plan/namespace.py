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
    """A profile with what surrounds it: its gateway, and what its hand-written layer has taken."""

    profile: McpProfile
    gateway_url: str
    taken_names: frozenset[str] = frozenset()
    taken_ids: frozenset[str] = frozenset()
    taken_bytes: int = 0


@dataclass(frozen=True)
class Refusal:
    reason: Reason
    message: str


@dataclass(frozen=True)
class Admission:
    """What one generation of a server was given. It is also that server's claim on its name in the next plan."""

    uid: str
    generation: int
    server_name: str
    profiles: tuple[str, ...]
    refusal: Refusal | None = None  # by the first profile that refuses it; others may still admit it


@dataclass(frozen=True)
class ProfilePlan:
    site: ProfileContext
    members: tuple[McpServer, ...]  # the admitted servers, longest-standing first
    refused: tuple[str, ...]  # the names of the others
    rows: tuple[Row, ...]  # by serverName


@dataclass(frozen=True)
class NamespacePlan:
    profiles: dict[str, ProfilePlan] = field(default_factory=dict)
    admissions: dict[str, Admission] = field(default_factory=dict)  # by the McpServer's metadata.name


def plan_namespace(
    servers: Iterable[McpServer],
    sites: Iterable[ProfileContext],
    row_size: RowSize,
    earlier: NamespacePlan | None = None,
) -> NamespacePlan:
    """Claims come from the `earlier` plan, and for a server that it doesn't know, from that server's status."""
    by_name = {server.name: server for server in servers}
    claims = {name: _claim(server, earlier or NamespacePlan()) for name, server in by_name.items()}
    applicants: defaultdict[str, list[McpServer]] = defaultdict(list)
    for server in by_name.values():
        for profile in dict.fromkeys(server.spec.profiles):
            applicants[profile].append(server)

    profiles, refusals = {}, {}
    for site in sites:
        profile = site.profile.name
        in_line = sorted(applicants[profile], key=lambda server: _seniority(server, claims[server.name], profile))
        profiles[profile], refusals[profile] = _plan_profile(site, in_line, row_size)
    return NamespacePlan(profiles, {name: _admission(server, refusals) for name, server in by_name.items()})


def _claim(server: McpServer, earlier: NamespacePlan) -> Admission:
    known = earlier.admissions.get(server.name)
    if known and known.uid == server.metadata.uid:
        return known
    status = server.status
    return Admission(server.metadata.uid, status.observed_generation, status.server_name, status.profiles)


def _seniority(server: McpServer, claim: Admission, profile: str) -> tuple[bool, bool, str, str]:
    """Holders come first, and among them the unchanged: a row that grows must not push out its neighbours."""
    holds = profile in claim.profiles and claim.server_name == server.server_name
    unchanged = holds and claim.generation == server.metadata.generation
    return not holds, not unchanged, server.metadata.creation_timestamp, server.name


def _plan_profile(
    site: ProfileContext, in_line: list[McpServer], row_size: RowSize
) -> tuple[ProfilePlan, dict[str, Refusal]]:
    spec = site.profile.spec
    aggregated = spec.rows == "Aggregate"
    shared_row = aggregate_row(site.gateway_url)
    rows = [shared_row] if aggregated and not _clash(site, shared_row) else []
    room = FILES_BUDGET - site.taken_bytes
    members: dict[str, McpServer] = {}
    refusals = {}
    for server in in_line:
        row = server_row(server, site.gateway_url)
        has_own_row = server.spec.in_agent or not aggregated
        size = row_size(row, spec.formats) if has_own_row and not server.invalid else 0
        refusal = _refusal(site, server, members.get(server.server_name))
        refusal = refusal or _clash(site, row if has_own_row else shared_row) or _overflow(site, size, room)
        if refusal:
            refusals[server.name] = refusal
            continue
        members[server.server_name] = server
        room -= size
        if has_own_row and not server.invalid:
            rows.append(row)
    by_server_name = tuple(sorted(rows, key=lambda row: row.server_name))
    return ProfilePlan(site, tuple(members.values()), tuple(sorted(refusals)), by_server_name), refusals


def _refusal(site: ProfileContext, server: McpServer, holder: McpServer | None) -> Refusal | None:
    aggregated = site.profile.spec.rows == "Aggregate"
    if holder:
        rival = f"McpServer {holder.name}"
    elif aggregated and server.spec.in_agent and server.server_name == names.AGGREGATE_SERVER_NAME:
        rival = "the aggregate row"
    else:
        return None
    return Refusal(
        Reason.DUPLICATE_SERVER_NAME,
        f"In profile {site.profile.name}, {rival} holds the serverName {server.server_name}. "
        "Set another spec.serverName, or free that one.",
    )


def _clash(site: ProfileContext, row: Row) -> Refusal | None:
    where = f"The hand-written file of profile {site.profile.name} has a row with"
    fix = "Set another spec.serverName, or remove that row."
    if row.server_name in site.taken_names:
        return Refusal(Reason.DUPLICATE_SERVER_NAME, f"{where} the serverName {row.server_name}. {fix}")
    if row.id in site.taken_ids:
        return Refusal(Reason.ID_CONFLICT, f"{where} the id {row.id}. {fix}")
    return None


def _overflow(site: ProfileContext, size: int, room: int) -> Refusal | None:
    if size <= room:
        return None
    return Refusal(
        Reason.PROFILE_TOO_LARGE,
        f"The files of profile {site.profile.name} would pass the 1 MiB that a ConfigMap holds. "
        "Move servers to another profile, render fewer formats, or set rows: Aggregate.",
    )


def _admission(server: McpServer, refusals: Mapping[str, Mapping[str, Refusal]]) -> Admission:
    """An invalid server has no row but keeps its name, so that a typo doesn't hand the name to a rival."""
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
        "Until then its files and its gateway aren't updated.",
    )


def _no_such_profile(profile: str) -> Refusal:
    return Refusal(
        Reason.NO_SUCH_PROFILE,
        f"There is no McpProfile {profile} in this namespace. Create it, or correct spec.profiles.",
    )
