"""A server that npx installs runs as it would under npm, with npm gone."""

import json
import subprocess

import psutil
import pytest

from mcp_operator.contract.config import StdioTarget
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.transports.npx import without_idle_npm
from mcp_operator.relay.transports.preflight import preflight
from tests.support.installs import node_env, run

PROGRAM = """#!/usr/bin/env node
const fs = require("fs");
fs.writeSync(1, "started\\n");
const seen = {args: process.argv.slice(2), env: process.env, cwd: process.cwd(), stdin: fs.readFileSync(0, "utf8")};
console.log(JSON.stringify({...seen, installed: fs.existsSync(__dirname + "/installed")}));
process.exit(7);
"""
AWKWARD = ["two words", 'it\'s "$(quoted)" `twice`', "one\ntwo", "", "--yes", "服务器"]


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npx")
    package = {"name": "tool", "version": "1.0.0", "bin": "tool.js", "scripts": {"postinstall": "touch installed"}}
    (folder / "package").mkdir()
    (folder / "package/package.json").write_text(json.dumps(package))
    (folder / "package/tool.js").write_text(PROGRAM)
    run("tar", "-czf", "tool.tgz", "package", cwd=folder)
    env = {"HOME": str(folder), "NPM_CONFIG_OFFLINE": "true", "PATH": node_env()["PATH"], "AWKWARD": "".join(AWKWARD)}

    def of(*args, **more):
        target = StdioTarget(kind="stdio", command="npx", args=args, env=more, cwd=str(folder))
        return preflight(target, env, Redactor([]))

    return of


def start(launch):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(launch.argv, executable=launch.executable, env=launch.environment, cwd=launch.cwd, **pipes)


def test_the_program_gets_what_npm_would_give_it_and_npm_is_gone(launch):
    def observe(launch):
        with start(launch) as process:
            assert process.stdout.readline() == b"started\n", process.stderr.read()
            parent = psutil.Process(process.pid)
            names = [each.name() for each in (parent, *parent.children(recursive=True))]
            seen = json.loads(process.communicate(b"first frame\n")[0])
        for variable in ("_", "SHLVL", "OLDPWD"):
            seen["env"].pop(variable, None)
        return seen | {"code": process.returncode}, any("npm" in name for name in names)

    usual = launch("-y", "file:tool.tgz", *AWKWARD)
    (ours, npm_stays), (npms, usually_stays) = observe(without_idle_npm(usual)), observe(usual)
    assert (npm_stays, usually_stays) == (False, True)
    assert ours == npms
    assert (ours["args"], ours["stdin"], ours["installed"], ours["code"]) == (AWKWARD, "first frame\n", True, 7)


def test_a_failed_install_keeps_npms_message_and_fails(launch):
    with start(without_idle_npm(launch("-y", "file:missing.tgz"))) as process:
        out, err = process.communicate()
    assert process.returncode != 0 and out == b"" and b"missing.tgz" in err


@pytest.mark.parametrize(
    ("args", "env"),
    [
        ([], {}),
        (["-c", "tool"], {}),
        (["-y", "--script-shell=bash", "tool"], {}),
        (["tool"], {"NPM_CONFIG_SCRIPT_SHELL": "bash"}),
    ],
)
def test_an_unusual_command_is_left_alone(launch, args, env):
    assert without_idle_npm(unusual := launch(*args, **env)) == unusual
