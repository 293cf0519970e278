"""A server of the fault test that keeps falling asleep, and a caller that keeps waking it."""

import itertools
import random
import re
import threading
from collections import Counter
from contextlib import AbstractContextManager, suppress

import psutil

from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.servers import stdio
from tests.support.waiting import eventually

NAME = "sleeper"
IDLE_SECONDS = 1


class Sleeper(AbstractContextManager):
    """A call may fail, as the gateway dies with the operator. None may run twice, or be answered without running."""

    def __init__(self, kube, folder, profiles):
        self._kube, self._profiles = kube, profiles
        self._journal = folder / "sleeper.journal"  # all that its processes were sent
        self._answered = set()
        self._stop = threading.Event()
        server = stdio()
        args = ["-c", 'tee -a "$0" | "$@"', str(self._journal), server["command"], *server["args"]]
        settings = {"env": {"KEY": "cred:credentials/key"}, "reconnectMaxAttempts": 1000, "profiles": list(profiles)}
        settings |= {"serverName": NAME, "enabled": True, "idleTimeout": f"{IDLE_SECONDS}s"}
        kube.server(NAME, command="sh", args=args, **settings)
        self._thread = threading.Thread(target=self._keep_calling)
        self._thread.start()

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def check(self):
        """Once the faults are over. Left alone it has no process, and the next call starts one."""
        self.__exit__()
        wait_for(self._kube, NAME, "Connected", reason="Idle")
        eventually(lambda: not self._processes())
        self._call("call-last.", self._profiles[0])
        runs = Counter(re.findall(r"call-\w+\.", self._journal.read_text()))
        assert set(runs.values()) == {1}, f"a call ran twice: {runs.most_common(3)}"
        assert self._answered <= runs.keys() and len(self._answered) > 1

    def _processes(self):
        everyone = psutil.Process().children(recursive=True)
        with suppress(psutil.Error):
            return [each for each in everyone if str(self._journal) in each.cmdline()]
        return everyone

    def _call(self, text, profile):
        assert Gateway.of(self._kube, profile).text(NAME, "echo", {"text": text}) == text
        self._answered.add(text)

    def _keep_calling(self):
        """Mostly at about the moment that it falls asleep."""
        choices = random.Random(0)
        for number in itertools.count():
            if self._stop.wait(IDLE_SECONDS * choices.uniform(0.9, 1.5)):
                return
            with suppress(Exception):
                self._call(f"call-{number}.", choices.choice(self._profiles))
