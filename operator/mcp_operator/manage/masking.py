"""Hiding credentials in a config file that someone has edited.

Such a file may be in any of the formats, or no longer parse, and its credentials may look like anything. So it is read
as loose `key: value` text, and a value is hidden unless its key is known to be harmless.
"""

import re
from collections.abc import Collection, Iterable, Iterator

from mcp_operator.api.credentials import MASK, credentials_in_args, looks_like_credential, mask_url

_HARMLESS_KEYS = re.compile(
    r"id|name|serverName|transport|type|cwd|command|args|url|httpUrl|enabled|disabled|required|managed-by"
    r"|maxAttempts|failOnStartupError|timeout|\w+TimeoutMs|\w+_timeout_(sec|ms)"
)
_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
_TOKEN = re.compile(
    rf"""(?P<comment>(?<!\S)(?:\#|//))
    | (?P<table>^\[[\w.-]+\]\s*$)
    | (?P<key>{_QUOTED}|(?<![^\s{{\[,])[\w$][\w.-]*)(?:\s*=(?!=|$)\s*|(?<=["'])\s*:\s*|:(?:\s+|$))
    | (?P<mark>[\[\]{{}},]|-(?!\S))
    | (?P<word>{_QUOTED}|[^\s\[\]{{}},]\S*?(?=[\]}},]*(?:\s|$)))""",
    re.VERBOSE,
)
_URL = re.compile(r"""\b[A-Za-z][\w+.-]{0,20}://[^\s"']*""")
_LONGEST_LINE = 2000  # longer ones are nobody's reading, and would make the patterns slow


def mask_lines(lines: Iterable[str], public: Collection[str] = ()) -> list[str]:
    """One line for each line. Those that are `public`, leaving aside indentation and a last comma, stay whole."""
    return list(_Reader(public).read(lines))


def bare(line: str) -> str:
    return line.strip().removesuffix(",")


class _Reader:
    def __init__(self, public: Collection[str]) -> None:
        self.public = public
        self.key = ""  # the last one seen: a list's items belong to it
        self.previous = ""  # the last word shown, which may be a flag such as --token
        self.hidden_below: int | None = None  # the column of a key whose hidden value may go on in deeper lines
        self.open_quotes = ""  # of a TOML string that goes on

    def read(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            indent = len(line) - len(line.lstrip())
            deeper = self.hidden_below is not None and indent > self.hidden_below
            if not line.strip():
                yield line
            elif self.open_quotes or deeper or len(line) > _LONGEST_LINE:
                self.open_quotes = "" if self.open_quotes in line else self.open_quotes
                yield line[:indent] + MASK
            else:
                self.hidden_below = None
                if line.lstrip()[0] not in "-\"'[#":  # no item of the last key's list
                    self.key = ""
                masked = self._line(line.removesuffix("\r")) + "\r" * line.endswith("\r")
                yield line if bare(line) in self.public else masked

    def _line(self, line: str) -> str:
        shown, position, in_comment = "", 0, False
        for token in _TOKEN.finditer(line):
            shown += line[position : token.start()]
            position = token.end()
            in_comment = in_comment or bool(token["comment"])
            if token["key"]:
                self.key, self.previous = token["key"].strip("\"'"), ""
                shown += MASK + ": " if looks_like_credential("", self.key) else self._hide_urls(token[0])
                rest = line[position:]
                if rest and rest[0] not in "{[" and not _HARMLESS_KEYS.fullmatch(self.key):
                    self.hidden_below = None if in_comment else token.start()
                    self.open_quotes = next((q for q in ('"""', "'''") if rest.count(q) == 1), "")
                    return shown + MASK
            elif not token["word"]:
                shown += token[0]
            elif not (in_comment or _HARMLESS_KEYS.fullmatch(self.key)):
                return shown + MASK
            else:
                shown += self._words(token[0])
                if in_comment and looks_like_credential(token[0].strip(".,\"'"), "anything") and line[position:]:
                    return f"{shown} {MASK}"
        return shown + line[position:]

    def _words(self, text: str) -> str:
        quote = text[0] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else ""
        inner = text.strip(quote) if quote else text
        return quote + " ".join(self._each_word(self._hide_urls(inner).split(" "))) + quote

    def _each_word(self, words: list[str]) -> Iterator[str]:
        """What follows a credential in the same string may be the rest of it."""
        for word in words:
            before, self.previous = self.previous, word
            start = credentials_in_args([before, word]).get(1)
            if start is None and (before.endswith(":") or before.lower() in ("bearer", "basic")):
                start = 0
            if start is None and (assignment := re.match(r"[A-Z][A-Z0-9_]*=", word)):
                start = assignment.end()
            yield word if start is None else word[:start] + MASK
            if start is not None:
                return

    @staticmethod
    def _hide_urls(text: str) -> str:
        return _URL.sub(lambda url: mask_url(url[0]), text)
