"""A server that is a child process, with a frame on each line of its stdin and stdout."""

import asyncio
import contextlib
import fcntl
import marshal
import os
import signal
import socket
import subprocess
import sys
import termios
from pathlib import Path

from mcp_operator.api.conditions import Reason
from mcp_operator.relay import limits
from mcp_operator.relay.protocol.frames import Json, encode
from mcp_operator.relay.transports.base import Transport, UpstreamError, is_agents_request
from mcp_operator.relay.transports.decoders import LineDecoder
from mcp_operator.relay.transports.npx import without_idle_npm
from mcp_operator.relay.transports.output import ServerOutput
from mcp_operator.relay.transports.preflight import Launch
from mcp_operator.relay.transports.server_messages import fail_oversized, fail_unless_answered, read_frames

_SUBREAPER = Path(__file__).with_name("subreaper.py")
_PIPE_BYTES = 256 * 1024  # at the default of 64 KiB, a message of that size takes two turns of the loop
_BATCH_BYTES = 16 * 1024
_SERVER_REQUESTS = ("sampling/", "elicitation/", "roots/")

subreapers: set[int] = set()  # the children that are waited for here, and by nobody else


class ExitedOnDiscover(UpstreamError):
    """The process read its first request and exited. Some do, unless that request is `initialize`."""


