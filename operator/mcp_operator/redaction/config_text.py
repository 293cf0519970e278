"""Masks credentials in the text of a config file that someone has edited.

Such a file may be in any of the formats, or no longer parse, and its credentials may look like anything. So it is read
as loose `key: value` text, and a value is hidden unless its key is known to be harmless.
"""

import re
from collections.abc import Collection, Iterable, Iterator

from mcp_operator.redaction.detection import credentials_in_args, looks_like_credential, names_credential
from mcp_operator.redaction.masks import MASK, mask_urls

_HARMLESS_KEYS = re.compile(
    r"id|name|serverName|transport|type|cwd|command|args|url|httpUrl|enabled|disabled|required|managed-by"
    r"|maxAttempts|failOnStartupError|timeout|\w+TimeoutMs|\w+_timeout_(sec|ms)|(enabled|disabled)_tools|(in|ex)cludeTools"
)
_KEY_OF_A_QUANTITY = re.compile(r"(?i:^(max|min)|(timeout|delay|interval|retries|attempts|port|seconds|_ms|_sec)$)|Ms$")
_KEY_OF_A_REMARK = re.compile(r"note|todo|fixme|warning|important|see|why", re.IGNORECASE)
_NUMBER = re.compile(r"[\d.]{1,12}(?=[},]*(\s|$))")
_SWITCH = re.compile(r"(true|false|null)(?=[},]*(\s|$))")
_PROSE = re.compile(r"([^\W\d_]+[,.']?\s+){2}\S")
_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
_TOKEN = re.compile(
    rf"""(?P<comment>(?<!\S)(?:\#|//))
    | (?P<table>^\[[\w.-]+\]\s*$)
    | (?P<key>{_QUOTED}|(?<![^\s{{\[,])[\w$][\w.-]*)(?:\s*=(?!=|$)\s*|(?<=["'])\s*:\s*|:(?:\s+|$))
    | (?P<mark>[\[\]{{}},]|-(?!\S))
    | (?P<word>{_QUOTED}|[^\s\[\]{{}},]\S*?(?=[\]}},]*(?:\s|$)))""",
    re.VERBOSE,
)
_LONGEST_LINE = 2000  # a longer one is masked whole, as it would make the patterns slow


def mask_lines(lines: Iterable[str], public: Collection[str] = ()) -> list[str]:
    """One line for each line. Those that are `public`, leaving aside indentation and a last comma, stay whole."""
    return list(_LineMasker(public).read(lines))


def bare(line: str) -> str:
    return line.strip().removesuffix(",")


class _LineMasker:
    """Masks a file line by line, remembering what a value on the next line would belong to."""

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
        shown, position, in_comment, harmless_at = "", 0, False, -1
        for token in _TOKEN.finditer(line):
            shown += line[position : token.start()]
            position = token.end()
            in_comment = in_comment or bool(token["comment"])
            if token["key"]:
                self.key, self.previous = token["key"].strip("\"'"), ""
                shown += MASK + ": " if looks_like_credential("", self.key) else mask_urls(token[0])
                rest = line[position:]
                if rest and rest[0] not in "{[" and not _HARMLESS_KEYS.fullmatch(self.key):
                    self.hidden_below = None if in_comment else token.start()
                    if self._is_harmless(rest, in_comment):
                        harmless_at = position
                        continue
                    self.open_quotes = next((q for q in ('"""', "'''") if rest.count(q) == 1), "")
                    return shown + MASK
            elif not token["word"]:
                shown += token[0]
            elif not (in_comment or token.start() == harmless_at or _HARMLESS_KEYS.fullmatch(self.key)):
                return shown + MASK
            else:
                shown += self._words(token[0])
                if in_comment and names_credential(token[0].strip(".,\"'")) and line[position:]:
                    return f"{shown} {MASK}"
        return shown + line[position:]

    def _is_harmless(self, value: str, in_comment: bool) -> bool:
        """Whether an unknown key has a switch, a quantity or a remark. A comment may also be a disabled setting."""
        if _SWITCH.match(value):
            return True
        if names_credential(self.key):
            return False
        if _NUMBER.match(value) and _KEY_OF_A_QUANTITY.search(self.key):
            return True
        return in_comment and bool(_KEY_OF_A_REMARK.fullmatch(self.key) or _PROSE.match(value))

    def _words(self, text: str) -> str:
        quote = text[0] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else ""
        inner = text.strip(quote) if quote else text
        return quote + " ".join(self._each_word(mask_urls(inner).split(" "))) + quote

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
