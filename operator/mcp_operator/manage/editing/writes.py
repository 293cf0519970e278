"""Several writes as one. Kubernetes has no transactions, so each has a dry run, a precondition and an undo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from mcp_operator.api.base import Body
from mcp_operator.kube.client import JSON_PATCH, ApiError, KubeClient
from mcp_operator.kube.kinds import SECRETS, Kind
from mcp_operator.manage.editing.errors import Code, EditError

_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")
_ATTEMPTS = 10

Verb = Literal["update", "patch"]  # how an object is changed, as RBAC tells the two apart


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
        name, namespace = write.metadata["name"], write.metadata["namespace"]
        if write.old:
            message = f"{write} was changed by someone else. Read it again, then retry."
        elif write.kind == SECRETS:
            message = (
                f"The Secret {name} exists already, and may hold the only copy of a credential. Refer to it, as in "
                f"cred:{name}/KEY, or delete it with: kubectl delete secret {name} -n {namespace}"
            )
        else:
            message = f"{write} exists already. Remove it, then retry."
        super().__init__(Code.STALE_REVISION, message)


async def commit(
    kube: KubeClient, writes: Sequence[Write], check: Callable[[], None], verb: Verb = "update"
) -> list[Body]:
    """Returns the written objects. Deletions go last, because an object that is created again has lost its status."""
    ordered = sorted(writes, key=lambda write: write.new is None)
    done: list[Write] = []
    sent: list[Write] = []
    try:
        for write in ordered if len(ordered) > 1 else ():
            await _perform(kube, write, verb, dry_run=True)
        for write in ordered:
            check()
            sent = [write]
            done.append(Write(write.kind, write.old, await _perform(kube, write, verb)))
    except (ApiError, EditError) as error:
        # A write that got no answer may have been stored, and then it needs its Secrets.
        unanswered = sent if isinstance(error, ApiError) and error.overloaded else []
        kept = [write for write in done if unanswered and write.kind == SECRETS]
        stuck = await _undo(kube, [write for write in done if write not in kept], verb)
        if doubtful := ", ".join(map(str, [*unanswered, *kept, *stuck])):
            message = f"{str(error).rstrip('.')}. These may be left changed, so check them: {doubtful}."
            raise EditError(Code.WRITE_FAILED, message, rolledBack=False) from error
        raise
    return [write.new for write in done if write.new]


async def _undo(kube: KubeClient, done: list[Write], verb: Verb) -> list[Write]:
    stuck = []
    for write in reversed(done):
        try:
            await _perform(kube, Write(write.kind, write.new, write.old), verb)
        except (ApiError, ConflictError):
            stuck.append(write)
    return stuck


async def _perform(kube: KubeClient, write: Write, verb: Verb, *, dry_run: bool = False) -> Body | None:
    """The operator's status writes also move the resourceVersion, so a conflict counts only if the spec has moved."""
    current = write.old
    for _ in range(_ATTEMPTS):
        try:
            return await _send(kube, write, current, verb, dry_run)
        except ApiError as error:
            if error.status != 409 and not (write.old and error.status == 404):
                raise
        current = await kube.get(write.kind, write.metadata["namespace"], write.metadata["name"])
        if not write.old or not current or _content_version(current) != _content_version(write.old):
            break
    raise ConflictError(write)


async def _send(kube: KubeClient, write: Write, current: Body | None, verb: Verb, dry_run: bool) -> Body | None:
    path = write.kind.path(write.metadata["namespace"], write.metadata["name"])
    if current and write.new:
        content = {part: write.new[part] for part in ("spec", "data") if part in write.new}
        if verb == "update":
            return await kube.replace(write.kind, current | content, dry_run=dry_run)
        parts = content | {"metadata/resourceVersion": current["metadata"]["resourceVersion"]}
        patch = [{"op": "add", "path": f"/{part}", "value": value} for part, value in parts.items()]
        query = {"fieldManager": kube.manager, "dryRun": "All" if dry_run else ""}
        return await kube.request("PATCH", path, patch, query=query, content_type=JSON_PATCH)
    if write.new:
        metadata = {key: value for key, value in write.metadata.items() if key in _KEPT_METADATA}
        return await kube.create(write.kind, write.new | {"metadata": metadata}, dry_run=dry_run)
    if current:
        conditions = {key: current["metadata"][key] for key in ("uid", "resourceVersion")}
        await kube.request("DELETE", path, {"preconditions": conditions, "dryRun": ["All"] if dry_run else []})
    return None


def _content_version(body: Body) -> tuple[object, ...]:
    return body["metadata"]["uid"], body["metadata"].get("generation"), body.get("data")
