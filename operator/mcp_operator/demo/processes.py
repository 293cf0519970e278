"""Background programs that never outlive the process that started them, even when that is killed outright."""

import random
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from mcp_operator.demo.toolchain import SetupError

# Below the range that the kernel gives to outgoing connections, so that a port is still free after a restart.
PORTS = range(15_000, 32_000)


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(PORTS)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def listening(port: int, host: str = "127.0.0.1") -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((host, port)) == 0


class Child(AbstractContextManager["Child"]):
    """`stop` and `kill` signal the program alone. `close` also ends whatever it left in its process group."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        self.pid = self.process.pid
        # The kernel closes this pipe however we end. Unlike a parent-death signal it is portable and ignores threads.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], object], what: str, timeout: float = 180) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.running or time.monotonic() > deadline:
                outcome = f"{timeout:g} s passed" if self.running else f"it exited with {self.process.returncode}"
                tail = "\n".join(self.output().splitlines()[-25:])
                raise SetupError(f"Waited for {what}, but {outcome}. The end of {self.log.name}:\n{tail}")
            time.sleep(0.05)

    def stop(self, timeout: float = 30) -> int:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(timeout)
        return self.kill()

    def kill(self) -> int:
        self.process.kill()
        return self.process.wait()

    def close(self) -> None:
        self.stop()
        if self._guard.returncode is None:
            self._guard.communicate()

    def __exit__(self, *_: object) -> None:
        self.close()
