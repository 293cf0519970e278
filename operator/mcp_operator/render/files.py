"""Renders a profile's plan as the text of its files. The same rows always give the same bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from mcp_operator.api.profile import FILE_NAMES, Format, McpProfile
from mcp_operator.plan.namespace import ProfileContext, ProfilePlan
from mcp_operator.plan.rows import Row
from mcp_operator.render import drift
from mcp_operator.render.formats import claude, codex, cursor, dsh, gemini, opencode, vscode
from mcp_operator.render.formats.base import CannotHoldError, FileFormat
from mcp_operator.render.layer import Layer
from mcp_operator.render.overrides import apply_overrides

FORMATS: dict[Format, FileFormat] = {
    "dsh": dsh.FORMAT,
    "claude": claude.FORMAT,
    "cursor": cursor.FORMAT,
    "vscode": vscode.FORMAT,
    "codex": codex.FORMAT,
    "gemini": gemini.FORMAT,
    "opencode": opencode.FORMAT,
}

# One edit renders a whole profile again, so the unchanged rows are cached.
_CACHED_ROWS = 32_768


@dataclass(frozen=True)
class RenderedFile:
    """One client's config file. `rev` is the hash by which an edit is detected."""

    text: str
    rev: str
    has_rows: bool
    stamp: str  # for a format without comments: its marker and hash, to be kept beside it
    left_out: Mapping[str, str]  # serverName -> why this format can't hold the row


@dataclass(frozen=True, slots=True)
class _RowText:
    """One row in one format, or the reason why the format can't hold it."""

    text: str = ""
    why_left_out: str = ""


def render_files(plan: ProfilePlan, layer: Layer) -> dict[str, RenderedFile]:
    """The profile's files, by file name."""
    profile = plan.context.profile
    formats = _in_order(profile.spec.formats)
    rendered = [(row.server_name, _pieces(row, formats)) for row in plan.rows]
    return {
        FILE_NAMES[name]: _file(profile, layer, name, {server: pieces[i] for server, pieces in rendered})
        for i, name in enumerate(formats)
    }


def row_size(row: Row, formats: Sequence[Format]) -> int:
    """The most bytes that the row takes, enabled or not, so that switching it never needs more room."""
    return _size(row, tuple(formats))


def profile_context(profile: McpProfile, gateway_url: str, layer: Layer) -> ProfileContext:
    taken_bytes = len(_patches(profile, layer).encode()) if "dsh" in profile.spec.formats else 0
    return ProfileContext(profile, gateway_url, layer.server_names, layer.ids, taken_bytes)


def _file(profile: McpProfile, layer: Layer, name: Format, pieces: Mapping[str, _RowText]) -> RenderedFile:
    texts = [piece.text for piece in pieces.values() if piece.text]
    left_out = {server: piece.why_left_out for server, piece in pieces.items() if piece.why_left_out}
    patches = _patches(profile, layer) if name == "dsh" else ""
    body = dsh.FORMAT.body(texts, patches) if patches else FORMATS[name].body(texts)
    if drift.has_comments(FILE_NAMES[name]):
        text, rev = drift.with_header(profile.name, body)
        return RenderedFile(text, rev, bool(texts or patches), "", left_out)
    rev = drift.digest(body.encode())
    return RenderedFile(body, rev, bool(texts), drift.stamp_for(rev), left_out)


def _patches(profile: McpProfile, layer: Layer) -> str:
    return "".join(outcome.patch for outcome in apply_overrides(layer, profile.spec.overrides).values())


def _in_order(formats: Sequence[Format]) -> tuple[Format, ...]:
    return tuple(name for name in FORMATS if name in formats)


@lru_cache(maxsize=_CACHED_ROWS)
def _pieces(row: Row, formats: tuple[Format, ...]) -> tuple[_RowText, ...]:
    return tuple(_piece(row, name) for name in formats)


@lru_cache(maxsize=_CACHED_ROWS)
def _size(row: Row, formats: tuple[Format, ...]) -> int:
    wanted = _in_order(formats)
    switched = replace(row, enabled=not row.enabled)
    both = zip(_pieces(row, wanted), (_piece(switched, name) for name in wanted), strict=True)
    return sum(max(len(piece.text.encode()) for piece in pair) for pair in both)


def _piece(row: Row, name: Format) -> _RowText:
    try:
        return _RowText(FORMATS[name].piece(row))
    except CannotHoldError as error:
        return _RowText(why_left_out=str(error) if row.enabled else "")
