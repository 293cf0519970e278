"""The option `--quick`, which runs only the pure tests: those that start no program and open no connection.

No list or marker names them. A test is left out when it asks for the cluster, and skipped when it first tries either.
"""

import sys

import pytest

from mcp_operator.demo.toolchain import cache_home

IMPURE_EVENTS = {"subprocess.Popen", "os.fork", "os.posix_spawn", "socket.bind", "socket.connect"}


class OnlyPureTests:
    def __init__(self):
        self._in_a_test = False
        self._downloads = str(cache_home())
        sys.addaudithook(self._skip_if_impure)

    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=[item for item in items if "cluster" in item.fixturenames])
        items[:] = [item for item in items if "cluster" not in item.fixturenames]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self):
        return (yield from self._watching())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        return (yield from self._watching())

    def _watching(self):
        self._in_a_test = True
        try:
            return (yield)
        finally:
            self._in_a_test = False

    def _skip_if_impure(self, event, args):
        if self._in_a_test and (event in IMPURE_EVENTS or (event == "open" and self._downloads in str(args[0]))):
            pytest.skip("not pure: `make test` runs it")
