"""Random faults lose nothing. CHAOS_SEED picks another sequence, and CHAOS_FAULTS its length."""

import os
import time

import pytest

from tests.chaos import history
from tests.chaos.agents import check_agents
from tests.chaos.faults import AGENTS, DECK, SERVERS, Faults
from tests.chaos.outcome import check_gateways, settle
from tests.chaos.world import PROFILES, world_in
from tests.support.waiting import eventually

SEED = int(os.environ.get("CHAOS_SEED", "1"))
COUNT = int(os.environ.get("CHAOS_FAULTS", sum(DECK.values())))
SETTLE_EVERY = 17  # a later restart would repair what an earlier fault broke, and so hide it


def check_promises(world):
    record = world.history.record()
    for promise in history.PROMISES:
        for profile in PROFILES:
            promise(record, profile)
    history.two_leaders_never_write([write for replica in world.proxies for write in replica.writes()])
    assert not world.cut_off.readmitted, "an agent that was cut off got back in"
    return record


@pytest.mark.timeout(300 + 6 * COUNT)
def test_random_faults_lose_nothing(tmp_path):
    print(f"CHAOS_SEED={SEED} CHAOS_FAULTS={COUNT}. The logs are in {tmp_path}")
    with world_in(tmp_path) as world:
        faults, started = Faults(world, SEED), time.monotonic()
        for name in SERVERS[::2]:
            faults.apply(name)
        for name in AGENTS:
            faults.apply_agent(name)
        faults.cut_off_an_agent("former")
        for number, fault in enumerate(faults.deal(COUNT), 1):
            print(f"{time.monotonic() - started:6.1f} s, fault {number}: {fault.__name__}")
            world.revive()
            fault()
            faults.pause()
            if number % SETTLE_EVERY == 0:
                settle(world)
                check_promises(world)

        settle(world)
        for profile in PROFILES:
            faults.edit_by_hand(profile)
            settle(world)
            faults.heal(profile)
        plan = settle(world)
        assert not {world.kube.rendered(profile) for profile in PROFILES} & world.history.hand_edits
        eventually(lambda: check_gateways(world, plan))
        eventually(lambda: check_agents(world, plan))
        world.sleeper.check()
        record = check_promises(world)
        assert all(record.overwrites(profile) for profile in PROFILES)
        assert all(replica.writes() for replica in world.proxies)
