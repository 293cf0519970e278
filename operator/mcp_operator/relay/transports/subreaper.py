"""A tiny program that stands between the relay and one stdio server, so that nothing the server starts is left behind.

A process group is not enough: browsers and daemons leave theirs, and a relay that is killed can signal nobody. The
subreaper adopts every orphan below it, and ends them all when the server exits or the relay's socket closes.

It runs as `python -I -S subreaper.py FD`, and so imports only the standard library. The command comes over the socket,
which keeps secrets off its command line. It answers with the lines "pid N", and "exit N" or "errno N".
"""

import ctypes
import marshal
import os
import select
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
# The server's stdin has closed by now, which asks it to exit. It then gets this long after each signal.
ESCALATION = ((0, 0.3), (signal.SIGTERM, 2.0))


class Subreaper:
    def __init__(self, relay: int) -> None:
        # `select` takes no descriptor above 1023. The copy has the lowest free number, and the server doesn't get it.
        self.relay = os.dup(relay)
        os.close(relay)
        self.server = 0
        self.exited = False
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def run(self) -> None:
        with os.fdopen(self.relay, "rb", closefd=False) as orders:
            executable, argv, environment, cwd = marshal.load(orders)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            os.chdir(cwd or ".")
            self.server = os.posix_spawn(
                executable, argv, environment, setsid=True, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
            )
        except OSError as error:
            self.say(f"errno {error.errno}")
            return
        os.closerange(0, 3)
        self.say(f"pid {self.server}")
        while not self.exited and self.wait([self.relay], None):
            pass
        self.end_all()

    def wait(self, others: list[int], timeout: float | None) -> bool:
        """Reaps whoever has exited. False if it is time to stop."""
        ready, _, _ = select.select([self.signals, *others], [], [], timeout)
        received = os.read(self.signals, 4096) if self.signals in ready else b""
        self.reap()
        return self.relay not in ready and signal.SIGTERM not in received

    def reap(self) -> bool:
        """False once no descendant is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.server:
                    self.exited = True
                    self.say(f"exit {os.waitstatus_to_exitcode(ended[1])}")
        except ChildProcessError:
            return False
        return True

    def end_all(self) -> None:
        for number, seconds in ESCALATION:
            send(-self.server, number)
            deadline = time.monotonic() + seconds
            while not self.exited and (left := deadline - time.monotonic()) > 0:
                self.wait([], left)
        send(-self.server, signal.SIGKILL)
        while self.reap():
            for child in children():
                send(child, signal.SIGKILL)
            self.wait([], 0.05)

    def say(self, line: str) -> None:
        try:
            os.write(self.relay, line.encode() + b"\n")
        except OSError:
            return  # the relay is dead, which `wait` finds out


def send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return


def children() -> list[int]:
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as listing:  # noqa: PTH123
            return [int(pid) for pid in listing.read().split()]
    except FileNotFoundError:
        return []  # not Linux, where there are no adopted orphans either


if __name__ == "__main__":
    Subreaper(int(sys.argv[1])).run()
