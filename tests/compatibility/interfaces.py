"""Lists the public interfaces of whichever mcp_operator can be imported. Run as a program, it prints them as JSON."""

import ast
import enum
import importlib
import inspect
import json
import pkgutil

import click

import mcp_operator.api
from mcp_operator.cli.main import main


def python_api(*, with_imported):
    """Each dotted name in `mcp_operator.api`, with its parameters and, where users store it, its value."""
    found = {}
    for each in pkgutil.walk_packages(mcp_operator.api.__path__, "mcp_operator.api."):
        module = importlib.import_module(each.name)
        for name in _public(vars(module) if with_imported else _defined_in(module)):
            value, path = getattr(module, name), f"{each.name}.{name}"
            found[path] = describe(value, stored=each.name.endswith(".names"))
            if inspect.isclass(value):
                found |= {f"{path}.{member}": describe(getattr(value, member, None)) for member in _members(value)}
    return found


def command_line():
    """Each command's options, in every spelling."""
    context = click.Context(main)
    commands = {"": main} | {name: main.get_command(context, name) for name in main.list_commands(context)}
    return {
        name: [flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")]
        for name, command in commands.items()
    }


def _public(names):
    return [name for name in names if not name.startswith("_")]


def _defined_in(module):
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            yield from (node.id for node in names if isinstance(node.ctx, ast.Store) and hasattr(module, node.id))


def _members(cls):
    ours = [vars(base) for base in cls.__mro__ if base.__module__.startswith("mcp_operator.")]
    return _public(name for base in ours for name in (*base, *base.get("__annotations__", ())))


def describe(value, stored=False):
    if isinstance(value, enum.Enum) or (stored and isinstance(value, str)):
        return {"value": str(value)}
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):  # not callable, or built in
        return {}
    return {"parameters": [[each.name, int(each.kind), each.default is not each.empty] for each in parameters]}


if __name__ == "__main__":
    print(json.dumps({"api": python_api(with_imported=False), "cli": command_line()}))
