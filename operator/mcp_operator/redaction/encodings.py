"""Undoes the ways in which a program re-spells text that it prints, and maps positions back to what it printed."""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

Span = tuple[int, int]

_CONTROL_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


@dataclass(frozen=True)
class Encoding:
    """One way to re-spell text: what an encoded piece looks like, and what it stands for."""

    pattern: re.Pattern[str]
    meaning: Callable[[str], str] | None = None  # None where a piece stands for nothing

    def decode(self, text: str) -> str:
        meaning = self.meaning
        return self.pattern.sub((lambda piece: meaning(piece[0])) if meaning else "", text)

    def locate(self, text: str, spans: Iterable[Span]) -> Iterator[Span]:
        """Where spans of the decoded text are in `text`. A span that touches an encoded piece covers all of it."""
        starts, pieces, shift = [0], [(0, 0, 0)], 0  # a piece's decoded end, and its start and end in `text`
        for piece in self.pattern.finditer(text):
            length = len(self.meaning(piece[0])) if self.meaning else 0
            starts.append(piece.start() - shift)
            pieces.append((starts[-1] + length, *piece.span()))
            shift += len(piece[0]) - length

        def origin(position: int) -> Span:
            decoded_end, start, end = pieces[bisect_right(starts, position) - 1]
            beyond = position - decoded_end
            return (start, end) if beyond < 0 else (end + beyond, end + beyond + 1)

        return ((origin(start)[0], origin(end - 1)[1]) for start, end in spans)


def _unescape(escape: str) -> str:
    if len(escape) == 2:
        return _CONTROL_CHARACTERS.get(escape[1], escape[1])
    if escape[1] == "u":
        return str(json.loads(f'"{escape}"'))
    return chr(min(int(escape[2:], 16), 0x10FFFF))


# JSON as Python, Go, .NET and PHP each write it, and string literals.
BACKSLASHES = Encoding(re.compile(r"(?:\\u[0-9A-Fa-f]{4})+|\\x[0-9A-Fa-f]{2}|\\U[0-9A-Fa-f]{8}|\\[nrtbf\W]"), _unescape)
PERCENT = Encoding(re.compile(r"(?:%[0-9A-Fa-f]{2})+"), unquote)
HTML = Encoding(re.compile(r"&#?\w{2,8};"), html.unescape)
# Colours and hyperlinks.
TERMINAL_CODES = Encoding(re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\]8;[^\x1b\n]*\x1b\\"))
# What lies between the pieces of wrapped text: white space, a box's border, and the `file.py:12` column of rich's log.
WRAPPING = Encoding(
    re.compile(r"(?<= )[\w.-]++(?<=\.py):\d++(?= *+$)|^\|[ |]*+|(?<= )\|(?: \|){0,3}$|[\s\u2500-\u257f]", re.MULTILINE)
)
