"""Merging one person's edit with what others have stored since that person read the fields."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher

from mcp_operator.api.base import Body
from mcp_operator.manage.editing.destination import DESTINATION_FIELDS, destination_change
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.editing.fields import MAPS


@dataclass(frozen=True)
class Conflict:
    """A value that both sides changed. `theirs` is None for a key that they removed."""

    field: str
    key: str | None
    theirs: object


def merge_edit(base: Body, mine: Body, theirs: Body) -> Body:
    """`theirs`, with what `mine` changes in `base`. Raises an EditError that lists the conflicts, if there are any."""
    conflicts: list[Conflict] = []

    def pick(field: str, key: str | None, was: object, my: object, their: object) -> object:
        if my != was and their not in (was, my):
            conflicts.append(Conflict(field, key, their))
        return their if my == was else my

    merged: Body = {}
    for field in theirs:
        was, my, their = base[field], mine[field], theirs[field]
        if field in MAPS:
            picked = {key: pick(field, key, was.get(key), my.get(key), their.get(key)) for key in their | my}
            merged[field] = {key: value for key, value in picked.items() if value is not None}
        elif field == "args" and (both := _merged_list(was, my, their)) is not None:
            merged[field] = both
        else:
            merged[field] = pick(field, None, was, my, their)
    if conflicts := conflicts or list(_unseen_move(base, mine, theirs)):
        message = "Someone else has changed this server in a way that conflicts with this edit, so nothing was saved."
        raise EditError(Code.STALE_REVISION, message, conflicts=[asdict(each) for each in conflicts])
    return merged


def _unseen_move(base: Body, mine: Body, theirs: Body) -> Iterator[Conflict]:
    """A new value may be a credential that was meant for the command or origin that its author saw."""
    if destination_change(base, theirs) and any(mine[field] != base[field] for field in (*MAPS, "args")):
        for field in DESTINATION_FIELDS:
            if theirs[field] not in (base[field], mine[field]):
                yield Conflict(field, None, theirs[field])


def _merged_list(base: list[str], mine: list[str], theirs: list[str]) -> list[str] | None:
    """Both sides' changes, or None if two of them touch, as one may be a flag and the other its value."""
    hunks = {
        (start, end, tuple(side[new_start:new_end]))
        for side in (mine, theirs)
        for action, start, end, new_start, new_end in SequenceMatcher(None, base, side, autojunk=False).get_opcodes()
        if action != "equal"
    }
    merged: list[str] = []
    position = -1
    for start, end, replacement in sorted(hunks):
        if start <= position:
            return None
        merged += [*base[max(position, 0) : start], *replacement]
        position = end
    return merged + base[max(position, 0) :]
