"""Several writes as one. Kubernetes has no transactions, so each is rehearsed, conditional, and can be undone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mcp_operator.api.base import Body
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import Kind
from mcp_operator.manage.editing.errors import Code, EditError

_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")
_ATTEMPTS = 10


@dataclass(frozen=True)
class Write:
    """Without `old` it creates, and without `new` it deletes. With both, it changes only `spec` or `data`."""

    kind: Kind
    old: Body | None
    new: Body | None

    @property
    def metadata(self) -> Body:
        metadata: Body = (self.old or self.new or {})["metadata"]
        return metadata

    def __str__(self) -> str:
        return f"{self.kind.name} {self.metadata['name']}"


class ConflictError(EditError):
    """Someone who takes no Lease, such as kubectl or Flux, changed an object after it was read."""

    def __init__(self, write: Write) -> None:
        what = "was changed by someone else. Read it again" if write.old else "exists already. Remove it"
        super().__init__(Code.STALE_REVISION, f"{write} {what}, then retry.")


async def commit(kube: KubeClient, writes: Sequence[Write], check: Callable[[], None]) -> None:
    """Deletions go last, because what is made again has lost its status."""
    ordered = sorted(writes, key=lambda write: write.new is None)
    done: list[Write] = []
    sent: list[str] = []
    try:
        for write in ordered if len(ordered) > 1 else ():
            await _perform(kube, write, dry_run=True)
        for write in ordered:
            check()
            sent = [str(write)]
            done.append(Write(write.kind, write.old, await _perform(kube, write)))
    except (ApiError, EditError) as error:
        unanswered = sent if isinstance(error, ApiError) and error.overloaded else []  # it may have been stored
        if doubtful := unanswered + await _undo(kube, done):
            message = f"{str(error).rstrip('.')}. These may be left changed, so check them: {', '.join(doubtful)}."
            raise EditError(Code.WRITE_FAILED, message, rolledBack=False) from error
        raise


async def _undo(kube: KubeClient, done: list[Write]) -> list[str]:
    stuck = []
    for write in reversed(done):
        try:
            await _perform(kube, Write(write.kind, write.new, write.old))
        except (ApiError, ConflictError):
            stuck.append(str(write))
    return stuck


async def _perform(kube: KubeClient, write: Write, *, dry_run: bool = False) -> Body | None:
    """The operator's status writes also move the resourceVersion, so a conflict counts only if the spec has moved."""
    current = write.old
    for _ in range(_ATTEMPTS):
        try:
            return await _send(kube, write, current, dry_run)
        except ApiError as error:
            if error.status != 409 and not (write.old and error.status == 404):
                raise
        current = await kube.get(write.kind, write.metadata["namespace"], write.metadata["name"])
        if not write.old or not current or _content_version(current) != _content_version(write.old):
            break
    raise ConflictError(write)


async def _send(kube: KubeClient, write: Write, current: Body | None, dry_run: bool) -> Body | None:
    if current and write.new:
        content = {part: write.new[part] for part in ("spec", "data") if part in write.new}
        return await kube.replace(write.kind, current | content, dry_run=dry_run)
    if write.new:
        metadata = {key: value for key, value in write.metadata.items() if key in _KEPT_METADATA}
        return await kube.create(write.kind, write.new | {"metadata": metadata}, dry_run=dry_run)
    if current:
        conditions = {key: current["metadata"][key] for key in ("uid", "resourceVersion")}
        path = write.kind.path(write.metadata["namespace"], write.metadata["name"])
        await kube.request("DELETE", path, {"preconditions": conditions, "dryRun": ["All"] if dry_run else []})
    return None


def _content_version(body: Body) -> tuple[object, ...]:
    return body["metadata"]["uid"], body["metadata"].get("generation"), body.get("data")
