"""What all kinds share: how fields are spelled, metadata, conditions, and the rules checked at apply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from mcp_operator.api import names
from mcp_operator.api.conditions import ConditionType

Body = dict[str, Any]

ObjectName = Annotated[str, Field(max_length=names.DNS_SUBDOMAIN, pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")]


class Model(BaseModel):
    # A rejected value may be a credential, so errors never quote it.
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    def to_body(self) -> Body:
        """As Kubernetes spells it, without the fields that are at their default."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @classmethod
    def valid_part(cls, body: Body) -> Self:
        """The body without its invalid fields, as a newer release may have stored. Every field needs a default."""
        try:
            return cls.model_validate(body)
        except ValidationError as error:
            invalid = {path.partition(".")[0] for path, _ in field_errors(error)}
            return cls.valid_part({key: body[key] for key in body.keys() - invalid}) if invalid & body.keys() else cls()


@dataclass(frozen=True)
class Rule:
    """A check across fields, in CEL for `kubectl apply` and in Python for manifests that never meet a cluster."""

    field: str
    message: str
    cel: str
    holds: Callable[[Any], object]


class RuleError(ValueError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Ruled(Model):
    rules: ClassVar[tuple[Rule, ...]] = ()

    @model_validator(mode="after")
    def _follow_rules(self) -> Self:
        for rule in self.rules:
            if not rule.holds(self):
                raise RuleError(rule.field, rule.message)
        return self


# In these, unlike in a group of fields, a key with an empty value says something.
_MAPS = frozenset({"env", "headers", "approved", "claims", "config", "podTemplate", "gateway", "metadata", "spec"})


def _is_empty(value: object, *, is_map: bool = False) -> bool:
    if isinstance(value, dict) and not is_map:
        return all(map(_is_empty, value.values()))
    return value in (None, "", [], {})


class Spec(Ruled):
    """Something that a user writes. Empty strings, lists and maps mean unset."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if not _is_empty(value, is_map=key in _MAPS)}


def given(field: str) -> str:
    """CEL for: this string, list or map is set and not empty."""
    field = field.replace("namespace", "__namespace__")  # a reserved word in CEL
    steps = field.split(".")
    present = [f"has(self.{'.'.join(steps[:depth])})" for depth in range(1, len(steps) + 1)]
    return f"({' && '.join(present)} && size(self.{field}) > 0)"


def field_errors(error: ValidationError) -> list[tuple[str, str]]:
    """Each fault as the path of its field and a message."""
    faults = []
    for fault in error.errors():
        cause = fault.get("ctx", {}).get("error")
        path = [*fault["loc"], cause.field] if isinstance(cause, RuleError) else fault["loc"]
        message = "there is no such field" if fault["type"] == "extra_forbidden" else str(cause or fault["msg"])
        faults.append((".".join(str(part) for part in path if part != ""), message))
    return faults


def explain(error: ValidationError) -> str:
    return "; ".join(f"{field}: {message}" if field else message for field, message in field_errors(error))


class KeyRef(Spec):
    name: ObjectName
    """The object's name, in the same namespace."""
    key: Annotated[str, Field(max_length=names.DNS_SUBDOMAIN, pattern=r"^[-._a-zA-Z0-9]+$")]
    """The key in it."""


class Metadata(Model):
    name: ObjectName
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class Condition(Model):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, in one word."""
    message: str = ""
    """Why, and what to do about it."""
    observed_generation: int = 0
    """The generation of the spec that it speaks of."""
    last_transition_time: str = ""
    """When `status` last changed."""

    @classmethod
    def of(cls, kind: ConditionType, holds: bool | None, reason: str, message: str = "") -> Self:
        status: Literal["True", "False", "Unknown"] = "Unknown" if holds is None else "True" if holds else "False"
        return cls(type=kind, status=status, reason=reason, message=message)

    @property
    def holds(self) -> bool:
        return self.status == "True"


class Status(Model):
    observed_generation: int = 0
    """The generation of the spec that this status speaks of."""
    conditions: tuple[Condition, ...] = ()
    """The resource's state, one aspect each."""
    last_handled_heal: str = ""
    """The last `<mode>@<token>` value of the heal annotation that was handled."""
    earlier_heals: tuple[str, ...] = ()
    """Hashes of the 20 such values before it, so that going back to one doesn't repeat it."""
    handled_bare_heal: str = ""
    """Marks a heal without a token as handled, until its annotation has been removed."""
    reconnected_at: str = ""
    """When the heal mode `reconnect` was last given."""

    def condition(self, kind: ConditionType) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)

    def holds(self, kind: ConditionType) -> bool:
        return any(condition.type == kind and condition.holds for condition in self.conditions)


class Resource(Ruled):
    kind: ClassVar[str]
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    def manifest(self) -> Body:
        return {"apiVersion": names.API_VERSION, "kind": self.kind, **self.to_body()}

    def owner_reference(self) -> Body:
        owner = {"apiVersion": names.API_VERSION, "kind": self.kind, "name": self.name, "uid": self.metadata.uid}
        return {**owner, "controller": True}
