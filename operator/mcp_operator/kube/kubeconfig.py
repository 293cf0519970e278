"""Reads and merges kubeconfig files by kubectl's rules.

The Python Kubernetes client's loader is not used, because it merges files in another order and ignores
impersonation, so it can choose another cluster or identity than kubectl does.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from mcp_operator.api.base import explain

Entry = TypeVar("Entry")


class ClusterConfigError(Exception):
    """The cluster or the credentials can't be determined. The message never quotes a credential."""


def unusable(cause: str) -> ClusterConfigError:
    return ClusterConfigError(f"Can't use the kubeconfig ({cause}). Set KUBECONFIG, or pass --kubeconfig.")


def _resolve(path: str, info: ValidationInfo) -> Path:
    """A relative path starts at the folder of the kubeconfig that holds it."""
    return Path(info.context or "", path)


def _resolve_command(command: str, info: ValidationInfo) -> str:
    return str(_resolve(command, info)) if os.sep in command else command


KubeconfigPath = Annotated[Path, AfterValidator(_resolve)]


class _Section(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value not in (None, "")}


class NamedExtension(_Section):
    name: str
    extension: Any = None


class ClusterEntry(_Section):
    server: str = ""
    tls_server_name: str | None = None
    insecure_skip_tls_verify: bool = False
    certificate_authority: KubeconfigPath | None = None
    certificate_authority_data: Base64Bytes = b""
    proxy_url: str | None = Field(None, repr=False)
    extensions: list[NamedExtension] = []

    def read_ca(self) -> bytes:
        return (
            self.certificate_authority.read_bytes() if self.certificate_authority else self.certificate_authority_data
        )


class ExecEnvVar(_Section):
    name: str
    value: str = ""


class ExecConfig(_Section):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"] = Field(
        alias="apiVersion"
    )
    command: Annotated[str, AfterValidator(_resolve_command)]
    args: list[str] = []
    env: list[ExecEnvVar] = []
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = Field("IfAvailable", alias="interactiveMode")


class AuthProvider(_Section):
    name: str
    config: dict[str, str] = {}


class UserEntry(_Section):
    token: str = ""
    token_file: KubeconfigPath | None = Field(None, alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: KubeconfigPath | None = None
    client_certificate_data: Base64Bytes = b""
    client_key: KubeconfigPath | None = None
    client_key_data: Base64Bytes = b""
    exec: ExecConfig | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class ContextEntry(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedEntry(_Section):
    name: str = ""
    cluster: ClusterEntry = ClusterEntry()
    user: UserEntry = UserEntry()
    context: ContextEntry = ContextEntry()


class _KubeconfigFile(_Section):
    current_context: str = ""
    clusters: list[_NamedEntry] = []
    users: list[_NamedEntry] = []
    contexts: list[_NamedEntry] = []


@dataclass(repr=False)
class Kubeconfig:
    """Several files as one. The first file to set the current context, or to define a name, wins."""

    current_context: str = ""
    clusters: dict[str, ClusterEntry] = field(default_factory=dict)
    users: dict[str, UserEntry] = field(default_factory=dict)
    contexts: dict[str, ContextEntry] = field(default_factory=dict)


def read_kubeconfig(explicit_path: str | None) -> Kubeconfig:
    """Reads `explicit_path`, or else those files of $KUBECONFIG that exist, or else ~/.kube/config."""
    if explicit_path:
        paths = [Path(explicit_path)]
    else:
        listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
        paths = [path for each in listed.split(os.pathsep) if each and (path := Path(each).expanduser()).exists()]
    merged = Kubeconfig()
    for file in map(_read_file, paths):
        merged.current_context = merged.current_context or file.current_context
        merged.clusters = {each.name: each.cluster for each in file.clusters} | merged.clusters
        merged.users = {each.name: each.user for each in file.users} | merged.users
        merged.contexts = {each.name: each.context for each in file.contexts} | merged.contexts
    return merged


def find_entry(entries: dict[str, Entry], kind: str, name: str) -> Entry:
    if name not in entries:
        raise unusable(f'it has no {kind} named "{name}"')
    return entries[name]


def _read_file(path: Path) -> _KubeconfigFile:
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
        file = _KubeconfigFile.model_validate(document, context=path.absolute().parent)
    except OSError as error:
        raise unusable(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        raise unusable(f"{path}: {explain(error)}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:  # their messages may quote a credential
        mark = getattr(error, "problem_mark", None)
        raise unusable(f"{path} is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from None
    for kind, entries in (("clusters", file.clusters), ("users", file.users), ("contexts", file.contexts)):
        if len({each.name for each in entries}) < len(entries):
            raise unusable(f"{path} has a duplicate name in {kind}")
    return file
