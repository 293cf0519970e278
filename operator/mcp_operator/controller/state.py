"""The state store: the watched resources, and what each reconciler has worked out from them.

Every change goes through a method here, which enqueues whatever depends on it, so reconcilers never enqueue each
other. Nothing in it needs saving: after a restart it is all worked out again from the cluster.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from mcp_operator.api import names
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body, Condition, Resource
from mcp_operator.api.heal import heal_value
from mcp_operator.api.profile import Drift, McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import AgentConfig, ProfileConfig, Token, Upstream
from mcp_operator.controller.agents.config import AgentRecord, ClusterIssuer
from mcp_operator.controller.keys import Key
from mcp_operator.controller.sharing.index import ShareEndpoint, ShareIndex, seen_by_consumers
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.kinds import AGENTS, PROFILES, SERVERS
from mcp_operator.kube.scope import NamespaceScope
from mcp_operator.kube.workqueue import Priority, WorkQueue
from mcp_operator.plan.namespace import Admission, NamespacePlan, ProfilePlan, Refusal
from mcp_operator.render.handwritten import Layer

T = TypeVar("T")
Applied = McpServer | McpProfile | McpAgent

RECOUNT_SECONDS = 0.5
ISSUER = Key("issuer", "")
# After a plan, its servers start first, so that one pass of their profile usually covers their new upstreams too.
SERVERS_FIRST_SECONDS = 0.002


@dataclass(frozen=True)
class LoadedLayer:
    """A profile's hand-written layer. With a `fault`, it is the last one that could be read, or an empty one."""

    layer: Layer = field(default_factory=Layer)
    fault: Refusal | None = None


class RowOutcome(NamedTuple):
    """The Rendered condition of one generation of a server, in one profile."""

    uid: str
    generation: int
    rendered: Condition


@dataclass(frozen=True)
class FilesOutcome:
    """How the last attempt to write a profile's files ended."""

    rendered: Condition
    drifted: Condition
    drift: Drift
    revision: str
    with_rows: tuple[str, ...]
    rows: Mapping[str, RowOutcome] = field(default_factory=dict)  # by the McpServer's name
    refused: tuple[str, ...] = ()


@dataclass(frozen=True)
class RoutedServers:
    """The servers that a profile's gateway was last given."""

    names: frozenset[str]
    stuck: bool = False  # a later configuration could not be written


@dataclass
class NamespaceState:
    """What the reconcilers have worked out for one namespace. Each mapping is by the resource's name."""

    plan: NamespacePlan = field(default_factory=NamespacePlan)
    layers: dict[str, LoadedLayer] = field(default_factory=dict)
    files: dict[str, FilesOutcome] = field(default_factory=dict)
    routed: dict[str, RoutedServers] = field(default_factory=dict)  # by the profile's name
    upstreams: dict[str, Upstream | Refusal] = field(default_factory=dict)  # how to reach a server, or why not
    candidates: dict[str, Upstream] = field(default_factory=dict)  # next versions, which gateways prove and don't route
    agents: dict[str, AgentRecord] = field(default_factory=dict)


