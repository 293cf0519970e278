"""Looks at a command where it is about to run, and says what will go wrong in words that a spawn error lacks."""

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mcp_operator.contract.config import StdioTarget
from mcp_operator.redaction.redactor import Redactor

_INTERPRETERS = ("python", "node", "bun", "deno", "tsx", "ruby", "php", "perl", "bash", "sh")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".pl", ".sh")


@dataclass(frozen=True)
class Launch:
    """A stdio server's command as it will be run, with what was found wrong beforehand."""

    executable: str
    argv: tuple[str, ...]
    environment: dict[str, str]
    cwd: str
    split: bool
    problem: str  # never stops the attempt: the check may be wrong


def preflight(target: StdioTarget, inherited: Mapping[str, str], redact: Redactor) -> Launch:
    environment = {**inherited, **target.env}
    search = environment.get("PATH", os.defpath)
    argv, split = (target.command, *target.args), False
    executable = _find(target.command, search, target.cwd)
    if not executable and len(words := _words(target.command)) > 1:
        executable = _find(words[0], search, target.cwd)
        if executable:
            argv, split = (*words, *target.args), True

    if target.cwd and not os.path.isdir(target.cwd):  # noqa: PTH112 (Path's raises on a name that is too long)
        problem = f"The directory {redact.brief(target.cwd)!r} does not exist where the server runs. Correct spec.cwd."
    elif not executable:
        problem = _why_not_found(target, redact)
    elif script := _missing_script(argv, target.cwd):
        problem = (
            f"The script {redact.brief(script)!r} does not exist where the server runs. "
            "Correct its path in spec.args, or set spec.cwd."
        )
    else:
        problem = ""
    return Launch(executable or target.command, argv, environment, target.cwd, split, problem)


def _find(command: str, search: str, cwd: str) -> str | None:
    if "\0" in command:
        return None
    found = shutil.which(Path(cwd, command).absolute() if "/" in command else command, path=search)
    return str(Path(found).absolute()) if found else None


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()[:1]


def _why_not_found(target: StdioTarget, redact: Redactor) -> str:
    if not target.command:
        return "The image names no entrypoint and no Cmd. Set spec.command."
    if "/" in target.command and os.path.lexists(Path(target.cwd, target.command)):
        return (
            f"{redact.brief(target.command)!r} is not executable. "
            "Make it so, or put its interpreter in spec.command and its path in spec.args."
        )
    if len(words := target.command.split()) > 1:
        return (
            f"spec.command holds a whole command line, and there is no executable {redact.brief(words[0])!r}. "
            "Put only the program in spec.command, and its arguments in spec.args."
        )
    return (
        f"There is no executable {redact.brief(target.command)!r} where the server runs. "
        "Correct spec.command, install the program, or set spec.image to an image that has it."
    )


def _missing_script(argv: tuple[str, ...], cwd: str) -> str:
    if len(argv) < 2 or Path(argv[0]).name.rstrip("0123456789.") not in _INTERPRETERS:
        return ""
    script = argv[1]
    is_file = script.endswith(_SCRIPTS) and not script.startswith("-") and "://" not in script
    return script if is_file and not os.path.lexists(Path(cwd, script)) else ""
