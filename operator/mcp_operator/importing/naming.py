"""Gives imported entries legal, distinct names."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from mcp_operator.api.names import short_hash

LONGEST = 32


def server_names(names: Sequence[str], taken: Iterable[str]) -> list[str]:
    """A legal name stays as it is, since agents' prompts and permissions spell out `mcp__<serverName>__<tool>`."""
    return _distinct(names, taken, lambda name: name if re.fullmatch(r"[A-Za-z0-9_-]{1,32}", name) else _latin(name))


def object_names(names: Sequence[str], taken: Iterable[str]) -> list[str]:
    return _distinct(names, taken, lambda name: re.sub(r"[_-]+", "-", name.lower()).strip("-") or "server")


def _latin(name: str) -> str:
    """Where letters are lost, a hash stands in for them, so that the result doesn't depend on the other entries."""
    if len(name) > LONGEST:
        name = name.rpartition("/")[2]  # VS Code's gallery puts the publisher in front
    letters = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", letters).strip("-") or "server"
    if any(each.isalnum() and not each.isascii() for each in letters):
        return f"{stem[: LONGEST - 7].rstrip('-')}-{short_hash(letters, 6)}"
    return stem[:LONGEST].rstrip("-")


def _distinct(names: Sequence[str], taken: Iterable[str], legal: Callable[[str], str]) -> list[str]:
    """Numbers the duplicates. A name that is already legal has priority over one that was changed to match it."""
    stems, used, numbers = [legal(name) for name in names], set(taken), dict[str, int]()
    reserved, chosen = set(stems), {}
    for position in sorted(range(len(names)), key=lambda position: stems[position] != names[position]):
        name = stem = stems[position]
        while name in used or (name != stem and name in reserved):
            numbers[stem] = numbers.get(stem, 1) + 1
            suffix = f"-{numbers[stem]}"
            name = stem[: LONGEST - len(suffix)] + suffix
        used.add(name)
        chosen[position] = name
    return [chosen[position] for position in range(len(names))]
