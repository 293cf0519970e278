"""The values that a spec refers to, from Secrets and ConfigMaps. No message here ever quotes one."""

from collections.abc import Mapping

from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.references import Credential, Template, Variable
from mcp_operator.api.server import EnvSource, McpServerSpec, TlsCa
from mcp_operator.kube.data import config_map_data, is_own, secret_data
from mcp_operator.kube.kinds import CONFIG_MAPS, SECRETS, Kind
from mcp_operator.kube.login_secret import LOGIN_SECRET_TYPE
from mcp_operator.kube.reference_cache import NamespacedObjects


async def read_credential(credential: Credential, objects: NamespacedObjects, where: str) -> str:
    text = await _read_key(objects, SECRETS, credential.secret, credential.key, f"{where} ({credential})")
    line = text.rstrip("\r\n")  # `echo` put it there; text of several lines, such as a PEM key, needs its last one
    return text if "\n" in line else line


class SpecValues:
    """Fills templates, and remembers which of the values were secret."""

    def __init__(self, objects: NamespacedObjects, environment: Mapping[str, str]) -> None:
        self.variables: dict[str, str] = {}
        self.secrets: set[str] = set()
        self._public: set[str] = set()
        self._objects = objects
        self._environment = environment

    async def add_sources(self, spec: McpServerSpec) -> None:
        for position, source in enumerate(spec.env_from):
            await self._add_source(source, f"envFrom[{position}]", passed_on=not spec.url)

    async def _add_source(self, source: EnvSource, where: str, *, passed_on: bool) -> None:
        reference = source.secret_ref or source.config_map_ref
        assert reference
        kind = SECRETS if source.secret_ref else CONFIG_MAPS
        if reference.optional and not await self._objects.get(kind, reference.name):
            return
        for key, value in (await _read(self._objects, kind, reference.name, where)).items():
            text = self.variables[source.prefix + key] = _text(value, kind, reference.name, key, where)
            if kind == CONFIG_MAPS:
                self._public.add(text)
            elif passed_on:
                self.secrets.add(text.strip())

    async def fill(self, template: Template, where: str) -> str:
        return "".join([part if isinstance(part, str) else await self._value(part, where) for part in template])

    async def _value(self, reference: Credential | Variable, where: str) -> str:
        if isinstance(reference, Credential):
            value = await read_credential(reference, self._objects, where)
        elif reference.name in self.variables or reference.name in self._environment:
            value = self.variables.get(reference.name, self._environment.get(reference.name, ""))
        else:
            raise unresolved(f"{where} ({reference})", f"{reference.name} isn't set", "Add it through spec.envFrom")
        if value not in self._public:
            self.secrets.add(value.strip())
        return value if where.startswith(("env", "args")) else value.strip()


async def read_certificates(ca: TlsCa, objects: NamespacedObjects) -> str:
    reference = ca.secret_key_ref or ca.config_map_key_ref
    assert reference
    return await _read_key(
        objects, SECRETS if ca.secret_key_ref else CONFIG_MAPS, reference.name, reference.key, "tlsCa"
    )


async def _read(objects: NamespacedObjects, kind: Kind, name: str, where: str) -> dict[str, bytes]:
    body = await objects.get(kind, name)
    if body is None:
        raise unresolved(where, f"there is no {kind.name} {name} in this namespace", "Create it")
    if kind == SECRETS and is_own(body):
        raise unresolved(where, f"the Secret {name} is the operator's own", "Refer to a Secret of yours")
    if body.get("type") == LOGIN_SECRET_TYPE:
        raise unresolved(where, f"the Secret {name} holds a login for one URL", "Refer to another Secret")
    return secret_data(body) if kind == SECRETS else config_map_data(body)


async def _read_key(objects: NamespacedObjects, kind: Kind, name: str, key: str, where: str) -> str:
    data = await _read(objects, kind, name, where)
    if key not in data:
        raise unresolved(where, f"the {kind.name} {name} has no key {key}", "Add that key")
    return _text(data[key], kind, name, key, where)


def _text(value: bytes, kind: Kind, name: str, key: str, where: str) -> str:
    try:
        if b"\0" not in value:
            return value.decode("utf-8-sig")
    except UnicodeDecodeError:
        pass
    raise unresolved(where, f"the key {key} of the {kind.name} {name} isn't UTF-8 text", "Store it as UTF-8")


def unresolved(where: str, fault: str, fix: str) -> ReasonedError:
    message = f"Can't resolve spec.{where}: {fault}. {fix}, and the server recovers by itself."
    return ReasonedError(Reason.UNRESOLVED_REFERENCE, message)
