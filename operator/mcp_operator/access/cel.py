"""The `when` of an access rule. The CEL library is large, so it is imported only where a rule has one."""

import functools
import importlib
import re
from collections.abc import Mapping
from typing import Any

_WORD = re.compile(r"[A-Za-z_]\w*")
_STRING = re.compile(r"""(?="([^"]*)"|'([^']*)'|`([^`]*)`)""")
_ARGS_AS_A_WHOLE = re.compile(r"\bargs\b(?!\s*\.\s*[A-Za-z_]\w*+(?!\s*\())")
_COMPILE_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*)")


class InvalidExpressionError(ValueError):
    """The message has the position of the first error."""


class Expression:
    """A compiled CEL expression over `args`, `tool`, `server` and `claims`."""

    def __init__(self, source: str) -> None:
        try:
            self._program = _environment().compile(source)
        except RuntimeError as error:
            found = _COMPILE_ERROR.search(str(error))
            problem = f"line {found[1]}, column {found[2]}: {found[3]}" if found else str(error)
            raise InvalidExpressionError(problem) from None
        if (result := self._program.return_type().name()) not in ("BOOL", "DYN"):
            raise InvalidExpressionError(f"its value must be true or false, and is of type {result.lower()}")
        # Both are read from the text, and err on the side of more: that costs time, and never grants more.
        strings = {"".join(groups) for groups in _STRING.findall(source)}
        self.names = frozenset({*_WORD.findall(source), *strings})
        """Every key that it may read, at any depth."""
        self.reads_all_arguments = bool(_ARGS_AS_A_WHOLE.search(source))
        """Whether it does more with `args` than select fields, so that it needs arguments outside `names` too."""

    def holds(self, variables: Mapping[str, Any]) -> bool:
        """True only if the value is `true`. An error, such as a missing key, is a truthy string in this library."""
        try:
            return not _has_nul(variables) and self._program.eval(data=variables).value() is True
        except (RuntimeError, ValueError, TypeError, OverflowError):  # a value that CEL can't hold
            return False


def _has_nul(value: object) -> bool:
    """The library cuts a string at its first NUL, so it would judge other text than the server gets."""
    if isinstance(value, str):
        return "\0" in value
    if isinstance(value, dict):
        return "\0" in "".join(value) or any(map(_has_nul, value.values()))
    return isinstance(value, list) and any(map(_has_nul, value))


@functools.lru_cache(maxsize=4096)
def compiled(source: str) -> Expression:
    """Raises InvalidExpressionError."""
    return Expression(source)


@functools.cache
def _environment() -> Any:
    cel = importlib.import_module("cel_expr_python.cel")
    strings = importlib.import_module("cel_expr_python.ext.ext_strings").ExtStrings()
    text, json_object = cel.Type.STRING, cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    variables = {"args": json_object, "tool": text, "server": text, "claims": json_object}
    return cel.NewEnv(variables=variables, extensions=[strings])
