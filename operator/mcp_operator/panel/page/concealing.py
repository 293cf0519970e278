"""The page shows a spec as it is, except for literal credentials.

Each credential gets a mask of its own, such as `***[3fa91c]`. So the text around it can be edited, arguments can be
moved or deleted, and every mask that comes back still stands for exactly one value.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.references import Template, parse_argument, parse_value
from mcp_operator.importing.credentials import CredentialExtractor
from mcp_operator.manage.editing.fields import MAPS
from mcp_operator.redaction.masks import MASK

NUMBERED_MASK = re.compile(re.escape(MASK) + r"\[[0-9a-f]{6}\]")


class Concealer:
    """Masks the credentials of one row, and remembers what each mask stands for."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._values: dict[str, str] = {}

    def fields(self, fields: Body) -> Body:
        return fields | {
            "command": " ".join(self.arguments(fields["command"].split(" "))),
            "args": self.arguments(fields["args"]),
            "url": self.value("url", fields["url"]),
            **{field: {key: self.value(key, text) for key, text in fields[field].items()} for field in MAPS},
        }

    def value(self, name: str, text: str) -> str:
        """`name` is the variable's or the header's."""
        if text in ("", MASK):
            return text
        extractor = CredentialExtractor("hidden")
        extractor.value(name, _template(parse_value, text))
        return self._masked(text, extractor.values.values()) if extractor.values else text

    def arguments(self, args: Sequence[str]) -> list[str]:
        extractor = CredentialExtractor("hidden")
        spelled = extractor.arguments([_template(parse_argument, argument) for argument in args])
        return [
            self._masked(argument, extractor.values.values())
            if argument != MASK and "cred:hidden/" in new
            else argument
            for argument, new in zip(args, spelled, strict=True)
        ]

    def message(self, text: str) -> str:
        """A status message, without the credentials that were masked so far."""
        for value in sorted(self._values.values(), key=len, reverse=True):
            text = text.replace(value, MASK)
        return text

    def reveal(self, text: str) -> str:
        """A mask that stands for nothing stays."""
        return NUMBERED_MASK.sub(lambda mask: self._values.get(mask[0], mask[0]), text)

    def _masked(self, text: str, credentials: Iterable[str]) -> str:
        """Where a credential is spelled with escapes, the whole text is masked."""
        found = sorted((each for each in credentials if each and each in text), key=len, reverse=True)
        if not found or "$${" in text:
            return self._mask(text)
        return re.sub("|".join(map(re.escape, found)), lambda match: self._mask(match[0]), text)

    def _mask(self, value: str) -> str:
        mask = f"{MASK}[{names.short_hash(self._salt + value, 6)}]"
        self._values[mask] = value
        return mask


def _template(parse: Callable[[str], Template], text: str) -> Template:
    """A stored value may be invalid, and is then judged as plain text."""
    try:
        return parse(text)
    except ValueError:
        return (text,)
