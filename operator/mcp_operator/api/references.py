"""`cred:` and `env:` references: finding them in a user's text, and writing text that holds none."""

import re
from dataclasses import dataclass

from mcp_operator.api.names import DEFAULT_CREDENTIALS

VARIABLE_NAME = "[A-Za-z_][A-Za-z0-9_]*"

# `env:prod,team:a` is text. Whatever follows `cred:` is a reference, so that a mistyped one is never sent as text.
_WHOLE = re.compile(rf"\s*(cred:.*?|env:{VARIABLE_NAME})\s*", re.DOTALL)
_EMBEDDED = re.compile(rf"\$\$\{{|\$\{{(cred:[^}}]*|env:{VARIABLE_NAME})\}}")
_CREDENTIAL = re.compile(r"cred:(?:([a-z0-9][-.a-z0-9]{0,252})/)?([-._a-zA-Z0-9]{1,253})")


@dataclass(frozen=True, order=True)
class Credential:
    secret: str
    key: str

    def __str__(self) -> str:
        return f"cred:{self.key}" if self.secret == DEFAULT_CREDENTIALS else f"cred:{self.secret}/{self.key}"


@dataclass(frozen=True, order=True)
class Variable:
    name: str

    def __str__(self) -> str:
        return f"env:{self.name}"


Reference = Credential | Variable
Template = tuple[str | Reference, ...]


def parse_value(text: str) -> Template:
    """A value of `env`, `headers`, `url` or `oauth`, where a reference may also stand bare for the whole."""
    whole = _WHOLE.fullmatch(text)
    return (_reference(whole[1]),) if whole else parse_argument(text)


def parse_argument(text: str) -> Template:
    """One of `args`. Literal parts are never empty and never adjacent."""
    parts: list[str | Reference] = []
    literal, position = "", 0
    for match in _EMBEDDED.finditer(text):
        literal += text[position : match.start()]
        position = match.end()
        if match[1] is None:
            literal += "${"
        else:
            parts += [literal, _reference(match[1])]
            literal = ""
    return tuple(part for part in (*parts, literal + text[position:]) if part)


def escape(literal: str) -> str:
    """The spelling of `literal` in a spec, such that no `${` in it starts a reference."""
    return re.sub(r"\$\$\{|\$\{(?=cred:|env:)", lambda match: "$" + match[0], literal)


def references(template: Template) -> list[Reference]:
    return [part for part in template if not isinstance(part, str)]


def mentioned_credentials(text: str) -> list[Credential]:
    """Everything in `text` that is spelled like a `cred:` reference, even where the text as a whole is invalid."""
    return [Credential(secret or DEFAULT_CREDENTIALS, key) for secret, key in _CREDENTIAL.findall(text)]


def _reference(text: str) -> Reference:
    if text.startswith("env:"):
        return Variable(text.removeprefix("env:"))
    match = _CREDENTIAL.fullmatch(text)
    if not match:
        raise ValueError("a reference to a Secret is written cred:SECRET/KEY or cred:KEY, with SECRET in lower case")
    return Credential(match[1] or DEFAULT_CREDENTIALS, match[2])
