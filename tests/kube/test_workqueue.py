"""The work queue: order, deduplication, reserved workers, delays and retries."""

import asyncio

import pytest

from mcp_operator.kube import workqueue
from mcp_operator.kube.workqueue import Priority, WorkQueue


class Passes:
    """Runs a queue. Each pass lasts until the test finishes it."""

    def __init__(self, queue):
        self.queue, self._begun, self._ends = queue, asyncio.Queue(), {}
        self.task = asyncio.create_task(queue.run(self._process))

    async def _process(self, key):
        assert key not in self._ends, "a key was processed twice at a time"
        self._ends[key] = asyncio.Event()
        self._begun.put_nowait(key)
        await self._ends[key].wait()
        del self._ends[key]

    async def begun(self):
        return await asyncio.wait_for(self._begun.get(), 30)

    def finish(self, key):
        self._ends[key].set()

    async def take(self, count):
        keys = []
        for _ in range(count):
            keys.append(await self.begun())
            self.finish(keys[-1])
        return keys


@pytest.fixture
async def run():
    started = []

    def start(workers=1, **options):
        started.append(Passes(WorkQueue(workers, **options)))
        return started[-1]

    yield start
    for passes in started:
        passes.task.cancel()


async def test_higher_priorities_go_first_and_equal_ones_in_order(run):
    passes = run()
    for key, priority in zip("abcde", (0, 1, 1, 3, 2), strict=True):
        passes.queue.add(key, Priority(priority))
    assert await passes.take(5) == list("debca")


async def test_adding_a_waiting_key_again_can_only_raise_its_priority(run):
    passes = run()
    for key, priority in ("a", 1), ("b", 0), ("c", 1), ("b", 2), ("a", 0), ("a", 1):
        passes.queue.add(key, Priority(priority))
    assert sorted(passes.queue.backlog()) == list("abc")
    assert await passes.take(3) == list("bac")
    assert not passes.queue.has_backlog


async def test_a_low_priority_is_not_starved(run, monkeypatch):
    passes, now = run(), workqueue.monotonic()
    passes.queue.add("old", Priority.LOW)
    passes.queue.add("as old")
    monkeypatch.setattr(workqueue, "monotonic", lambda: now + 60)
    passes.queue.add("new")
    assert await passes.take(3) == ["as old", "old", "new"]


async def test_a_key_that_is_added_during_its_pass_gets_one_more_after_it(run):
    passes = run(workers=4)
    passes.queue.add("a")
    await passes.begun()
    for key in "aab":
        passes.queue.add(key)
    assert await passes.take(1) == ["b"]
    passes.finish("a")
    assert await passes.take(1) == ["a"]
    passes.queue.add("end", Priority.LOW, after=0.01)
    assert await passes.take(1) == ["end"]


async def test_only_a_critical_key_passes_busy_workers(run):
    passes = run(reserved=1)
    passes.queue.add("slow")
    await passes.begun()
    passes.queue.add("high", Priority.HIGH)
    passes.queue.add("critical", Priority.CRITICAL, after=0.01)
    assert await passes.take(1) == ["critical"]
    assert list(passes.queue.backlog()) == ["high"]


async def test_the_earliest_delay_wins_and_a_pass_cancels_the_others(run):
    passes = run()
    for delay in (3600, 0.01, 3600):
        passes.queue.add("a", after=delay)
    assert await passes.take(1) == ["a"]

    passes.queue.add("b", after=0.2)
    passes.queue.add("b")
    passes.queue.add("end", after=0.3)
    assert await passes.take(2) == ["b", "end"]


async def test_retries_back_off_to_a_limit_and_start_over_after_a_success():
    queue = WorkQueue(1)
    delays = [queue.retry("a") for _ in range(2000)]
    assert delays[:9] == sorted(delays[:9])
    assert delays[0] <= 0.1 < 24 <= delays[-1] <= 30
    queue.reset_failures("a")
    assert queue.retry("a") <= 0.1


async def test_a_pause_holds_every_key(run):
    passes, began = run(), workqueue.monotonic()
    passes.queue.pause(0.1)
    passes.queue.add("a", Priority.CRITICAL)
    await passes.begun()
    assert workqueue.monotonic() - began >= 0.1


async def test_a_paced_key_rests_after_a_long_pass_which_counts_as_stuck(run, monkeypatch):
    passes, now = run(paced=lambda key: key == "paced"), workqueue.monotonic()
    monkeypatch.setattr(workqueue, "MAX_REST_SECONDS", 0.2)
    passes.queue.add("paced")
    await passes.begun()
    assert passes.queue.stuck() == []
    monkeypatch.setattr(workqueue, "monotonic", lambda: now + 2 * workqueue.STUCK_SECONDS)
    assert passes.queue.stuck() == ["paced"]

    passes.queue.add("paced", Priority.CRITICAL)
    passes.queue.add("other", Priority.LOW)
    passes.finish("paced")
    assert await passes.take(2) == ["other", "paced"]


async def test_an_exception_ends_the_run():
    async def fail(key):
        raise LookupError(key)

    queue = WorkQueue(2)
    queue.add("a")
    with pytest.raises(LookupError):
        await queue.run(fail)
