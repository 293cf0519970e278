"""Showing text that came from a server or a hand edit, so that it can neither hide nor act on a terminal."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

# Python counts these as printable, though they draw nothing: variation selectors, fillers and the blank Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
# Controls other than tab and newline, what reorders text, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(line: str) -> str:
    """For review: every character that can't be seen becomes its JSON escape, such as `\\u200b`."""
    return _BLANK.sub(_escape, "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in line))


def harmless(text: str) -> str:
    """For reading: only what would act is escaped, so lines, emoji and joined scripts stay as they are."""
    return _ACTIVE.sub(_escape, text.replace("\r\n", "\n"))


def diff_lines(
    old: Sequence[str], new: Sequence[str], shown: tuple[Sequence[str], Sequence[str]] | None = None
) -> tuple[str, ...]:
    """The hunks of a unified diff. `shown` stands in for both sides line by line, so a hidden change still shows."""
    return tuple(map(visible, _hunks(SequenceMatcher(None, old, new), *(shown or (old, new)))))


def _hunks(matcher: "SequenceMatcher[str]", old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    for group in matcher.get_grouped_opcodes():
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@"
        for action, old_start, old_end, new_start, new_end in group:
            yield from ((" " if action == "equal" else "-") + line for line in old[old_start:old_end])
            if action != "equal":
                yield from ("+" + line for line in new[new_start:new_end])


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _escape(match: re.Match[str]) -> str:
    return json.dumps(match[0])[1:-1]
