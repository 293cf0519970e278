"""The event loop of the long-running programs: the operator, the gateway and the bridge."""

import gc
from collections.abc import Coroutine
from typing import Any

import uvloop


def run_program(main: Coroutine[Any, Any, None]) -> None:
    """Call it once everything is imported: the garbage collector then never walks the modules again."""
    gc.set_threshold(20_000)
    gc.freeze()
    uvloop.run(main)
