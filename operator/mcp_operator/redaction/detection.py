"""The one rule for what counts as a credential, judged by a value's name and by its shape."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import parse_qsl, urlsplit

AUTH_SCHEME = re.compile(r"\s*(?:bearer|basic|token)\s+", re.IGNORECASE)

_NAME = re.compile(
    r"token(?!s|iz)|secret|passw|passphrase|credential|authorization|cookie|(api|access|private)[-_]?key"
    r"|(^|[-_.])(key|pat|pwd|pass|auth|sig|signature|dsn)$",
    re.IGNORECASE,
)
_NAME_OF_A_PLACE = re.compile(r"[-_.](file|path|dir|url|uri|endpoint|name|type|env)$", re.IGNORECASE)
_NAME_OF_A_PASSWORD = re.compile(r"(pass|passwd|password|pwd)$", re.IGNORECASE)
_HARMLESS = ("", "true", "false", "none", "bearer", "basic", "token")
_SHAPE = re.compile(
    r"\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|hf_|ntn_|lin_api_|AKIA|AIza)[\w-]{12,}"
    r"|hooks\.slack\.com/\w+/\w|/api/webhooks/\d+/\w"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}|\b[Bb]earer\s+\S{6,}|PRIVATE KEY-----"
    r"|(?<![\w:-])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{32,}\b"
)
_ASSIGNMENT = re.compile(r"([\w.-]+)(?:=|:(?!//)\s*)(.+)", re.DOTALL)
_SETTING = re.compile(
    r"""(?<![\w.-])(?=(?P<name>--[\w-]++(?=\s)|[\w.-]++(?=\\*+["']?\s*+[=:](?!//)))\\*+["']?\s*+[=:]?+\s*+"""
    r"""\\*+["']?(?P<value>[^\s"';&,\\]{1,200}))"""
)


def looks_like_credential(name: str, value: str) -> bool:
    """Whether literal text, found under a variable, header or flag of this `name` (or none), should be a Secret.

    A connection string, a piece of JSON or a command line counts if one of its settings does.
    """
    return _is_credential(name, value) or any(credential_settings(value))


def names_credential(name: str) -> bool:
    """Whether a variable, header or flag of this name is expected to hold a credential."""
    return bool(_NAME.search(name)) and not _NAME_OF_A_PLACE.search(name)


def credential_settings(text: str) -> Iterator[str]:
    """The credentials among the `name=value`, `"name": "value"` and `--name value` settings inside a longer text."""
    return (found["value"] for found in _SETTING.finditer(text) if _is_credential(found["name"], found["value"]))


def credentials_in_args(args: Sequence[str]) -> dict[int, int]:
    """The position of each argument that holds a credential, with the offset at which that starts in it."""
    found = {}
    for position, argument in enumerate(args):
        before = args[position - 1] if position else ""
        flag = before if before.startswith("-") and "=" not in before and not argument.startswith("-") else ""
        if (start := _credential_start(flag, argument)) is not None:
            found[position] = start
    return found


def _is_credential(name: str, value: str) -> bool:
    word = value.strip().lower()
    is_a_count = word.isdecimal() and len(word) <= 4 and not _NAME_OF_A_PASSWORD.search(name)
    if word in _HARMLESS or is_a_count:
        return False
    return bool(
        (names_credential(name) and not _is_a_path(value)) or _SHAPE.search(value) or _url_holds_credential(value)
    )


def _credential_start(name: str, text: str) -> int | None:
    assignment = _ASSIGNMENT.fullmatch(text)
    if assignment:
        inner = _ASSIGNMENT.fullmatch(assignment[2])  # --header=Authorization: ...
        if looks_like_credential(*assignment.groups()):
            return assignment.start(2)
        if inner and looks_like_credential(*inner.groups()):
            return assignment.start(2) + inner.start(2)
    return 0 if looks_like_credential(name, text) else None


def _is_a_path(text: str) -> bool:
    """One key in 64 that is written in base64 starts with a slash too. It has far more capitals."""
    is_base64 = re.fullmatch(r"[A-Za-z0-9+/=]+", text) and sum(map(str.isupper, text)) > len(text) / 5
    return text.startswith(("/", "./", "~/")) and not is_base64


def _url_holds_credential(text: str) -> bool:
    if "://" not in text:
        return False
    try:
        url = urlsplit(text)
    except ValueError:
        return False
    return bool(url.password) or any(_is_credential(*pair) for pair in parse_qsl(url.query))
