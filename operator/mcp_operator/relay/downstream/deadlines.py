"""Timeouts for calls. Nearly all end in time, so one timer looks at them now and then, instead of one each."""

import asyncio
import time
from typing import Protocol

_RESOLUTION = 0.05


class Timed(Protocol):
    def time_out(self) -> None: ...


class Deadlines:
    def __init__(self) -> None:
        self._due: dict[Timed, float] = {}
        self._ticking = False

    def set(self, timed: Timed, moment: float) -> None:
        self._due[timed] = moment
        if not self._ticking:
            self._ticking = True
            asyncio.get_running_loop().call_later(_RESOLUTION, self._tick)

    def clear(self, timed: Timed) -> None:
        self._due.pop(timed, None)

    def _tick(self) -> None:
        self._ticking = bool(self._due)
        if self._ticking:
            asyncio.get_running_loop().call_later(_RESOLUTION, self._tick)
        now = time.monotonic()
        for timed in [timed for timed, moment in self._due.items() if moment <= now]:
            self.clear(timed)
            timed.time_out()
