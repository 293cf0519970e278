"""The arguments of a tool call, as an access rule reads them. The server then gets exactly what was read."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

from mcp_operator.relay.protocol.codec import parsed
from mcp_operator.relay.protocol.frames import INVALID_PARAMS, Json, RpcError, fold_case, member

CALL_KEYS = frozenset(("name", "arguments", "_meta"))


def judged_arguments(params: Json, names: Collection[str] | None = None, read_all: bool = False) -> Json:
    """Returns plain copies of the arguments in `names`, or of all with `read_all` or no `names`.

    `names` should hold every field name that the rule mentions, at any depth. What is read here replaces the bytes in
    `params`, so a repeated key reaches the server once, with the value that was judged. Go's parser ignores case, so
    keys that differ only in case, from each other or from one of `names`, raise RpcError.
    """
    arguments = member(params, "arguments")
    if not arguments and params.get("arguments") not in (None, {}):
        raise RpcError(INVALID_PARAMS, "The arguments must be an object.")
    named = frozenset(names or ())
    _refuse_ambiguous_keys(params, CALL_KEYS)
    _refuse_ambiguous_keys(arguments, named)
    judged = {}
    for key in arguments if read_all or names is None else arguments.keys() & named:
        try:
            value = arguments[key] = parsed(arguments[key])
        except ValueError:
            raise RpcError(INVALID_PARAMS, "The arguments are nested too deeply.") from None
        judged[key] = value if type(value) is str else _plain(value, named)
    return judged


def _plain(value: Any, names: frozenset[str]) -> Any:
    if isinstance(value, dict):
        _refuse_ambiguous_keys(value, names)
        return {key: _plain(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, names) for item in value]
    if isinstance(value, float):
        return float(value)
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _refuse_ambiguous_keys(value: Json, names: frozenset[str]) -> None:
    named, seen = _folded(names), set()
    if len(named) == len(names) and names.issuperset(value):
        return
    for key in value:
        folded = fold_case(key)
        if folded in seen or (folded in named and key not in names):
            problem = f"The key {key[:100]!r} differs only in case from another key, or from one that a rule names."
            raise RpcError(INVALID_PARAMS, problem)
        seen.add(folded)


@lru_cache(maxsize=4096)
def _folded(names: frozenset[str]) -> frozenset[str]:
    return frozenset(map(fold_case, names))
