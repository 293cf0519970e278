"""The keys of the controller's work queue."""

from typing import Literal, NamedTuple

KeyKind = Literal["namespace", "profile", "server", "agent", "issuer", "login"]  # also the label `queue` of the metrics


class Key(NamedTuple):
    kind: KeyKind
    namespace: str
    name: str = ""

    @property
    def is_shared(self) -> bool:
        """Whether many resources depend on it. Such a key goes first, and handles a burst of changes in batches."""
        return self.kind in ("namespace", "profile")

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}".rstrip("/")
