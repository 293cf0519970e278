"""Rendering without a cluster, and generated specs to render."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from mcp_operator.api.profile import FILE_NAMES, McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.plan.namespace import plan_namespace
from mcp_operator.render.files import profile_context, render_files, row_size
from mcp_operator.render.handwritten import Layer, read_layer

GATEWAY = "http://127.0.0.1:1"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=HealthCheck)

# Each of these means something to YAML 1.1, js-yaml, JavaScript, TOML, a shell or one of the clients.
HOSTILE = [
    *("no", "y", "On", "null", "~", "true", "8080", "010", "0o17", "0b1", "1e3", "1_000", "1:30", ".inf", "2026-01-01"),
    *("!!js process.exit(7)", "__jsExpr", "{__jsExpr: process.exit(7)}", "*a", "&a", "<<", "=", "- a", "a: b", "a:"),
    *("'", '"', "\\", "' + process.exit(7) + '", "`${process.exit(7)}`", "# c", "a #c", "|", "? ", "---", "%", "@"),
    *("\n", "a\nb\n", "a\n# rev: 0\n", "\r\n", "\t", " a ", "\x1b[0m", "\x7f", "\x85", "\u2028", "\ufeff", "\uffff"),
    *("$HOME", "${HOME}", "${", "$", "\\$", "{file:/none}", "]]", '"""', "服务器", "😀"),
]


def server(name, /, **spec):
    return McpServer.model_validate({"metadata": {"name": name}, "spec": spec})


def in_agent(name, /, **spec):
    return server(name, runIn="Agent", **spec)


def plan(servers, layer=None, gateway=GATEWAY, **profile):
    site = profile_context(McpProfile(metadata={"name": "default"}, spec=profile), gateway, layer or Layer())
    return plan_namespace(servers, [site], row_size)


def render(servers, format_="dsh", hand_written="[]", gateway=GATEWAY, **profile):
    layer = read_layer(hand_written.encode())
    planned = plan(servers, layer, gateway, formats=[format_], **profile)
    return render_files(planned.profiles["default"], layer)[FILE_NAMES[format_]]


def _texts(forbidden):
    pieces = st.sampled_from(HOSTILE) | st.text(st.characters(codec="utf-8"), max_size=6)
    return (
        st.lists(pieces, max_size=3).map("".join).map(lambda text: text.translate(dict.fromkeys(map(ord, forbidden))))
    )


TEXTS = _texts("\0")
# `$${` is the one piece of a spec's text that doesn't stand for itself.
_LITERALS = TEXTS.filter(lambda text: "$${" not in text)
_VALUES = _LITERALS | st.just("env:A") | st.builds("{} ${{env:B}}{}".format, _LITERALS, _LITERALS)
_LINES = _VALUES.filter(lambda text: "\n" not in text and "\r" not in text)
_KEYS = _texts("\0=").filter(lambda key: key not in ("", "__jsExpr"))
_OPTIONS = {
    "enabled": st.booleans(),
    "toolCallTimeoutMs": st.integers(1000, 86_400_000),
    "failOnStartupError": st.booleans(),
    "reconnectEnabled": st.booleans(),
    "reconnectMaxAttempts": st.integers(1, 1_000_000),
}
SPECS = st.fixed_dictionaries(
    {"command": TEXTS.filter(bool)},
    optional={
        "args": st.lists(_VALUES.filter("env:A".__ne__), max_size=3),
        "env": st.dictionaries(_KEYS, _VALUES, max_size=3),
        "cwd": TEXTS,
        **_OPTIONS,
    },
) | st.fixed_dictionaries(
    {"url": _VALUES.filter("env:A".__ne__).map("http://127.0.0.1:1/".__add__)},
    optional={"headers": st.dictionaries(st.sampled_from(["X-A", "1", "no", "*", "|", "~"]), _LINES), **_OPTIONS},
)
_NAMES = st.sampled_from(["no", "null", "123", "1e3", "0x1", "-", "_", "A", "a", "constructor", "x" * 32])


def agent_servers(specs=SPECS):
    def build(by_name):
        return [in_agent(f"s{i}", serverName=name, **spec) for i, (name, spec) in enumerate(by_name.items())]

    return st.dictionaries(_NAMES, specs, min_size=1, max_size=3).map(build)
