"""The arguments of a tool call, as an access rule reads them. The server then gets exactly what was read."""

from collections.abc import Collection
from typing import Any

from mcp_operator.relay.protocol.codec import parsed
from mcp_operator.relay.protocol.frames import INVALID_PARAMS, Json, RpcError, fold_case, member

_CALL_KEYS = ("name", "arguments")


def judged_arguments(params: Json, names: Collection[str] | None = None, read_all: bool = False) -> Json:
    """Returns plain copies of the arguments in `names`, or of all with `read_all` or no `names`.

    `names` should hold every field name that the rule mentions, at any depth. What is read here replaces the bytes in
    `params`, so a repeated key reaches the server once, with the value that was judged. Go's parser ignores case, so
    keys that differ only in case, from each other or from one of `names`, raise RpcError.
    """
    arguments = member(params, "arguments")
    if not arguments and params.get("arguments") not in (None, {}):
        raise RpcError(INVALID_PARAMS, "The arguments must be an object.")
    _refuse_twins(params, _CALL_KEYS)
    _refuse_twins(arguments, names or ())
    try:
        read_all = read_all or names is None
        read = {key: parsed(value) for key, value in arguments.items() if read_all or key in (names or ())}
    except ValueError:
        raise RpcError(INVALID_PARAMS, "The arguments are nested too deeply.") from None
    arguments.update(read)
    return {key: _plain(value, names or ()) for key, value in read.items()}


def _plain(value: Any, names: Collection[str]) -> Any:
    if isinstance(value, dict):
        _refuse_twins(value, names)
        return {key: _plain(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, names) for item in value]
    if isinstance(value, float):
        return float(value)
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _refuse_twins(value: Json, names: Collection[str]) -> None:
    named = {fold_case(name) for name in names}
    seen = set()
    for key in value:
        folded = fold_case(key)
        if folded in seen or (folded in named and key not in names):
            problem = f"The key {key[:100]!r} differs only in case from another key, or from one that a rule names."
            raise RpcError(INVALID_PARAMS, problem)
        seen.add(folded)
