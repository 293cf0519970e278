"""How the demo looks: numbered steps, each with the commands that a person would type and what they print."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

READING_TIME = 1.5


class Screen:
    """The demo's terminal output."""

    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._steps = 0

    def step(self, title: str, explanation: str) -> None:
        if self._console.is_terminal and self._steps:
            time.sleep(READING_TIME)
        self._steps += 1
        self._console.print()
        self._console.rule(Text(f"{self._steps}. {title}", "bold"), align="left", style="cyan")
        self._console.print(explanation)

    def command(self, *words: str) -> None:
        self._console.print(Text.assemble(("\n$ ", "cyan"), (shlex.join(words), "bold")), soft_wrap=True)

    def aside(self, text: str, language: str = "text") -> None:
        """What no command printed, set off by an empty line."""
        self._console.print()
        self.output(text, language)

    def output(self, text: str, language: str = "text") -> None:
        """Never wrapped or cut, so that a line can be copied."""
        lines = Syntax("", language, theme="ansi_dark").highlight(text)
        lines.rstrip()
        self._console.print(lines, soft_wrap=True)

    @contextmanager
    def waiting(self, doing: str, done: str) -> Iterator[None]:
        started = time.monotonic()
        with self._console.status(Text(f"{doing}…")):
            yield
        took = f" ({time.monotonic() - started:.1f} s)"
        self._console.print(Text.assemble(("✓ ", "green"), done, (took, "dim")), soft_wrap=True)
