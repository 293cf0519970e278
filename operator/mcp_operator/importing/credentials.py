"""Moves literal credentials from a spec into a Secret, and leaves as much of the text readable as is safe."""

import re
from collections.abc import Iterable, Mapping, Sequence

from mcp_operator.api.credentials import credential_parts
from mcp_operator.api.references import (
    Credential,
    Reference,
    Template,
    escape,
    parse_argument,
    parse_value,
    references,
)
from mcp_operator.api.server import McpServerSpec
from mcp_operator.importing.dialects import substituted
from mcp_operator.importing.draft import flat, head, joined
from mcp_operator.redaction.detection import AUTH_SCHEME, credentials_in_args, looks_like_credential, names_credential

_URL_PART = re.compile(
    r"(?<=://)(?:(?P<user>[^/?#:@\s]*+):(?P<password>[^/?#\s]+)|(?P<token>[^/?#:@\s]{16,}))(?=@)"
    r"|(?<=[?&;#])(?P<name>[\w.-]++)=(?P<value>[^&;#\s]+)"
    r"|(?<=[^/]/)(?P<segment>[^/?#&\s]+)"
)


class CredentialExtractor:
    """Writes templates in a spec's syntax, with references for credentials. `values` collects those for the Secret."""

    def __init__(self, secret: str, keys_in_use: Iterable[str] = ()) -> None:
        self.secret = secret
        self.values: dict[str, str] = {}
        self._keys_in_use = set(keys_in_use)

    def value(self, name: str, template: Template) -> str:
        """For `env`, `headers` and `url`. `name` is the variable's or the header's."""
        parts = self._hidden(name, template)
        if len(parts) == 1 and references(parts):
            return str(parts[0])
        if _reads_back(parts, argument=False):
            return _spelled(parts)
        return self.value(name, self._all_hidden(name, parts))  # such as the literal text `env:PROD`

    def pairs(self, templates: Mapping[str, Template]) -> dict[str, str]:
        return {name: self.value(name, template) for name, template in templates.items()}

    def arguments(self, templates: Sequence[Template]) -> list[str]:
        texts = [flat(template) for template in templates]
        starts = credentials_in_args(texts)
        spelled = []
        for position, template in enumerate(templates):
            if position in starts and not references(template):
                prefix, value = texts[position][: starts[position]], texts[position][starts[position] :]
                name = prefix or (texts[position - 1] if position and texts[position - 1].startswith("-") else "")
                parts = joined([prefix, *self._credential(name.rstrip("=: "), value)])
            else:
                parts = self._hidden("", template)
            spelled.append(_spelled(parts if _reads_back(parts, argument=True) else self._all_hidden("", parts)))
        return spelled

    def keep(self, name: str, value: str) -> Credential:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_").upper()[:64] or "VALUE"
        key, number = stem, 1
        while key in self._keys_in_use or self.values.get(key, value) != value:
            number += 1
            key = f"{stem}_{number}"
        self.values[key] = value
        return Credential(self.secret, key)

    def _hidden(self, name: str, template: Template) -> Template:
        credentials = credential_parts(name, template)
        parts: list[str | Reference] = []
        for part in template:
            if not isinstance(part, str):
                parts.append(part)
            elif part in credentials:
                parts += self._credential(name, part)
            else:
                parts += self._in_url(part) if re.search("://|[?&]", part) else [part]
        return joined(parts)

    def _credential(self, name: str, text: str) -> Template:
        if re.search("://|[?&]", text) and not names_credential(name):
            trial = CredentialExtractor(self.secret)._in_url(text)
            if references(trial) and not any(isinstance(p, str) and looks_like_credential("", p) for p in trial):
                return self._in_url(text)
        start = scheme.end() if (scheme := AUTH_SCHEME.match(text)) else 0
        return joined([text[:start], self.keep(name, text[start:])])

    def _in_url(self, url: str) -> Template:
        is_suspect = looks_like_credential("", url)  # only the whole URL tells a commit from a key

        def hide(part: re.Match[str]) -> Template:
            if part["password"]:
                return f"{part['user']}:", self.keep("password", part["password"])
            if part["name"] and looks_like_credential(part["name"], part["value"]):
                return f"{part['name']}=", self.keep(part["name"], part["value"])
            if part["token"] or (part["segment"] and is_suspect and looks_like_credential("", part["segment"])):
                return (self.keep("token", part[0]),)
            return (part[0],)

        return substituted(_URL_PART, url, hide)

    def _all_hidden(self, name: str, parts: Template) -> Template:
        return tuple(self.keep(name, part) if isinstance(part, str) else part for part in parts)


def move_credentials(spec: McpServerSpec, secret: str) -> tuple[McpServerSpec, dict[str, str]]:
    """The spec with references in place of its literal credentials, and the keys to add to the Secret for them."""
    used = (part for _, template in spec.templates() for part in references(template))
    extractor = CredentialExtractor(
        secret, [part.key for part in used if isinstance(part, Credential) and part.secret == secret]
    )

    def moved(name: str, text: str) -> str:
        spelled = extractor.value(name, parse_value(text))
        return text if parse_value(spelled) == parse_value(text) else spelled

    changes: dict[str, object] = {
        "env": {name: moved(name, value) for name, value in spec.env.items()},
        "headers": {name: moved(name, value) for name, value in spec.headers.items()},
        "url": moved("url", spec.url),
        "args": tuple(extractor.arguments([parse_argument(argument) for argument in spec.args])),
    }
    if spec.oauth:
        given = parse_value(spec.oauth.client_secret)
        client_secret = (
            spec.oauth.client_secret
            if references(given) or not spec.oauth.client_secret
            else str(extractor.keep("client_secret", head(given)))
        )
        token_url = moved("token_url", spec.oauth.token_url)
        changes["oauth"] = spec.oauth.model_copy(update={"client_secret": client_secret, "token_url": token_url})
    return spec.model_copy(update=changes), extractor.values


def _spelled(parts: Template) -> str:
    return "".join(escape(part) if isinstance(part, str) else f"${{{part}}}" for part in parts)


def _reads_back(parts: Template, *, argument: bool) -> bool:
    try:
        return (parse_argument if argument else parse_value)(_spelled(parts)) == parts
    except ValueError:
        return False
