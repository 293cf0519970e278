"""Plans and renders manifests as the operator does, without a cluster. This is the work of `render`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mcp_operator.access.policy import is_shared_with, rule_problems
from mcp_operator.api import names
from mcp_operator.api.base import Metadata
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.globs import matches
from mcp_operator.api.profile import FILE_NAMES, Format, McpProfile
from mcp_operator.kube.data import config_map_data
from mcp_operator.manage.manifests import Manifests
from mcp_operator.plan.namespace import ProfilePlan, plan_namespace
from mcp_operator.render.files import profile_context, render_files, row_size
from mcp_operator.render.handwritten import Layer, external_rows, load_layer
from mcp_operator.workloads.workload import Workload


@dataclass
class Rendering:
    """The rendered files, and the problems that were found."""

    files: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)  # by namespace and profile, then name
    faults: list[str] = field(default_factory=list)  # what would leave a server without its row
    warnings: list[str] = field(default_factory=list)


def render_manifests(manifests: Manifests, formats: Sequence[Format] = (), gateway_url: str = "") -> Rendering:
    """If given, `formats` replaces each profile's formats, and `gateway_url` the Service's address."""
    result = Rendering(faults=list(manifests.faults), warnings=list(manifests.warnings))
    for namespace in sorted(
        {each.namespace for each in manifests.profiles} | {each.namespace for each in manifests.servers}
    ):
        servers = [server for server in manifests.servers if server.namespace == namespace]
        profiles = {profile.name: profile for profile in manifests.profiles if profile.namespace == namespace}
        if any(names.DEFAULT_PROFILE in server.spec.profiles for server in servers):
            implied = McpProfile(metadata=Metadata(name=names.DEFAULT_PROFILE, namespace=namespace))
            profiles.setdefault(implied.name, implied)
        layers = {name: _hand_written_layer(manifests, profile, result) for name, profile in profiles.items()}
        contexts = [
            profile_context(
                _with_formats(profile, formats), gateway_url or Workload.of_gateway(profile).origin, layers[name]
            )
            for name, profile in sorted(profiles.items())
        ]
        plan = plan_namespace(servers, contexts, row_size)
        for server in servers:
            if refusal := plan.admissions[server.name].refusal:
                result.faults.append(f"{manifests.place(server)}: {refusal.reason}: {refusal.message}")
        for name, profile_plan in plan.profiles.items():
            result.files[namespace, name] = _render_profile(manifests, profile_plan, layers[name], result)
    _check_agents(manifests, result)
    _check_shares(manifests, result)
    return result


def _check_agents(manifests: Manifests, result: Rendering) -> None:
    """Agents are often kept apart from their servers, so what they refer to may be missing without a fault."""
    for agent in manifests.agents:
        place, profile = manifests.place(agent), agent.spec.profile
        result.faults += [f"{place}: {problem}" for problem in rule_problems("spec.access", agent.spec.access)]
        if (agent.namespace, profile) not in result.files:
            result.warnings.append(f"{place}: its profile {profile} is not among the manifests.")
            continue
        servers = [
            each for each in manifests.servers if each.namespace == agent.namespace and profile in each.spec.profiles
        ]
        result.warnings += [
            f"{place}: spec.access[{position}].servers matches no serverName of profile {profile} in these manifests."
            for position, rule in enumerate(agent.spec.access)
            if not any(matches(server.server_name, rule.servers) for server in servers)
        ]


def _check_shares(manifests: Manifests, result: Rendering) -> None:
    """The two sides are usually in different repositories, so a serverRef is checked only if its owner is here."""
    servers = {(server.namespace, server.name): server for server in manifests.servers}
    for server in manifests.servers:
        place, ref = manifests.place(server), server.spec.server_ref
        result.faults += [f"{place}: {problem}" for problem in rule_problems("spec.share", server.spec.share)]
        owner = servers.get((ref.namespace, ref.name)) if ref and server.spec.enabled else None
        if owner and not is_shared_with(owner.spec.share, server.namespace):
            problem = f"spec.share of {ref} has no rule for the namespace {server.namespace}"
            result.faults.append(f"{place}: {Reason.NOT_SHARED}: {problem}.")


def _render_profile(manifests: Manifests, plan: ProfilePlan, layer: Layer, result: Rendering) -> dict[str, str]:
    files = render_files(plan, layer)
    for name, file in files.items():
        left_out = [server for server in plan.members if server.server_name in file.left_out]
        result.faults += [f"{manifests.place(each)}: {name}: {file.left_out[each.server_name]}" for each in left_out]
    return {FILE_NAMES[each]: files[FILE_NAMES[each]].text for each in plan.context.profile.spec.formats}


def _hand_written_layer(manifests: Manifests, profile: McpProfile, result: Rendering) -> Layer:
    ref = profile.spec.hand_written.config_map_key_ref
    if ref is None:
        return Layer()
    place = manifests.place(profile)
    try:
        layer = load_layer(ref, config_map_data(manifests.config_maps.get((profile.namespace, ref.name))))
    except (AttributeError, TypeError, ValueError):  # no API server has checked this ConfigMap
        result.faults.append(f"{place}: the ConfigMap {ref.name} must hold text in data, and base64 in binaryData")
        return Layer()
    except ReasonedError as error:
        if error.reason == Reason.UNRESOLVED_REFERENCE:
            missing = f"{ref.key} of the ConfigMap {ref.name} is not among the manifests"
            result.warnings.append(f"{place}: {missing}, so clashes with it aren't checked and overrides are left out.")
        else:
            result.faults.append(f"{place}: {error}")
        return Layer()
    rows = external_rows(layer, profile.spec.overrides)
    result.faults += [f"{place}: the override of {row.id}: {row.problem}" for row in rows if row.problem]
    return layer


def _with_formats(profile: McpProfile, formats: Sequence[Format]) -> McpProfile:
    spec = profile.spec.model_copy(update={"formats": tuple(formats) or profile.spec.formats})
    return profile.model_copy(update={"spec": spec})
