"""From an image's name to its configuration: the index if there is one, the manifest, and one small blob.

An error is copied into a status, so it quotes no URL: a redirect to a blob store is signed, and differs each time.
"""

import ssl
from collections.abc import Sequence

import requests
from docker_image.digest import InvalidDigest
from docker_image.reference import InvalidReference, Reference
from dxf import DXF
from dxf.exceptions import DXFError, DXFUnauthorizedError
from pydantic import BaseModel, Field

from mcp_operator.contract.config import Entrypoint
from mcp_operator.registry.pull_secrets import DOCKER_HUB, RegistryCredential

TIMEOUT_SECONDS = 10
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}  # Linux's names, where an image's differ


class RegistryError(Exception):
    """Why the entrypoint can't be read."""


class _AccessDeniedError(RegistryError):
    """Another credential may do better."""


class _Descriptor(BaseModel):
    digest: str
    platform: dict[str, object] = {}


class _Manifest(BaseModel):
    """An image's manifest has `config`, and an index has `manifests`."""

    config: _Descriptor | None = None
    manifests: list[_Descriptor] = []


class _ExecutionParameters(BaseModel):
    entrypoint: tuple[str, ...] | None = Field(default=None, alias="Entrypoint")
    cmd: tuple[str, ...] | None = Field(default=None, alias="Cmd")


class _ImageConfig(BaseModel):
    config: _ExecutionParameters = _ExecutionParameters()


def locate(image: str) -> tuple[str, str, str]:
    """The registry, the repository, and the digest or else the tag."""
    try:
        reference = Reference.parse_normalized_named(image)
    except (InvalidReference, InvalidDigest) as error:
        raise RegistryError(f"{image} isn't an image's name: {error}.") from None
    registry, _, repository = reference["name"].partition("/")
    return registry, repository, reference["digest"] or reference["tag"] or "latest"


def read_entrypoint(image: str, credentials: Sequence[RegistryCredential], machine: str) -> Entrypoint:
    """Tries each credential that applies to the image, or none if none does. `machine` is as `uname -m` prints it."""
    registry, repository, version = locate(image)
    matching = [each.authorization for each in credentials if each.applies_to(registry, repository)]
    attempts: Sequence[str | None] = matching or (None,)
    for authorization in attempts:
        try:
            return _read(registry, repository, version, authorization, _ARCHITECTURES.get(machine, machine))
        except _AccessDeniedError:
            continue
    cause = "refused the credentials of the pull Secrets" if matching else "wants a login, and no pull Secret has one"
    raise RegistryError(f"{registry} {cause}. Some registries also answer so for an image that doesn't exist.")


def _read(registry: str, repository: str, version: str, authorization: str | None, architecture: str) -> Entrypoint:
    def log_in(client: DXF, challenge: requests.Response) -> None:
        client.authenticate(actions=["pull"], response=challenge, authorization=authorization)

    host = f"registry-1.{DOCKER_HUB}" if registry == DOCKER_HUB else registry
    trusted = ssl.get_default_verify_paths().cafile or True  # SSL_CERT_FILE, which requests ignores
    try:
        with DXF(host, repository, log_in, tlsverify=trusted, timeout=TIMEOUT_SECONDS) as client:  # type: ignore[arg-type]
            return _entrypoint(client, version, architecture)
    except DXFUnauthorizedError:
        raise _AccessDeniedError from None
    except requests.HTTPError as error:
        status = error.response.status_code if error.response is not None else 0
        if status == 403:
            raise _AccessDeniedError from None
        what = f"has no {version} of {repository}" if status == 404 else f"answered HTTP {status}"
        raise RegistryError(f"{registry} {what}.") from None
    except requests.exceptions.SSLError:
        advice = "It must serve HTTPS. For a private CA, set SSL_CERT_FILE on the podTemplate's server container."
        raise RegistryError(f"TLS with {registry} failed. {advice}") from None
    except requests.RequestException as error:
        raise RegistryError(f"{registry} can't be reached from the pod ({type(error).__name__}).") from None
    except (DXFError, KeyError, ValueError) as error:
        raise RegistryError(f"{registry} didn't answer as a registry does ({type(error).__name__}).") from None


def _entrypoint(client: DXF, version: str, architecture: str) -> Entrypoint:
    manifest = _Manifest.model_validate_json(client.get_manifest_and_response(version)[0])
    for each in manifest.manifests:
        if (each.platform.get("os"), each.platform.get("architecture")) == ("linux", architecture):
            manifest = _Manifest.model_validate_json(client.get_manifest_and_response(each.digest)[0])
            break
    if not manifest.config:
        raise RegistryError(f"The image has no configuration for linux/{architecture}.")
    blob = b"".join(client.pull_blob(manifest.config.digest))  # type: ignore[arg-type]
    found = _ImageConfig.model_validate_json(blob).config
    return Entrypoint(entrypoint=found.entrypoint or (), cmd=found.cmd or ())
