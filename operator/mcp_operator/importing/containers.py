"""`docker run IMAGE` becomes `image`: a server's pod has no Docker to call."""

import re
from collections.abc import Iterator

from mcp_operator.api.references import VARIABLE_NAME, Template, Variable
from mcp_operator.importing.draft import Draft, after, flat, head, shown
from mcp_operator.importing.wrappers import program

# Every other flag of `docker run` takes a value.
_SWITCH = re.compile(
    r"-[itdqP]+|--(interactive|tty|rm|init|detach|quiet|privileged|read-only|publish-all|no-healthcheck|sig-proxy"
    r"|oom-kill-disable|disable-content-trust|use-api-socket)"
)
# A pod does these by itself, or has no use for them.
_NEEDLESS = re.compile(r"-[itq]+|--(interactive|tty|rm|init|quiet|name|pull|platform|label|sig-proxy)|-l")
_ATTACHED_VALUE = re.compile(r"(--[\w-]+|-[A-Za-z])=|(-[A-Za-z])(?=.)")


def unwrap_docker_run(draft: Draft) -> None:
    arguments = draft.args[1:] if draft.args[:1] == [("container",)] else draft.args
    if program(draft.command) not in ("docker", "podman", "nerdctl"):
        return
    if arguments[:1] != [("run",)]:
        draft.block("A server's pod has no Docker. Set image instead, or runIn: Agent.")
        return
    outer_env, words = draft.env, iter(arguments[1:])
    draft.command, draft.env, draft.cwd = (), {}, ()
    for word in words:
        if not head(word).startswith("-"):
            _set_image(draft, word)
            break
        _apply_flag(draft, *_flag(word, words), outer_env)
    draft.args = list(words)
    for name in sorted(outer_env.keys() - draft.env.keys()):
        draft.note(f"env.{shown(name)} is left out: no -e passed it on to the container.")
    if "image" not in draft.settings:
        draft.block("Its docker run names no image. Set image.")


def _set_image(draft: Draft, image: Template) -> None:
    draft.settings["image"] = flat(image)
    if flat(image) != head(image):
        draft.block("image can't hold a variable. Write the image's name there.")


def _flag(word: Template, rest: Iterator[Template]) -> tuple[str, Template]:
    text = flat(word)
    if _SWITCH.fullmatch(text):
        return text, ()
    if attached := _ATTACHED_VALUE.match(text):
        return attached[1] or attached[2], after(word, attached.end())
    return text, next(rest, ())


def _apply_flag(draft: Draft, flag: str, value: Template, outer_env: dict[str, Template]) -> None:
    if flag in ("-e", "--env"):
        name, assigned, _ = head(value).partition("=")
        inherited = (Variable(name),) if re.fullmatch(VARIABLE_NAME, name) else ()
        draft.env[name] = after(value, len(name) + 1) if assigned else outer_env.get(name, inherited)
    elif flag == "--entrypoint":
        draft.command = value
        if not flat(value):
            draft.block("An empty --entrypoint isn't carried over. Move the first of args to command.")
    elif flag in ("-w", "--workdir"):
        draft.cwd = value
    elif flag == "--read-only":
        if value != ("false",):
            container = {"name": "server", "securityContext": {"readOnlyRootFilesystem": True}}
            draft.settings["podTemplate"] = {"spec": {"containers": [container]}}
    elif not _NEEDLESS.fullmatch(flag):
        field = "envFrom" if flag == "--env-file" else "podTemplate"
        draft.block(f"docker run's {shown(flag)} isn't carried over. Say the same in {field}, if it is needed.")
