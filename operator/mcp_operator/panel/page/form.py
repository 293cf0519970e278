"""The form that adds or edits a row: what it shows, and what a saved form changes. Pure."""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

from mcp_operator.api.base import Body
from mcp_operator.api.credentials import is_reference
from mcp_operator.api.server import Transport
from mcp_operator.manage.credentials import secret_name
from mcp_operator.manage.editing import overrides
from mcp_operator.manage.editing.destination import following_credentials
from mcp_operator.manage.editing.errors import Fault, FieldError
from mcp_operator.manage.editing.fields import DEFAULTS, MAPS, texts_of
from mcp_operator.manage.editing.snapshot import Row, Snapshot, StoredServer
from mcp_operator.manage.editing.three_way import merge_edit
from mcp_operator.panel.exchange import Input
from mcp_operator.panel.page.concealing import NUMBERED_MASK, Concealer
from mcp_operator.redaction.detection import AUTH_SCHEME
from mcp_operator.redaction.masks import MASK

_ONLY_A_MASK = re.compile(rf"({AUTH_SCHEME.pattern})?({NUMBERED_MASK.pattern}|{re.escape(MASK)})", re.IGNORECASE)


class FormFields(Input):
    """The part of a spec that the form has. A field that isn't sent is at its default."""

    server_name: str = ""
    transport: Transport | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    image: str = ""
    port: int | None = None
    tool_call_timeout_ms: int = DEFAULTS["toolCallTimeoutMs"]
    fail_on_startup_error: bool = DEFAULTS["failOnStartupError"]
    reconnect_enabled: bool = DEFAULTS["reconnectEnabled"]
    reconnect_max_attempts: int = DEFAULTS["reconnectMaxAttempts"]
    tls_insecure: bool = DEFAULTS["tlsInsecure"]
    tls_ca_file: str = ""


BLANK: Body = FormFields().model_dump()


@dataclass(frozen=True)
class RowForm:
    stored: Body
    shown: Body  # the same, with credentials masked
    concealer: Concealer
    own_secret: str = ""

    @classmethod
    def of(cls, snapshot: Snapshot, row: Row) -> Self:
        if isinstance(row, StoredServer):
            return cls.of_fields(row.fields, row.server.metadata.uid, secret_name(row.server.name))
        own_secret = secret_name(overrides.owner_of(snapshot, row))
        return cls.of_fields(overrides.fields_of(snapshot, row), snapshot.profile.metadata.uid, own_secret)

    @classmethod
    def of_fields(cls, fields: Body, salt: str = "", own_secret: str = "") -> Self:
        stored, concealer = {field: fields[field] for field in BLANK}, Concealer(salt)
        return cls(stored, concealer.fields(stored), concealer, own_secret)

    @property
    def target(self) -> str:
        """What the server runs or dials, on one line."""
        shown = self.shown
        words = [word if word.isprintable() and " " not in word else shlex.quote(word) for word in shown["args"]]
        line = shown["url"] or " ".join(filter(None, [shown["image"], shown["command"], *words]))
        return NUMBERED_MASK.sub(MASK, line)

    @property
    def secret_paths(self) -> list[str]:
        """The values that are a credential as a whole, or the reference that took one's place when it was saved."""
        return [
            path
            for path, text in texts_of(self.shown | {"args": []}).items()
            if _ONLY_A_MASK.fullmatch(text) or (f"cred:{self.own_secret}/" in text and is_reference(text))
        ]

    def changes(self, base: Body, edited: Body) -> Body:
        """What a form that opened with `base` and was saved as `edited` changes in the stored fields."""
        merged = merge_edit(base, edited, self.shown)
        new = {field: self._revealed(value) for field, value in merged.items()}
        hidden = [path for path, text in texts_of(merged).items() if text == MASK or NUMBERED_MASK.search(text)]
        if faults := [*self._unknown_masks(new), *following_credentials(self.stored, new, hidden, self.own_secret)]:
            raise FieldError(faults)
        return {field: value for field, value in new.items() if value != self.stored[field]}

    def movable(self, marked: Collection[str], changes: Body) -> list[str]:
        """Those of the `marked` paths whose value is known here, unlike that of an expression."""
        texts = texts_of(self.stored | changes)
        return [path for path in marked if path in texts and not _is_unknown(texts[path])]

    def _revealed(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: self.concealer.reveal(text) for key, text in value.items()}
        if isinstance(value, list):
            return [self.concealer.reveal(text) for text in value]
        return self.concealer.reveal(value) if isinstance(value, str) else value

    def _unknown_masks(self, new: Body) -> Iterator[Fault]:
        old = texts_of(self.stored) | {"command": self.stored["command"]}
        for path, text in (texts_of(new) | {"command": new["command"]}).items():
            is_mask = NUMBERED_MASK.search(text) or (path.startswith((*MAPS, "url")) and _is_unknown(text))
            if is_mask and text != old.get(path):
                yield Fault(path, "no stored value matches this: give the value itself", "not-stored")


def _is_unknown(text: str) -> bool:
    """Of a hand-written row, an expression is known only as a mask, and a URL on the operator's disk by its origin."""
    return text == MASK or text.endswith("/…")
