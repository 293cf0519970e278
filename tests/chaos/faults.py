"""Everything that is done to the operator. A seed fixes the order and the choices, though not the timing."""

import itertools
import random
import re
import time
from contextlib import suppress

import psutil

from tests.chaos.outcome import settle
from tests.chaos.world import PROFILES
from tests.support.conditions import condition
from tests.support.gateway import Gateway
from tests.support.kube import KubeError
from tests.support.servers import TOOL_NAMES, stdio
from tests.support.waiting import eventually

SERVERS = [f"server-{number}" for number in range(10)]
AGENTS = [f"agent-{number}" for number in range(3)]
SERVER_NAMES = [f"name{number}" for number in range(8)]  # fewer than servers, so that they collide
STDIO = stdio() | {"env": {"KEY": "cred:credentials/key"}}
# How many of each are in a deck. Faults are dealt from shuffled decks, so a run of one deck has every kind.
DECK = {
    "apply": 12,
    "delete": 4,
    "edit_by_hand": 4,
    "heal": 9,
    "update": 4,
    "rotate_token": 2,
    "rotate_secret": 2,
    "apply_agent": 3,
    "rotate_agent_token": 1,
    "cut_off_an_agent": 2,
    "crash_stdio_server": 2,
    "crash_remote_server": 1,
    "kill_operator": 3,
    "kill_operator_between_writes": 6,
    "stop_operator": 1,
    "restart_api_server": 1,
    "stall_watches": 1,
    "expire_watch_across_a_deletion": 1,
    "cut_off_the_leader": 1,
}


