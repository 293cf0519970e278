"""Importing text in memory, and reading the result as its user would."""

import json
from pathlib import Path

from mcp_operator.api.references import Credential, parse_argument, parse_value
from mcp_operator.importing.sources import Options, Source, import_sources

SAMPLES = Path(__file__).with_name("samples")


def imported(content, name="", **options):
    """`content` is a file's bytes or text, or data to write as JSON."""
    text = content if isinstance(content, str | bytes) else json.dumps(content, ensure_ascii=False)
    return import_sources([Source(text.encode() if isinstance(text, str) else text, name)], Options(**options))


def sample(name):
    return imported((SAMPLES / name).read_bytes(), name)


def one(entry, file="", **options):
    """The spec of a single entry named `a`, without its envFrom, and the warnings as one text."""
    result = imported({"mcpServers": {"a": entry}}, file, **options)
    return specs(result)["a"], "\n".join(map(str, result.warnings))


def specs(result):
    bodies = {each.server.name: each.server.spec.to_body() for each in result.servers}
    return {name: {key: value for key, value in body.items() if key != "envFrom"} for name, body in bodies.items()}


def secret_values(result):
    secrets = (secret for each in result.servers for secret in each.secrets)
    return {Credential(s["metadata"]["name"], key): value for s in secrets for key, value in s["stringData"].items()}


def resolved(text, values, *, argument=False):
    """What the server gets. A variable comes back as <NAME>."""
    parts = (parse_argument if argument else parse_value)(text)
    return "".join(
        p if isinstance(p, str) else values[p] if isinstance(p, Credential) else f"<{p.name}>" for p in parts
    )