class _Pipe(asyncio.Protocol):
    def __init__(self, lines: LineDecoder) -> None:
        self.ended = asyncio.get_running_loop().create_future()
        self._lines = lines

    def data_received(self, data: bytes) -> None:
        self._lines.feed(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lines.flush()
        self.ended.set_result(None)


class StdioTransport(Transport):
    is_process = True

    def __init__(self, launch: Launch, output: ServerOutput) -> None:
        self._launch = without_idle_npm(launch)
        self._output = output
        self._facts: dict[bytes, int] = {}  # the pid, errno and exit code that the subreaper has reported
        self._stdin: asyncio.WriteTransport | None = None
        self._unsent: list[bytes] = []
        self._loop = asyncio.get_running_loop()
        self._stop = self._loop.create_future()
        self._life: asyncio.Task[None] | None = None

    async def open(self) -> None:
        launch = self._launch
        texts = (*launch.argv, launch.cwd, *launch.environment, *launch.environment.values())
        if any("\0" in text for text in texts) or any("=" in name or not name for name in launch.environment):
            raise UpstreamError(
                Reason.PROCESS_EXITED,
                "The command could not be started: a NUL byte, or '=' in a variable's name. "
                "Check spec.args, spec.env and the Secrets that they refer to.",
            )
        # A task of its own, so that cancelling the caller can't leave a process half started.
        started = self._loop.create_future()
        self._life = asyncio.create_task(self._live(started))
        await asyncio.wait([started, self._life], return_when=asyncio.FIRST_COMPLETED)

    def send(self, frame: Json, session: str | None = None) -> None:
        if self._stdin is None:
            return
        backlog, most = self._stdin.get_write_buffer_size(), limits.PIPE_BACKLOG_BYTES
        if backlog < most or (backlog < 2 * most and not is_agents_request(frame, session)):
            line = encode(frame)
            self._unsent += (line, b"\n")
            if len(line) > _BATCH_BYTES:
                self._flush()
            elif len(self._unsent) == 2:
                self._loop.call_soon(self._flush)
        elif "method" in frame and "id" in frame:
            problem = f"The server is not reading its input, and the limit of {most // limits.MIB} MiB is waiting."
            self.receiver.fail(frame["id"], UpstreamError(Reason.TIMEOUT, f"{problem} Try later."))

    async def close(self) -> None:
        if not self._stop.done():
            self._stop.set_result(None)
        if self._life:
            await asyncio.shield(self._life)

    def stderr_tail(self) -> str:
        return self._output.tail()

    def _flush(self) -> None:
        """One write for all frames of a turn of the loop: waking the server is the most expensive part of a call."""
        unsent, self._unsent = self._unsent, []
        if self._stdin and unsent:
            self._stdin.writelines(unsent)

    async def _live(self, started: asyncio.Future[None]) -> None:
        try:
            with contextlib.ExitStack() as stack:
                failure = await self._run(stack, started)
        except OSError as error:
            failure = self._not_started(error.errno or 0)
        self.receiver.on_disconnect(failure)

    async def _run(self, stack: contextlib.ExitStack, started: asyncio.Future[None]) -> UpstreamError:
        loop, launch = self._loop, self._launch
        unread, feed = (os.fdopen(end, mode, 0) for end, mode in zip(os.pipe(), ("rb", "wb"), strict=True))
        stack.enter_context(unread)
        ours, theirs = socket.socketpair()
        with theirs:
            subreaper = subprocess.Popen(
                [sys.executable, "-I", "-S", _SUBREAPER, str(theirs.fileno())],
                stdin=unread,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                bufsize=0,
            )
        subreapers.add(subreaper.pid)
        stack.callback(subreapers.discard, subreaper.pid)
        if sys.platform == "linux" and subreaper.stdout:
            with contextlib.suppress(PermissionError):  # past the user's quota of pipe memory
                fcntl.fcntl(feed, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
                fcntl.fcntl(subreaper.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

        stdout = _Pipe(LineDecoder(limits.MESSAGE_BYTES, self._line, self._overflow))
        stderr = _Pipe(self._output.stderr)
        said = _Pipe(LineDecoder(100, self._fact, self._fact))
        stack.callback((await loop.connect_read_pipe(lambda: stdout, subreaper.stdout))[0].close)
        stack.callback((await loop.connect_read_pipe(lambda: stderr, subreaper.stderr))[0].close)
        control, _ = await loop.create_unix_connection(lambda: said, sock=ours)
        control.write(marshal.dumps((launch.executable, launch.argv, launch.environment, launch.cwd)))
        stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, feed)
        self._stdin = stdin
        started.set_result(None)

        await asyncio.wait([self._stop, stdout.ended, said.ended], return_when=asyncio.FIRST_COMPLETED)
        self._stdin = None
        stdin.abort()
        if not said.ended.done():
            control.write_eof()
        await said.ended
        if b"pid" in self._facts and b"exit" not in self._facts:  # someone killed the subreaper itself
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._facts[b"pid"], signal.SIGKILL)
        await asyncio.wait([stdout.ended, stderr.ended], timeout=1)
        while subreaper.poll() is None:
            await asyncio.sleep(0.005)
        was_read = not any(fcntl.ioctl(unread, termios.FIONREAD, bytes(4)))
        return self._ending(ExitedOnDiscover if was_read and not self.version else UpstreamError)

    def _fact(self, line: bytes) -> None:
        name, number = line.split()
        self._facts[name] = int(number)

    def _line(self, line: bytes) -> None:
        understood = False
        try:
            for frame in read_frames(line):
                if "method" in frame and self._is_echo(frame):
                    return  # and it is not logged, as it holds the call's arguments
                understood |= self.receiver.receive(frame)
        except ValueError:
            fail_unless_answered(self.receiver, line)
        if not understood:
            self._output.note(line, "stdout")

    def _is_echo(self, frame: Json) -> bool:
        """Some servers print what they read. To refuse that as a request would have the refusal echoed as the reply."""
        method, frame_id = str(frame["method"]), frame.get("id")
        if type(frame_id) is int:
            return self.receiver.awaits(frame_id) and not method.startswith(_SERVER_REQUESTS)
        return method == "notifications/initialized"

    def _overflow(self, ends: bytes) -> None:
        self._output.note(limits.too_large("The server's reply").encode(), "stdout")
        fail_oversized(self.receiver, ends)

    def _ending(self, kind: type[UpstreamError]) -> UpstreamError:
        if b"errno" in self._facts:
            return self._not_started(self._facts[b"errno"])
        code = self._facts.get(b"exit", -signal.SIGKILL)
        how = f"exited with code {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
        if code in (-signal.SIGKILL, 128 + signal.SIGKILL):  # as a shell reports a killed child
            advice = "Check whether it ran out of memory, and give it more if so."
        elif self.version:
            advice = "See its last output in status.failure."
        else:
            advice = "See its last output in status.failure, and check spec.command, spec.args and spec.env."
        when = "" if self.version else " before it finished the MCP handshake"
        return kind(Reason.PROCESS_EXITED, f"The server {how}{when}. {advice}", f"{how}\n{self.stderr_tail()}".strip())

    @staticmethod
    def _not_started(errno: int) -> UpstreamError:
        return UpstreamError(
            Reason.PROCESS_EXITED,
            f"The command could not be started: {os.strerror(errno)}. "
            "Check spec.command, and that a script's #! line names an interpreter that exists.",
            os.strerror(errno),
        )
