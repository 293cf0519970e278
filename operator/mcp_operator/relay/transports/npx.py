"""Starts an `npx` server through npx.sh. Otherwise npm stays as its idle parent, and is often the larger of the two."""

import os
import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from mcp_operator.relay.transports.preflight import Launch

_SCRIPT = str(Path(__file__).with_name("npx.sh"))
# Options that change only what is installed, and how quietly.
_SAFE_OPTION = re.compile(r"-[yq]|--(yes|quiet|silent|offline|prefer-offline|prefer-online|(package|registry)=.+)")


def without_idle_npm(launch: Launch) -> Launch:
    """Anything but npm's own npx, with a package and options that are known to be safe, is left as it is."""
    if Path(launch.executable).name != "npx":
        return launch
    arguments = launch.argv[1:]
    options = list(takewhile(_SAFE_OPTION.fullmatch, arguments))
    is_usual = (
        Path(os.path.realpath(launch.executable)).name == "npx-cli.js"
        and len(options) < len(arguments)
        and not arguments[len(options)].startswith("-")
        and not any(name.lower().replace("-", "_") == "npm_config_script_shell" for name in launch.environment)
        and all(os.access(program, os.X_OK) for program in (_SCRIPT, "/bin/sh"))
    )
    return replace(launch, executable=_SCRIPT, argv=(_SCRIPT, launch.executable, *arguments)) if is_usual else launch
