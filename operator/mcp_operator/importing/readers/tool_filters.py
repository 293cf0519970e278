"""Turns clients' lists of tools into `tools.allow` and `tools.deny`, which never admit more than the client did."""

import glob
from collections.abc import Iterable, Mapping

from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.importing.draft import MOST_ITEMS, Draft, Entry, lookup, plain

_MOST_COMPARISONS = 20_000


def limit_shared_rules(rules: int, servers: int) -> None:
    """Rules for a whole file are compared with each of its servers, so their product is limited."""
    if rules > MOST_ITEMS or rules * servers > _MOST_COMPARISONS:
        raise ReasonedError(
            Reason.INVALID_INPUT, f"{rules} rules for tools are too many for {servers} servers; split it"
        )


def allow_only(draft: Draft, globs: Iterable[str]) -> None:
    """An empty list admits no tool. In a spec it would admit all, so it becomes `deny: ["*"]`."""
    tools = draft.settings.setdefault("tools", {})
    earlier = tools.pop("allow", None)
    if allowed := [each for each in dict.fromkeys(globs) if earlier is None or each in earlier]:
        tools["allow"] = allowed
    else:
        deny(draft, ["*"])


def deny(draft: Draft, globs: Iterable[str]) -> None:
    if denied := list(globs):
        tools = draft.settings.setdefault("tools", {})
        tools["deny"] = list(dict.fromkeys([*tools.get("deny", ()), *denied]))
    if "*" in denied:
        draft.note("Its client admits none of its tools, so tools.deny hides them all.")


def read_tool_lists(entry: Entry) -> None:
    """The lists of Codex, Gemini CLI, Roo Code and Copilot."""
    if isinstance(switches := entry.peek("tools"), Mapping):
        entry.take("tools")
        deny(entry.draft, [glob.escape(name) for name, setting in switches.items() if _is_off(setting)])
        if not all(isinstance(setting, bool) for setting in switches.values()):
            entry.draft.note("The approvals in tools are left out: set them in the agent's own settings.")
    for key in ("enabled_tools", "includeTools", "tools"):
        is_given = isinstance(entry.peek(key), list)
        names = tool_names(entry, key)
        if is_given and not (key == "tools" and glob.escape("*") in names):  # Copilot's way to admit all
            allow_only(entry.draft, names)
    for key in ("disabled_tools", "excludeTools"):
        # Clients differ on whether * is a wildcard here. It denies more as one.
        deny(entry.draft, [name.replace(glob.escape("*"), "*") for name in tool_names(entry, key)])


def tool_names(entry: Entry, key: str) -> list[str]:
    """The listed names, as globs that match only themselves. Gemini CLI ignores parentheses after a name."""
    items = [item for item in entry.items(key) if key != "tools" or not _is_off(item)]
    names = [plain(lookup(item, "name") or item).partition("(")[0] for item in items]
    if not all(names):
        entry.draft.block(f"{key} has an item that isn't a tool's name. Check tools.allow and tools.deny.")
    return [glob.escape(name) for name in names if name]


def _is_off(setting: object) -> bool:
    return setting is False or lookup(setting, "enabled") is False or lookup(setting, "disabled") is True
