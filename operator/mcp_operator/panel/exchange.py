"""What every route needs of a request, and how each answers."""

import asyncio
import re
from typing import Self

import orjson
from aiohttp import web
from pydantic import ConfigDict, ValidationError

from mcp_operator.api import names
from mcp_operator.api.base import Body, Model
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.manage.editing.editor import Editor
from mcp_operator.manage.editing.errors import Code, EditError, FieldError, faults_of
from mcp_operator.panel.guard import Access
from mcp_operator.redaction.masks import mask_urls

MAX_BODY_BYTES = 1 << 20
HEAL_SECONDS = 30
UNEXPECTED = "The panel met an error that it didn't expect. Its log has the cause."

ACCESS = web.AppKey("access", Access)
CLOSING = web.AppKey("closing", asyncio.Event)
KUBE = web.RequestKey("kube", KubeClient)

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?")


class Input(Model):
    """What a caller sends. A field that isn't known is refused, so that a typo is never taken for a success."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @classmethod
    def read(cls, given: object) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise FieldError(faults_of(error)) from None


def editor_for(request: web.Request) -> Editor:
    kube = request[KUBE]
    scope = {"namespace": kube.cluster_config.namespace, "profile": names.DEFAULT_PROFILE}
    for part, default in scope.items():
        scope[part] = request.query.get(part) or default
        if not _NAME.fullmatch(scope[part]):
            raise EditError(Code.BAD_REQUEST, f"The {part} must be a name of lower-case letters, digits and dashes.")
    return Editor(kube, **scope)


async def json_body(request: web.Request) -> Body:
    try:
        body = orjson.loads(await request.read())
    except orjson.JSONDecodeError as error:
        raise EditError(Code.BAD_REQUEST, f"The body isn't JSON: {error}") from None
    if not isinstance(body, dict):
        raise EditError(Code.BAD_REQUEST, "The body must be a JSON object.")
    return body


def reply(body: object, status: int = 200) -> web.Response:
    return web.Response(text=orjson.dumps(body).decode(), status=status, content_type="application/json")


def failure(error: Exception, status: int, **more: object) -> web.Response:
    return reply({"error": mask_urls(str(error)), **more}, status)


def api_status(error: Exception) -> int | None:
    """The API server's status, if it was the API server that refused."""
    cause = error if isinstance(error, ApiError) else error.__cause__
    return cause.status if isinstance(cause, ApiError) else None
