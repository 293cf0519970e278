"""The namespaces that an operator serves."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

ALL = ""


@dataclass(frozen=True)
class NamespaceScope:
    patterns: tuple[str, ...] = ("*",)

    def __contains__(self, namespace: str) -> bool:
        return any(fnmatchcase(namespace, pattern) for pattern in self.patterns)

    @property
    def watched(self) -> tuple[str, ...]:
        """What to list and watch. Plain names need only a Role in each; a glob needs rights on the whole cluster."""
        has_glob = any(character in "*?[" for pattern in self.patterns for character in pattern)
        return (ALL,) if has_glob else tuple(dict.fromkeys(self.patterns))
