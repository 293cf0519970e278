"""Literal credentials in a spec, whose values may mix text with `cred:` and `env:` references.

What counts as a credential, and how one is masked, is decided in `mcp_operator.redaction` and exported here too.
"""

import re

from mcp_operator.api.references import Reference, Template, parse_value, references
from mcp_operator.api.server import McpServerSpec
from mcp_operator.redaction.detection import AUTH_SCHEME, credentials_in_args, looks_like_credential
from mcp_operator.redaction.masks import MASK, mask_args, mask_url

__all__ = [
    "MASK",
    "credential_parts",
    "credentials_in_args",
    "is_reference",
    "literal_credentials",
    "looks_like_credential",
    "mask_args",
    "mask_url",
    "references_in",
]

_AROUND_A_REFERENCE = re.compile(rf"\W*({AUTH_SCHEME.pattern})?", re.IGNORECASE)


def literal_credentials(spec: McpServerSpec) -> dict[str, str]:
    """The credentials that are written in the spec itself, by the path of their field, one a line."""
    starts = {f"args[{position}]": start for position, start in credentials_in_args(spec.args).items()}
    found = {}
    for where, template in spec.templates():
        if where in starts and not references(template):
            found[where] = "".join(map(str, template))[starts[where] :]
        elif parts := credential_parts(where.partition(".")[2], template):
            found[where] = "\n".join(parts)
    return found


def credential_parts(name: str, template: Template) -> list[str]:
    """The literal parts of a value that hold a credential. `name` is its variable's or its header's.

    A few words beside a reference, as in `Cookie: session=${env:ID}`, are judged without the name.
    """
    return [
        part
        for part in template
        if isinstance(part, str)
        and looks_like_credential(name if len(template) == 1 or re.search(r"\w{12}", part) else "", part)
    ]


def references_in(value: str) -> list[Reference]:
    """The references in a stored value, or none if it is invalid."""
    try:
        return references(parse_value(value))
    except ValueError:
        return []


def is_reference(value: str) -> bool:
    """Whether the value is references with nothing around them that could be a secret."""
    literals = (part for part in parse_value(value) if isinstance(part, str)) if references_in(value) else None
    return literals is not None and all(map(_AROUND_A_REFERENCE.fullmatch, literals))
