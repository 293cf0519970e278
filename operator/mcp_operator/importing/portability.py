"""Warns of paths and addresses that exist only on the machine where an entry was written."""

import re
from collections.abc import Iterator

from mcp_operator.importing.draft import Draft, flat, shown
from mcp_operator.importing.wrappers import PORTABLE_PROGRAMS, program

# In JSON, the lone backslash of C:\temp has become a tab.
_WINDOWS_PATH = re.compile(r"(^|=)([A-Za-z]:[\\/\t\n\r\f\x08]|\\\\\w)")
_WINDOWS_PROGRAM = re.compile(r"(?i)(.*\.(exe|cmd|bat|ps1)|cmd|powershell|wsl)")
_OWN_PATH = re.compile(r"(^|[=:])(/Users/|/home/|/Applications/|/opt/homebrew/|/Volumes/|/mnt/|~/|\.\.?(/|$))")
# A program or script that is named by its path, such as `node build/index.js`. A server's own image may have it.
_SCRIPT = re.compile(r"(?![-@])[^:=]+\.([cm]?[jt]s|py|rb|php|sh|jar|dll|csproj|go)")
_RELATIVE_PROGRAM = re.compile(r"[^/]+/.+")
_OWN_HOST = re.compile(r"(?i)(^|[=@]|://)(localhost|127\.[\d.]+|\[::1\]|0\.0\.0\.0|host\.docker\.internal)([:/]|$)")


def check_portability(draft: Draft) -> None:
    """Windows disables a server, as no runner is on it. The rest works as it is with the local runner."""
    if _is_for_windows(flat(draft.command)) and program(draft.command) in PORTABLE_PROGRAMS:
        draft.command = (program(draft.command),)
    texts = dict(_texts(draft))
    windows = [where for where, text in texts.items() if _WINDOWS_PATH.search(text)]
    if _is_for_windows(flat(draft.command)) or any(not where.startswith("env.") for where in windows):
        draft.block(
            f"It needs Windows ({', '.join(windows) or 'command'}), and servers run on Linux. "
            "Change that, or import it with --run-in Agent."
        )
    elif windows:
        draft.note(f"It has a Windows path in {', '.join(windows)}, and will run on Linux. Change or remove that.")
    has_image = "image" in draft.settings
    if paths := [w for w, text in texts.items() if _OWN_PATH.search(text) or (not has_image and _is_code(w, text))]:
        draft.note(
            f"A pod won't have the path in {', '.join(paths)}. "
            "In a cluster, set runIn: Agent, or supply it with image or podTemplate."
        )
    if hosts := [where for where, text in texts.items() if _OWN_HOST.search(text)]:
        draft.note(
            f"From a pod, the address in {', '.join(hosts)} won't lead to your machine. "
            "In a cluster, set runIn: Agent or another address."
        )


def _is_code(where: str, text: str) -> bool:
    if where == "command" and _RELATIVE_PROGRAM.fullmatch(text):
        return True
    return where.startswith(("command", "args")) and bool(_SCRIPT.fullmatch(text))


def _is_for_windows(command: str) -> bool:
    return bool(_WINDOWS_PATH.match(command) or _WINDOWS_PROGRAM.fullmatch(command))


def _texts(draft: Draft) -> Iterator[tuple[str, str]]:
    yield from ((field, flat(getattr(draft, field))) for field in ("command", "cwd", "url"))
    yield from ((f"args[{position}]", flat(argument)) for position, argument in enumerate(draft.args))
    yield from ((f"env.{shown(name)}", flat(value)) for name, value in draft.env.items())
