"""The one rule for what counts as a credential, judged by a value's name and by its shape."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import parse_qsl, urlsplit

AUTH_SCHEME = re.compile(r"\s*(?:bearer|basic|token)\s+", re.IGNORECASE)

_NAME = re.compile(
    r"token(?!s|iz)|secret|passw|passphrase|mnemonic|credential|authorization|cookie|(api|access|private)[-_]?key"
    r"|(^|[-_.])(key|pat|pwd?|pass|auth|sig|signature|dsn)$",
    re.IGNORECASE,
)
_NAME_OF_A_SETTING = re.compile(
    r"[-_.](file|path|dir|url|uri|endpoint|name|type|env|profile|limit|ttl|timeout)$", re.IGNORECASE
)
_NAME_OF_A_PASSWORD = re.compile(r"(pass|passwd|password|pwd?)$", re.IGNORECASE)
_HARMLESS = ("", "true", "false", "none", "bearer", "basic", "token")
_SHAPE = re.compile(
    r"\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|hf_|ntn_|lin_api_|AKIA|AIza)[\w-]{12,}"
    r"|hooks\.slack\.com/\w+/\w|/api/webhooks/\d+/\w"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}|\b[Bb]earer\s+\S{6,}|PRIVATE KEY-----"
    r"|(?<![\w:-])(?:[A-Za-z]{2,12}[_-]){0,2}(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{32,}\b"
    r"|^\w+:\S+@(tcp|unix)\(|^\w+/[^\s/@]+@(//|[\w.-]+:\d+/)"  # the logins of Go's MySQL driver, and of Oracle
)
_NESTED_URLS = 4
# A Git commit or a digest where the text around it says so, and an Ethereum address.
_PUBLIC_HASH = re.compile(
    r"(?:(?<=\w)[@#]|/(?:commit|archive|blob|tree|raw|tarball)/|githubusercontent\.com/[\w.-]+/[\w.-]+/|\b0x"
    r"|\b(?:rev|ref|commit)=)[0-9a-fA-F]{40}\b|\bsha256[:=-][0-9a-f]{64}\b"
)
_NAME_OF_A_HASH = re.compile(r"(^|[-_.])(commit|rev|revision|ref|sha\d*|digest|checksum)$", re.IGNORECASE)
# `-pPASSWORD`, as MySQL's clients take it, but not `-p8080:80` or `-profile=a`.
_ATTACHED_PASSWORD = re.compile(r"-p(?![a-z_.-]*(=|$))(?=.*[A-Za-z]{2}|.*[A-Z])\S{6,}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16,}")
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


def may_be_credential(text: str) -> bool:
    """Whether the text holds something random that is as likely to be an id as a key: a UUID, or a long mixed word."""
    text = _PUBLIC_HASH.sub("", text)
    words = _LONG_WORD.findall(text)
    return bool(_UUID.search(text)) or any(len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", word)) > 1 for word in words)


def names_credential(name: str) -> bool:
    """Whether a variable, header or flag of this name is expected to hold a credential."""
    return bool(_NAME.search(name)) and not _NAME_OF_A_SETTING.search(name)


def credential_settings(text: str) -> Iterator[str]:
    """The credentials among the `name=value`, `"name": "value"` and `--name value` settings inside a longer text."""
    return (found["value"] for found in _SETTING.finditer(text) if _is_credential(found["name"], found["value"]))


def credentials_in_args(args: Sequence[str]) -> dict[int, int]:
    """The position of each argument that holds a credential, with the offset at which that starts in it."""
    found = {}
    has_user = any(re.fullmatch(r"-u[^-]*|--user(name)?(=.*)?", argument) for argument in args)
    for position, argument in enumerate(args):
        before = args[position - 1] if position else ""
        flag = before if before.startswith("-") and "=" not in before and not argument.startswith("-") else ""
        if (start := _credential_start(flag, argument)) is not None:
            found[position] = start
        elif _ATTACHED_PASSWORD.fullmatch(argument):
            found[position] = len("-p")
        elif has_user and flag == "-p" and not re.fullmatch(r"[\d.:]*(/tcp|/udp)?", argument):  # else it is a port
            found[position] = 0
    return found


def _is_credential(name: str, value: str, depth: int = 0) -> bool:
    word = value.strip().lower()
    is_a_count = word.isdecimal() and len(word) <= 4 and not _NAME_OF_A_PASSWORD.search(name)
    if word in _HARMLESS or is_a_count:
        return False
    if names_credential(name) and not _is_a_path(value):
        return True
    if _NAME_OF_A_HASH.search(name) and re.fullmatch(r"[0-9a-f]+", word):
        return False
    return bool(_SHAPE.search(_PUBLIC_HASH.sub("", value))) or _url_holds_credential(value, depth)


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
    return text.startswith(("/", "./", "~/")) and not is_base64 and not re.search(r"[!#&?^]", text)


def _url_holds_credential(text: str, depth: int) -> bool:
    if "://" not in text or depth > _NESTED_URLS:
        return False
    try:
        url = urlsplit(text)
    except ValueError:
        return False
    return bool(url.password) or any(_is_credential(*pair, depth + 1) for pair in parse_qsl(url.query))