class Faults:
    def __init__(self, world, seed):
        self.world, self.kube = world, world.kube
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        points = list(itertools.product([self.heal, self.rotate_token, self.apply], [1, 2]))
        self.crash_points = itertools.cycle(self.random.sample(points, len(points)))

    def deal(self, count):
        deck = [name for name, copies in DECK.items() for _ in range(copies)]
        decks = itertools.chain.from_iterable(self.random.sample(deck, len(deck)) for _ in itertools.count())
        return [getattr(self, name) for name in itertools.islice(decks, count)]

    def pause(self):
        """Mostly shorter than a reconcile, so that the next fault lands in the middle of one."""
        time.sleep(self.random.expovariate(1 / 0.04))

    def apply(self, name=None):
        choose = self.random.choice
        process = STDIO | choose([{}, {"idleTimeout": "1s"}]) | choose([{}, {"updateStrategy": "Verified"}])
        target = choose([{"url": self.world.remote.url}, process])
        self.kube.server(
            name or choose(SERVERS),
            serverName=choose(SERVER_NAMES),
            profiles=self.random.sample(PROFILES, choose([1, 1, 2])),
            enabled=choose([True, True, True, False]),
            reconnectMaxAttempts=1000,
            **target,
        )

    def update(self):
        """A version that crashes, then one that works. In between, the leader may be killed."""
        verified = {"profiles": [PROFILES[0]], "updateStrategy": "Verified", "reconnectMaxAttempts": 1000}

        def apply(*flags):
            spec = stdio(*flags) | {"env": STDIO["env"] | {"VERSION": str(next(self.numbers))}}
            self.kube.server("updated", serverName="updated", **spec, **verified)

        def is_kept():
            self.world.revive()
            return self.kube.get("Secret", "updated-mcp-server")

        def previous_answers():
            self.world.revive()
            server = self.kube.get("McpServer", "updated")
            assert condition(server, "Connected")["reason"] == "ProcessExited", server["status"]
            assert condition(server, "Serving")["reason"] == "Previous", server["status"]
            return Gateway.of(self.kube, PROFILES[0]).answers("updated", "pid")

        if not self.kube.find("McpServer", "updated"):
            apply()
        eventually(is_kept)
        apply("--exit=3")
        self.pause()
        self.random.choice([self.kill_operator, self.pause])()
        eventually(previous_answers)
        apply()

    def delete(self):
        with suppress(KubeError):
            self.kube.delete("McpServer", self.random.choice(SERVERS))

    def edit_by_hand(self, profile=None):
        note = f"# hand edit {next(self.numbers)}\n"
        dropped = self.random.choice(["nothing", "# rev:", "# managed-by:"])
        profile = profile or self.random.choice(PROFILES)
        self.world.edit_file(profile, lambda text: re.sub(rf"(?m)^{dropped}.*\n", "", text) + note)

    def heal(self, profile=None):
        """Of both profiles unless one is named, so that files spend more of the run being written than frozen."""
        for each in [profile] if profile else PROFILES:
            self.world.ask_for_heal(each, f"overwrite@{next(self.numbers)}")

    def rotate_token(self, profile=None):
        self.world.ask_for_heal(profile or self.random.choice(PROFILES), f"rotate-token@{next(self.numbers)}")

    def rotate_secret(self):
        self.kube.secret("credentials", key=f"rotated-value-{next(self.numbers)}")

    def apply_agent(self, name=None, enabled=None):
        choose = self.random.choice
        self.kube.agent(
            name or choose(AGENTS),
            profile=choose(PROFILES),
            enabled=enabled or choose([True, True, False]),
            access=[{"servers": ["*"], "tools": [choose(TOOL_NAMES)]}],
        )

    def rotate_agent_token(self):
        """Also of an agent that was cut off, whose old token must get no grace period from it."""
        self.world.ask_for_heal(
            self.random.choice([*AGENTS, "former"]), f"rotate-token@{next(self.numbers)}", "McpAgent"
        )

    def cut_off_an_agent(self, name=None):
        """It doesn't wait for the effect, so the next faults may come before it."""
        deleted, name = not name and self.random.random() < 0.3, name or f"former-{next(self.numbers)}"
        self.apply_agent(name, enabled=True)
        self.world.leader()
        gateway = Gateway.of_agent(self.kube, name)
        eventually(lambda: self.world.leader() and self.world.cut_off.status_for(gateway) == 200)
        if deleted:
            self.kube.delete("McpAgent", name)
        else:
            self.kube.patch("McpAgent", name, {"spec": {"enabled": False}})
        self.world.cut_off.gateways[name] = gateway

    def crash_stdio_server(self):
        position = self.random.random()
        with suppress(psutil.NoSuchProcess):
            if servers := self.world.stdio_processes():
                servers[int(position * len(servers))].kill()

    def crash_remote_server(self):
        self.world.remote.child.kill()
        self.pause()
        self.world.remote.start()

    def kill_operator(self):
        leader, lease = self.world.leader(), self.world.lease()
        leader.kill()
        self.world.free_the_lease(leader, lease)

    def kill_operator_between_writes(self):
        """Where a crash can hurt. A slow network holds the next write back for long enough to get there first."""
        (action, writes), profile = next(self.crash_points), self.random.choice(PROFILES)
        if action == self.heal:
            self.edit_by_hand(profile)
        settle(self.world)
        leader = self.world.leader()
        proxy, lease = self.world.proxies[leader], self.world.lease()
        proxy.edit = lambda data: time.sleep(0.1) or data
        with self.world.history.after_changes(1 + writes, leader.child.process.kill, timeout=3):
            self.apply() if action == self.apply else action(profile)
        leader.kill()
        proxy.edit = bytes
        if action == self.heal:
            self.edit_by_hand(profile)  # which a heal that acted a second time would take
        self.world.free_the_lease(leader, lease)

    def stop_operator(self):
        assert self.world.leader().stop() == 0

    def restart_api_server(self):
        self.world.cluster.restart_api_server()

    def stall_watches(self):
        self.world.proxies[self.world.leader()].stall()
        self.apply()
        self.delete()
        settle(self.world)

    def expire_watch_across_a_deletion(self):
        """A restarted API server has no history from before its start, and answers a watch from then with 410."""
        self.apply("doomed")
        settle(self.world)
        proxy = self.world.proxies[self.world.leader()]
        proxy.refusing = True
        self.kube.delete("McpServer", "doomed")
        self.apply()  # the deletion must not be the last change, or the watch could resume right at it
        self.restart_api_server()
        proxy.refusing = False
        settle(self.world)

    def cut_off_the_leader(self):
        """It stays alive, with work waiting, and gets its network back just as the standby takes over."""
        proxy, holder = self.world.proxies[self.world.leader()], self.world.lease()["spec"]["holderIdentity"]
        proxy.refusing = True
        eventually(lambda: self.world.lease()["spec"].get("holderIdentity") != holder)
        proxy.refusing = False
        self.apply()
        settle(self.world)
