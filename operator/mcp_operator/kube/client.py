"""An asynchronous client for the API server, on plain dictionaries.

The Kubernetes client's typed API classes are not used: they cost 80 MB to import, and encode some characters in a way
that server-side apply refuses.
"""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, Self

import aiohttp
import orjson

from mcp_operator.api.base import Body
from mcp_operator.api.names import MANAGER
from mcp_operator.kube.config import ClusterConfig
from mcp_operator.kube.credentials import CredentialError
from mcp_operator.kube.kinds import Kind
from mcp_operator.kube.session import open_session

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

PAGE_SIZE = 500
REQUEST_SECONDS = 20
WATCH_SECONDS = 20
NO_ANSWER = 0


class ApiError(Exception):
    """A failed request. The status is the HTTP status, or NO_ANSWER if no response arrived."""

    def __init__(self, status: int, message: str, *, causes: list[Body] | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.causes = causes or []  # each has a field, a reason and a message
        self.retry_after = retry_after

    @classmethod
    def from_status(cls, status: Body) -> Self:
        details = status.get("details") or {}
        message = status.get("message") or status.get("reason", "")
        return cls(
            status["code"], message, causes=details.get("causes"), retry_after=details.get("retryAfterSeconds", 0)
        )

    @property
    def overloaded(self) -> bool:
        """Whether the whole API server is overloaded or down. A 500 may come from one object's admission webhook."""
        return self.status in (NO_ANSWER, 429, 502, 503, 504)

    @property
    def namespace_terminating(self) -> bool:
        """Whether nothing can be created because the namespace is being deleted."""
        return any(cause.get("reason") == "NamespaceTerminating" for cause in self.causes)

    @property
    def transient(self) -> bool:
        """Whether it passes with nobody's help: a retry may succeed, or find that nothing is left to do."""
        return self.overloaded or self.status == 409 or self.namespace_terminating


class StaleReadError(Exception):
    """Something changed after it was read, so what was decided from it must be decided again."""


def is_transient(error: Exception) -> bool:
    return isinstance(error, StaleReadError) or (isinstance(error, ApiError) and error.transient)


@dataclass(frozen=True)
class Listing:
    """One page of a list response."""

    items: list[Body]
    resource_version: str


class KubeClient:
    """Reads, writes and watches objects. `manager` is the field manager and the User-Agent."""

    def __init__(self, cluster_config: ClusterConfig, *, manager: str = MANAGER) -> None:
        self.cluster_config = cluster_config
        self.manager = manager
        self.before_write: Callable[[], None] = lambda: None  # raises to forbid the write
        self._session = open_session(cluster_config, manager, lambda: self.before_write())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, kind: Kind, namespace: str, name: str) -> Body | None:
        try:
            return await self.request("GET", _object_path(kind, namespace, name))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def pages(
        self, kind: Kind, namespace: str = "", *, labels: str = "", fields: str = "", metadata_only: bool = False
    ) -> AsyncIterator[Listing]:
        """One consistent listing, a page at a time."""
        query = {"limit": str(PAGE_SIZE), "labelSelector": labels, "fieldSelector": fields}
        while True:
            page = await self.request(
                "GET", kind.path(namespace), query=query, accept=METADATA_LIST if metadata_only else JSON
            )
            yield Listing(page["items"] or [], page["metadata"]["resourceVersion"])
            query["continue"] = page["metadata"].get("continue", "")
            if not query["continue"]:
                return

    async def list_all(
        self, kind: Kind, namespace: str = "", *, labels: str = "", fields: str = "", metadata_only: bool = False
    ) -> list[Body]:
        pages = self.pages(kind, namespace, labels=labels, fields=fields, metadata_only=metadata_only)
        return [item async for page in pages for item in page.items]

    async def create(self, kind: Kind, body: Body, *, dry_run: bool = False) -> Body:
        path = kind.path(body["metadata"].get("namespace", ""))
        return await self.request("POST", path, _with_type_meta(kind, body), query=self._write_options(dry_run))

    async def replace(self, kind: Kind, body: Body, *, dry_run: bool = False) -> Body:
        """Conditional on the `uid` and `resourceVersion` in the body's metadata."""
        return await self.request(
            "PUT", _path_of(kind, body), _with_type_meta(kind, body), query=self._write_options(dry_run)
        )

    async def apply(self, kind: Kind, body: Body, *, dry_run: bool = False) -> Body:
        """Server-side apply, taking over the fields that it sets."""
        query = self._write_options(dry_run) | {"force": "true"}
        return await self.request(
            "PATCH", _path_of(kind, body), _with_type_meta(kind, body), query=query, content_type=APPLY_PATCH
        )

    async def patch(
        self, kind: Kind, namespace: str, name: str, patch: Body | list[Body], *, subresource: str = ""
    ) -> Body:
        """A mapping is a merge patch, and a list is a JSON patch."""
        content_type = JSON_PATCH if isinstance(patch, list) else MERGE_PATCH
        path = _object_path(kind, namespace, name, subresource)
        return await self.request("PATCH", path, patch, query=self._write_options(), content_type=content_type)

    async def delete(self, kind: Kind, namespace: str, name: str, *, preconditions: Body | None = None) -> None:
        """An object that doesn't exist counts as deleted."""
        try:
            await self.request("DELETE", _object_path(kind, namespace, name), {"preconditions": preconditions or {}})
        except ApiError as error:
            if error.status != 404:
                raise

    async def watch(
        self, kind: Kind, namespace: str, since: str, *, labels: str = "", metadata_only: bool = False
    ) -> AsyncIterator[tuple[str, Body]]:
        """Events after the resourceVersion `since`. The stream is short, so that a stalled one is noticed soon."""
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "labelSelector": labels,
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        accept = METADATA if metadata_only else JSON
        async with self.open(
            "GET", kind.path(namespace), query=query, accept=accept, seconds=WATCH_SECONDS + 5
        ) as reply:
            async for line in reply.content:
                event = orjson.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError.from_status(event["object"])
                yield event["type"], event["object"]

    async def server_time(self) -> datetime:
        """The API server's clock, to the second."""
        async with self.open("GET", "/version") as reply:
            return parsedate_to_datetime(reply.headers["Date"])

    async def request(self, method: str, path: str, body: object = None, **options: Any) -> Body:
        async with self.open(method, path, body, **options) as reply:
            answer: Body = orjson.loads(await reply.read())
            return answer

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        seconds: float | None = REQUEST_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful reply, to read as a stream. Every failure is an ApiError."""
        for segment in path.split("/"):
            if segment in (".", ".."):  # a URL resolves these, so the request would be for something else
                raise _invalid_name(segment)
        try:
            await self.cluster_config.credentials.get()  # a sign-in may take longer than `seconds`
            async with self._session.request(
                method,
                self.cluster_config.server + path,
                params={key: value for key, value in (query or {}).items() if value},
                data=None if body is None else _encode(body, content_type),
                headers={"Content-Type": content_type, "Accept": accept},
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as reply:
                if not reply.ok:
                    raise await _api_error(reply)
                yield reply
        except CredentialError as error:
            raise ApiError(401, str(error)) from error
        except (TimeoutError, aiohttp.ClientError, orjson.JSONDecodeError) as error:
            cause = "the reply isn't JSON" if isinstance(error, orjson.JSONDecodeError) else str(error) or "timed out"
            raise ApiError(
                NO_ANSWER, f"No answer from the API server at {self.cluster_config.server}: {cause}"
            ) from error

    def _write_options(self, dry_run: bool = False) -> dict[str, str]:
        return {"fieldManager": self.manager, "dryRun": "All" if dry_run else ""}


def _with_type_meta(kind: Kind, body: Body) -> Body:
    return {"apiVersion": kind.api_version, "kind": kind.name} | body


def _path_of(kind: Kind, body: Body) -> str:
    return _object_path(kind, body["metadata"].get("namespace", ""), body["metadata"]["name"])


def _object_path(kind: Kind, namespace: str, name: str, subresource: str = "") -> str:
    if not name:  # the request would be for all objects of the kind
        raise _invalid_name(name)
    return kind.path(namespace, name, subresource)


def _invalid_name(name: str) -> ApiError:
    return ApiError(400, f'"{name}" is not a valid name.')


def _encode(body: object, content_type: str) -> bytes:
    encoded = orjson.dumps(body)
    if content_type != APPLY_PATCH:
        return encoded
    # The API server reads this body with a YAML parser, which refuses both surrogate pairs and raw control characters.
    return re.sub("[\x7f-\uffff]", lambda match: f"\\u{ord(match[0]):04x}", encoded.decode()).encode()


async def _api_error(reply: aiohttp.ClientResponse) -> ApiError:
    text = await reply.text(errors="replace")
    with suppress(orjson.JSONDecodeError):
        if isinstance(body := orjson.loads(text), dict) and body.get("kind") == "Status":
            return ApiError.from_status({"code": reply.status} | body)
    retry_after = reply.headers.get("Retry-After", "")
    message = text.strip()[:500] or f"HTTP {reply.status}"
    return ApiError(reply.status, message, retry_after=int(retry_after) if retry_after.isdigit() else 0)
