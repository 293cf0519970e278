"""The credentials in a pod's pull Secrets, matched to an image by the kubelet's rules."""

import base64
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

log = logging.getLogger(__name__)

DOCKER_HUB = "docker.io"


class _AuthEntry(BaseModel):
    auth: str = ""
    username: str = ""
    password: str = ""


class _DockerConfig(BaseModel):
    auths: dict[str, _AuthEntry] = {}


@dataclass(frozen=True)
class RegistryCredential:
    """One entry of a pull Secret."""

    location: str  # a host, whose labels may be globs, and then perhaps a port and the start of a repository's path
    authorization: str = field(repr=False)  # the header's value

    def applies_to(self, registry: str, repository: str) -> bool:
        address, _, path = self.location.partition("/")
        (pattern, own_port), (host, port) = (each.partition(":")[::2] for each in (address, registry))
        # With as many dots on both sides, a glob can't span labels.
        is_host = pattern.count(".") == host.count(".") and fnmatchcase(host, pattern)
        return is_host and own_port == port and repository.startswith(path)


def read_pull_secrets(folder: Path) -> list[RegistryCredential]:
    """The most specific first. A Secret that is missing or malformed is skipped."""
    found: list[RegistryCredential] = []
    for file in sorted([*folder.glob("*/.dockerconfigjson"), *folder.glob("*/.dockercfg")]):
        try:
            found += _credentials(file)
        except ValidationError:
            log.warning("The pull Secret %s isn't a Docker configuration, and is skipped.", file.parent.name)
    return sorted(found, key=lambda credential: credential.location, reverse=True)


def _credentials(file: Path) -> Iterable[RegistryCredential]:
    text = file.read_text("utf-8-sig", errors="replace")
    if file.name == ".dockercfg":
        entries = TypeAdapter(dict[str, _AuthEntry]).validate_json(text)
    else:
        entries = _DockerConfig.model_validate_json(text).auths
    for key, entry in entries.items():
        if entry.auth or entry.username:
            encoded = (
                "".join(entry.auth.split()) or base64.b64encode(f"{entry.username}:{entry.password}".encode()).decode()
            )
            yield RegistryCredential(_location(key), f"Basic {encoded}{'=' * (-len(encoded) % 4)}")


def _location(key: str) -> str:
    """`docker login` writes Docker Hub as `https://index.docker.io/v1/`."""
    address, _, path = key.rpartition("://")[2].partition("/")
    path = path[3:] if path.startswith(("v1/", "v2/")) else path
    return f"{DOCKER_HUB if address == f'index.{DOCKER_HUB}' else address}/{path}"
