"""What an edit will write, worked out in full before anything is written."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_operator.api.base import Body
from mcp_operator.kube.client import KubeClient
from mcp_operator.manage.credentials import secret_name
from mcp_operator.manage.editing.secrets import SecretCleanup, clean_up_secrets, store_credentials
from mcp_operator.manage.editing.writes import Verb, Write, commit


@dataclass(frozen=True)
class StoredPlan:
    objects: list[Body]  # as they were written, in that order
    cleanups: list[SecretCleanup]


@dataclass
class EditPlan:
    """The writes that make up one edit, collected before any is made."""

    writes: list[Write] = field(default_factory=list)
    credentials: dict[str, dict[str, str]] = field(default_factory=dict)  # new values, by their Secret's owner
    to_clean_up: list[str] = field(default_factory=list)  # the owners whose Secret may be left with unused values

    def add(self, write: Write, owner: str, credentials: dict[str, str] | None = None) -> None:
        self.writes.append(write)
        if credentials:
            self.credentials[owner] = credentials
        if write.old and (write.new is None or secret_name(owner) in str(write.old.get("spec"))):
            self.to_clean_up.append(owner)

    async def store(
        self, kube: KubeClient, namespace: str, check: Callable[[], None] = lambda: None, verb: Verb = "update"
    ) -> StoredPlan:
        """Writes all of the plan or none of it, and then deletes the credentials that nothing uses any more."""
        secrets = [await store_credentials(kube, namespace, *new) for new in self.credentials.items()]
        objects = await commit(kube, [*secrets, *self.writes], check, verb)
        return StoredPlan(objects, await clean_up_secrets(kube, namespace, self.to_clean_up))
