"""Waiting for a condition, so that no test sleeps for a guessed time."""

import time

from tests.support.kube import KubeError

NOT_YET = (AssertionError, LookupError, FileNotFoundError, KubeError)


def eventually(check, timeout=60, interval=0.05):
    """The first true result of `check()`. A failed assert, a missing key or an API error means "not yet".

    A check that only asserts ends with `return True`: None is false, so that `lambda: found.get(key)` waits.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := check():
                return result
            cause, last = None, f"it last returned {result!r}"
        except NOT_YET as error:
            cause, last = error, f"{type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise AssertionError(f"Still not so after {timeout} s: {last}") from cause
        time.sleep(interval)
        interval = min(interval * 1.3, 0.5)


def consistently(check, duration=2, interval=0.1):
    """`check()` stays true all the while: for showing that something does not happen."""
    __tracebackhide__ = True
    deadline = time.monotonic() + duration
    while time.monotonic() < deadline:
        assert check()
        time.sleep(interval)