class StateStore:
    def __init__(self, kube: KubeClient, scope: NamespaceScope, queue: WorkQueue[Key]) -> None:
        self.servers = Informer(kube, SERVERS, scope, lambda body: McpServer.read(_slim(body)), self._server_changed)
        self.profiles = Informer(
            kube, PROFILES, scope, lambda body: McpProfile.read(_slim(body)), self._profile_changed
        )
        self.agents = Informer(
            kube, AGENTS, scope, lambda body: McpAgent.read(_slim(body)), self._agent_changed, optional=True
        )
        self.issuer: ClusterIssuer | None = None  # None until an McpAgent needs it and it has been asked for
        self.shares = ShareIndex()  # for reading only
        self._queue = queue
        self._namespaces: defaultdict[str, NamespaceState] = defaultdict(NamespaceState)
        self._restored_heals: dict[str, str] = {}  # by uid

    # Reading

    def namespace(self, name: str) -> NamespaceState:
        """For reading only. Changes go through the `set_` methods."""
        return self._namespaces[name]

    def admission(self, server: McpServer) -> Admission | None:
        """None until this generation has been planned."""
        found = self._namespaces[server.namespace].plan.admissions.get(server.name)
        planned = found and (found.uid, found.generation) == (server.metadata.uid, server.metadata.generation)
        return found if planned else None

    def profile_plan(self, profile: McpProfile) -> ProfilePlan | None:
        """None until this generation has been planned."""
        found = self._namespaces[profile.namespace].plan.profiles.get(profile.name)
        return found if found and _planned_from(found.context.profile) == _planned_from(profile) else None

    def profiles_named(self, namespace: str, wanted: Iterable[str]) -> list[McpProfile]:
        return [profile for name in wanted if (profile := self.profiles.get(namespace, name))]

    def agents_of(self, namespace: str, profile: str) -> list[McpAgent]:
        everyone = self.agents.in_namespace(namespace).values()
        return [each for each in everyone if each.spec.profile == profile and not each.metadata.deletion_timestamp]

    def agent_record(self, agent: McpAgent) -> AgentRecord:
        records = self._namespaces[agent.namespace].agents
        if agent.name not in records or records[agent.name].uid != agent.metadata.uid:
            records[agent.name] = AgentRecord(agent.metadata.uid)
        return records[agent.name]

    def agent_config(self, agent: McpAgent) -> AgentConfig | None:
        """From the newest spec, so that cutting an agent off never waits for that agent's reconcile."""
        return self.agent_record(agent).config(agent, self.issuer)

    def issuer_keys(self, profiles: Iterable[ProfileConfig]) -> dict[str, Body]:
        """The cluster's keys, if an agent of these profiles needs them."""
        needed = {agent.jwt.issuer for profile in profiles for agent in profile.agents.values() if agent.jwt}
        return {self.issuer.url: self.issuer.keys} if self.issuer and self.issuer.url in needed else {}

    def restored_heal(self, resource: Resource) -> str | None:
        """The heal annotation that a resource was created with, as from a backup or from Git into a new cluster."""
        return self._restored_heals.get(resource.metadata.uid)

    # What reconcilers work out

    def set_plan(self, namespace: str, plan: NamespacePlan, layers: dict[str, LoadedLayer]) -> None:
        known = self._namespaces[namespace]
        for name in _differing(known.plan.admissions, plan.admissions):
            self.enqueue(Key("server", namespace, name))
        for name in {*_differing(known.plan.profiles, plan.profiles), *_differing(known.layers, layers)}:
            self.enqueue(Key("profile", namespace, name), after=SERVERS_FIRST_SECONDS)
            if _seen_by_agents(known.plan.profiles.get(name)) != _seen_by_agents(plan.profiles.get(name)):
                self.agents_changed(namespace, (agent.name for agent in self.agents_of(namespace, name)))
        known.plan, known.layers = plan, layers

    def set_upstream(self, server: McpServer, upstream: Upstream | Refusal) -> Upstream | Refusal:
        """Returns the stored value, whose revision is already computed if nothing has changed."""
        known = self._namespaces[server.namespace]
        before = known.upstreams.get(server.name)
        if before is not None and before == upstream:
            return before
        known.upstreams[server.name] = upstream
        # At a start, new servers come by the thousand and are configured together. A running one's change never waits.
        priority = Priority.LOW if before is None else Priority.CRITICAL
        for profile in server.spec.profiles:
            self.enqueue(Key("profile", server.namespace, profile), priority)
        return upstream

    def set_candidate(self, server: McpServer, candidate: Upstream | None) -> None:
        candidates = self._namespaces[server.namespace].candidates
        if candidates.get(server.name) == candidate:
            return
        if candidate:
            candidates[server.name] = candidate
        else:
            del candidates[server.name]
        for profile in server.spec.profiles:
            self.enqueue(Key("profile", server.namespace, profile))

    def set_share_endpoint(self, server: Key, endpoint: ShareEndpoint | None) -> None:
        endpoints, name = self.shares.endpoints, (server.namespace, server.name)
        before = endpoints.pop(name, None)
        if endpoint:
            endpoints[name] = endpoint
        if before != endpoint:
            for profile in {each.profile for each in (before, endpoint) if each and each.profile}:
                self.outputs_changed(server.namespace, profile)
            self._enqueue_referrers(*name)

    def set_files(self, profile: McpProfile, files: FilesOutcome) -> None:
        known = self._namespaces[profile.namespace]
        before, known.files[profile.name] = known.files.get(profile.name), files
        if not before or before.drifted != files.drifted:
            affected = [*files.rows, *files.refused]
        else:
            affected = [name for name, row in files.rows.items() if before.rows.get(name) != row]
            affected += set(files.refused).difference(before.refused)
        self.connections_changed(profile.namespace, affected)

    def set_routed(self, namespace: str, profile: str, servers: Iterable[str] | None) -> None:
        """None is for a profile that is gone."""
        routed, now = self._namespaces[namespace].routed, frozenset(servers or ())
        before = routed.pop(profile, None)
        if servers is not None:
            routed[profile] = RoutedServers(now)
        self.connections_changed(namespace, before.names - now if before else ())

    def set_routes_stuck(self, profile: McpProfile) -> None:
        routed = self._namespaces[profile.namespace].routed
        if (before := routed.get(profile.name)) and not before.stuck:
            routed[profile.name] = RoutedServers(before.names, stuck=True)
            self.connections_changed(profile.namespace, before.names)

    def set_agent_tokens(self, agent: McpAgent, tokens: tuple[Token, ...]) -> None:
        record = self.agent_record(agent)
        before, record.tokens = record.tokens, tokens
        if before != tokens:
            priority = Priority.LOW if before is None else Priority.CRITICAL
            self.enqueue(Key("profile", agent.namespace, agent.spec.profile), priority)

    def set_agent_secret(self, agent: McpAgent, revision: str) -> None:
        """The profile's reconciler restarts the workloads that use a changed Secret, with one listing for all."""
        record = self.agent_record(agent)
        record.secret_revision = revision
        record.notified_revision = record.notified_revision or agent.status.notified_revision or revision
        if record.notified_revision != revision:
            self.enqueue(Key("profile", agent.namespace, agent.spec.profile), Priority.LOW)

    def set_agent_notified(self, agent: McpAgent, revision: str) -> None:
        self.agent_record(agent).notified_revision = revision
        self.agents_changed(agent.namespace, [agent.name])

    def set_issuer(self, issuer: ClusterIssuer | None) -> None:
        before, self.issuer = self.issuer, issuer
        for agent in self.agents if before != issuer else ():
            if not agent.spec.has_generated_token:
                self.agents_changed(agent.namespace, [agent.name])
                self.outputs_changed(agent.namespace, agent.spec.profile)

    def forget_agent(self, namespace: str, agent: str) -> None:
        self._namespaces[namespace].agents.pop(agent, None)

    def forget_upstream(self, namespace: str, server: str) -> None:
        self._namespaces[namespace].upstreams.pop(server, None)
        self._namespaces[namespace].candidates.pop(server, None)

    def forget_files(self, namespace: str, profile: str) -> None:
        self._namespaces[namespace].files.pop(profile, None)

    # What changes outside the store

    def connections_changed(self, namespace: str, servers: Iterable[str]) -> None:
        """Something that these servers' statuses describe has changed: a report, a pod, a row or a tool baseline."""
        for name in servers:
            self.enqueue(Key("server", namespace, name))

    def login_changed(self, server: McpServer) -> None:
        """A gateway may need the server's access token: it is new, or the server has refused the one that it has."""
        if server.spec.uses_login:
            self.enqueue(Key("login", server.namespace, server.name), Priority.HIGH)

    def agents_changed(self, namespace: str, agents: Iterable[str]) -> None:
        """Something that these McpAgents' Secrets or statuses follow from has changed."""
        for name in agents:
            self.enqueue(Key("agent", namespace, name))

    def outputs_changed(self, namespace: str, profile: str) -> None:
        """The profile's files or its gateway have changed."""
        self.enqueue(Key("profile", namespace, profile))

    def layer_changed(self, namespace: str, _profile: str) -> None:
        """The profile's hand-written file has changed on disk."""
        self.enqueue(Key("namespace", namespace))

    def enqueue(self, key: Key, priority: Priority | None = None, *, after: float = 0) -> None:
        self._queue.add(key, self.priority_of(key) if priority is None else priority, after=after)

    def priority_of(self, key: Key) -> Priority:
        """Plans and files go first, then the servers that someone has just edited, then everything else."""
        if key.is_shared:
            return Priority.CRITICAL
        server = self.servers.get(key.namespace, key.name) if key.kind == "server" else None
        edited = server and 0 < server.status.observed_generation < server.metadata.generation
        return Priority.HIGH if edited else Priority.NORMAL

    # What the informers see

    def _server_changed(self, old: McpServer | None, new: McpServer | None) -> None:
        self._note_restored_heal(old, new)
        self._follow_shares(old, new)
        if not old or not new or _planned_from(old) != _planned_from(new):
            self._replan(old, new)
            return
        key = Key("server", new.namespace, new.name)
        self.enqueue(key, Priority.HIGH if heal_value(old) != heal_value(new) else None)
        if old.status != new.status:  # its profiles' counts are updated once, after the waiting servers
            for profile in new.spec.profiles:
                self.enqueue(Key("profile", new.namespace, profile), Priority.LOW, after=RECOUNT_SECONDS)

    def _follow_shares(self, old: McpServer | None, new: McpServer | None) -> None:
        for namespace, name in self.shares.follow(old, new):
            if endpoint := self.shares.endpoints.get((namespace, name)):  # consumers may come by the hundred
                self.enqueue(Key("server", namespace, name), Priority.LOW, after=RECOUNT_SECONDS)
                self.enqueue(Key("profile", namespace, endpoint.profile), Priority.LOW)
        if (either := new or old) and seen_by_consumers(old) != seen_by_consumers(new):
            self._enqueue_referrers(either.namespace, either.name)

    def _enqueue_referrers(self, namespace: str, name: str) -> None:
        for referrer in self.shares.referrers(namespace, name):
            self.enqueue(Key("server", *referrer))

    def _profile_changed(self, old: McpProfile | None, new: McpProfile | None) -> None:
        self._note_restored_heal(old, new)
        if not old or not new or _planned_from(old) != _planned_from(new):
            self._replan(old, new)
        else:
            self.enqueue(Key("profile", new.namespace, new.name))
        if old and new and (old.status.reconnected_at, old.invalid) != (new.status.reconnected_at, new.invalid):
            servers = self.servers.in_namespace(new.namespace).values()
            self.connections_changed(new.namespace, (each.name for each in servers if new.name in each.spec.profiles))

    def _agent_changed(self, old: McpAgent | None, new: McpAgent | None) -> None:
        self._note_restored_heal(old, new)
        edited = not old or not new or _planned_from(old) != _planned_from(new)
        urgent = old and (not new or edited or heal_value(old) != heal_value(new))
        for agent in filter(None, (old, new)):
            self.enqueue(Key("agent", agent.namespace, agent.name), Priority.HIGH if urgent else None)
            if edited:  # new agents may come by the thousand, and are configured together
                priority = Priority.CRITICAL if urgent or not agent.spec.enabled else Priority.LOW
                self.enqueue(Key("profile", agent.namespace, agent.spec.profile), priority)
        if new and not new.spec.has_generated_token and not self.issuer:
            self.enqueue(ISSUER, Priority.HIGH)

    def _replan(self, old: Resource | None, new: Resource | None) -> None:
        either = new or old
        assert either
        self.enqueue(Key("namespace", either.namespace))

    def _note_restored_heal(self, old: Applied | None, new: Applied | None) -> None:
        same = old and new and old.metadata.uid == new.metadata.uid
        if old and not same:
            self._restored_heals.pop(old.metadata.uid, None)
        if new and not same and new.status.observed_generation < 1 and heal_value(new):
            self._restored_heals[new.metadata.uid] = heal_value(new)


def _planned_from(resource: Resource) -> tuple[str, int, str]:
    return resource.metadata.uid, resource.metadata.generation, resource.metadata.deletion_timestamp


def _seen_by_agents(plan: ProfilePlan | None) -> object:
    """What McpAgents take from a plan. Most servers don't concern them."""
    if not plan:
        return None
    in_agent = {_planned_from(server) for server in plan.members if server.spec.in_agent}
    return _planned_from(plan.context.profile), plan.context.gateway_url, in_agent


def _differing(old: Mapping[str, T], new: Mapping[str, T]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def _slim(body: Body) -> Body:
    """Drops labels and other tools' annotations, to save memory: kubectl's holds a second copy of the spec."""
    annotations = body["metadata"].get("annotations", {})
    ours = {names.HEAL: annotations[names.HEAL]} if names.HEAL in annotations else {}
    return body | {"metadata": body["metadata"] | {"annotations": ours, "labels": {}}}
