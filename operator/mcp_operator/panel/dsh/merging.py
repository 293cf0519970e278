"""What a caller's settings change in the stored ones.

Callers only ever see masks, so a blank or a mask keeps the stored value.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from mcp_operator.api.base import Body
from mcp_operator.api.credentials import MASK, looks_like_credential
from mcp_operator.manage.editing.destination import following_credentials
from mcp_operator.manage.editing.errors import Fault, FieldError
from mcp_operator.panel.dsh.masks import absolute, symbolic
from mcp_operator.panel.dsh.settings import DEFAULTS, Settings
from mcp_operator.redaction.masks import is_masked

STDIO_FIELDS = ("command", "args", "env", "cwd")
REMOTE_FIELDS = ("url", "headers", "tlsInsecure", "tlsCaFile")
_NOT_STORED = "no stored value matches this: give the value itself"
_AMBIGUOUS = "this mask stands for more than one stored argument: give the value itself"


def merge(stored: Settings, given: Settings, own_secret: str, *, keep_unnamed: bool = False) -> Body:
    """The fields that change, with their new values. `own_secret` holds what was saved for this server as a literal."""
    merger = _Merger(stored, keep_unnamed)
    new = merger.merged(given)
    merger.faults += following_credentials(merger.old, new, merger.kept, own_secret)
    if merger.faults:
        raise FieldError(merger.faults)
    return {field: value for field, value in new.items() if value != merger.old[field]}


class _Merger:
    def __init__(self, stored: Settings, keep_unnamed: bool) -> None:
        self.old = stored.in_full()
        self.shown = stored.masked().in_full()
        self.keep_unnamed = keep_unnamed
        self.kept: list[str] = []  # the credentials that the caller didn't give
        self.faults: list[Fault] = []

    def merged(self, settings: Settings) -> Body:
        given = settings.given()
        new = self.old | given
        new["serverName"] = settings.server_name or self.old["serverName"]
        new["transport"] = settings.transport or self._implied_transport(settings)
        switched = self.old["transport"] and (new["transport"] == "stdio") != (self.old["transport"] == "stdio")
        left_behind = (REMOTE_FIELDS if new["transport"] == "stdio" else STDIO_FIELDS) if switched else ()
        for field in (*STDIO_FIELDS, *REMOTE_FIELDS):
            new[field] = DEFAULTS[field] if field in left_behind else self._field(field, given)
        return new

    def _implied_transport(self, settings: Settings) -> str:
        if settings.command and not settings.url and not self.old["command"]:
            return "stdio"
        if settings.url and not settings.command and not self.old["url"]:
            return "streamable-http"
        return self.old["transport"] or ("stdio" if settings.command else "streamable-http")

    def _field(self, field: str, given: Body) -> object:
        value = (self.shown | given)[field]
        if field in ("env", "headers"):
            return self._map(field, given.get(field, {}))
        if field == "args":
            return self._args(value)
        if value == self.shown[field] or (not value and field in ("command", "url")):
            if field == "url" and looks_like_credential("", self.old[field]):
                self.kept.append(field)
            return self.old[field]
        return self._new_text(field, value) if isinstance(value, str) else value

    def _map(self, field: str, given: dict[str, str | None]) -> dict[str, str]:
        stored: dict[str, str] = self.old[field]
        if self.keep_unnamed or all(value is None for value in given.values()):
            given = dict.fromkeys(stored, MASK) | given
        merged = {}
        for key, value in given.items():
            if value in ("", MASK) and key in stored:
                self.kept.append(f"{field}.{key}")
                merged[key] = stored[key]
            elif value == MASK:
                self.faults.append(Fault(f"{field}.{key}", _NOT_STORED, "not-stored"))
            elif value is not None:
                merged[key] = value
        return merged

    def _args(self, given: list[str]) -> list[str]:
        """Arguments may have been added or moved, so a mask is matched by its text and its flag, not by its place.

        Different arguments with the same mask and flag are told apart by their order, so all of them must be there.
        """
        pairs = set(zip(self.shown["args"], self.old["args"], strict=True))
        alike = {MASK, *(text for text, count in Counter(text for text, _ in pairs).items() if count > 1)}
        originals = defaultdict(list)
        for context, original in zip(_in_context(self.shown["args"], alike), self.old["args"], strict=True):
            originals[context].append(original)
        counts = Counter(_in_context(given, alike))
        unclear = {key for key, found in originals.items() if len(set(found)) > 1 and counts[key] != len(found)}
        merged = []
        for position, (flag, argument) in enumerate(_in_context(given, alike)):
            if (flag, argument) in unclear:
                self.faults.append(Fault(f"args.{position}", _AMBIGUOUS, "not-stored"))
            elif originals[flag, argument]:
                merged.append(originals[flag, argument].pop(0))
                if is_masked(argument):
                    self.kept.append(f"args.{position}")
            else:
                merged.append(self._new_text(f"args.{position}", argument))
        return merged

    def _new_text(self, field: str, text: str) -> str:
        if is_masked(text):
            self.faults.append(Fault(field, _NOT_STORED, "not-stored"))
        # `~` is this machine's home only if the server already has a path there. Otherwise it may run in a pod.
        paths = [self.old["command"], self.old["cwd"], self.old["tlsCaFile"], *self.old["args"]]
        return absolute(text) if any(symbolic(path) != path for path in paths) else text


def _in_context(args: Sequence[str], alike: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each argument, with the flag before it if its own text doesn't tell which one it is."""
    for before, argument in zip(["", *args], args, strict=False):
        yield (before if argument in alike and before.startswith("-") else ""), argument
