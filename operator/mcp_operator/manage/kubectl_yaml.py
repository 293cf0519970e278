"""YAML as kubectl reads it. PyYAML disagrees: for kubectl `y` is true and `1e3` a number, but `12:30` is text."""

import re
from typing import Any, ClassVar

import yaml

from mcp_operator.manage.errors import ManageError

_NOT_TEXT = {
    "null": "|~|null|Null|NULL",
    "bool": "[yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0b[01_]+|0o?[0-7_]+|0x[0-9a-fA-F_]+|0|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": "<<",
}


class Loader(yaml.CSafeLoader):
    """A repeated key is refused, as its first value would be lost without a word."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    bool_values = yaml.CSafeLoader.bool_values | {"y": True, "n": False}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise ManageError(f"{key.start_mark.line + 1}: duplicate key. Keep one.")
                seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


class Dumper(yaml.SafeDumper):
    """Quotes the text that either of the two would take for something else."""


for _name, _pattern in _NOT_TEXT.items():
    for _side in (Loader, Dumper):
        _side.add_implicit_resolver(f"tag:yaml.org,2002:{_name}", re.compile(rf"(?:{_pattern})\Z"), None)
