"""Properties of the parts that do no I/O."""

import base64
import importlib.metadata
import itertools
import json
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.shared import inbound
from mcp_types import version
from yarl import URL

from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.downstream.tool_names import prefixed_names
from mcp_operator.relay.protocol import frames, headers
from mcp_operator.relay.transports.decoders import LineDecoder, SseDecoder
from mcp_operator.relay.transports.http_pool import HttpPool
from mcp_operator.relay.transports.server_messages import reply_id
from mcp_operator.relay.upstream import multiplexer

quick = settings(derandomize=True, deadline=None, max_examples=60)
secrets = st.text('QXZ/+"\\ é%&', min_size=8).filter(lambda text: len(text.strip()) >= 8)


def in_pieces(data, cuts):
    edges = [0, *sorted(cuts), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(edges)]


@quick
@given(secrets)
def test_a_secret_is_masked_in_every_spelling(secret):
    spellings = [secret, quote(secret), quote_plus(secret), json.dumps(secret)[1:-1], repr(secret)[1:-1]]
    spellings.append(base64.b64encode(secret.encode()).decode())
    for spelling in spellings:
        assert Redactor([secret])(f"<{spelling}>") == "<[redacted]>"


@quick
@given(secrets, st.text("user", max_size=5))
def test_a_secret_is_masked_inside_a_basic_credential(secret, user):
    encoded = base64.b64encode(f"{user}:{secret}".encode()).decode()
    assert len(Redactor([secret])(encoded).replace("[redacted]", "")) <= 13


@pytest.mark.parametrize(
    ("secrets", "text", "shown"),
    [
        (["abcdef", "defghi"], "abcdefghi", "[redacted]"),
        (["{\n  key-one\r\n}\n"], "{ key-one }", "{ [redacted] }"),
        (["42", "", " "], "pin 42, port 8042", "pin [redacted], port 8042"),
        (["Bearer sk-123"], "Bearer token sk-123 is invalid", "Bearer token [redacted] is invalid"),
        (
            ["postgres://app:p%40ss@db/orders"],
            "app can't open orders with p@ss",
            "app can't open orders with [redacted]",
        ),
        (["https://host/s/0a1b2c3d4e5f6a7b/mcp"], "mcp: no key 0a1b2c3d4e5f6a7b", "mcp: no key [redacted]"),
        (["https://host/mcp?v=1&key=abcdefghijklmnop"], "v 1: abcdefghijklmnop?", "v 1: [redacted]?"),
        (["https://[broken"], "at [broken", "at [broken"),
        ([], "GET https://me:pw@host:1/sk-1?k=2 failed", "GET https://host:1/… failed"),
    ],
)
def test_redaction(secrets, text, shown):
    assert Redactor(secrets)(text) == shown


def test_text_is_redacted_before_it_is_shortened():
    assert "top" not in Redactor(["top-secret-value"]).brief("x" * 15 + "top-secret-value", 20)


@quick
@given(st.lists(st.binary(max_size=30).map(lambda line: line.replace(b"\n", b""))), st.lists(st.integers(0, 200)))
def test_lines_do_not_depend_on_how_the_bytes_arrive(lines, cuts):
    got = []
    splitter = LineDecoder(20, got.append, lambda _: got.append(None))
    for piece in in_pieces(b"".join(line + b"\n" for line in lines), cuts):
        splitter.feed(piece)
    assert got == [line if len(line) <= 20 else None for line in lines]


@quick
@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(0, 80)))
def test_events_do_not_depend_on_how_the_bytes_arrive(newline, cuts):
    got = []
    events = SseDecoder(lambda *event: got.append(event), got.append)
    for piece in in_pieces(b": hi\n\nevent: a\ndata: 1\ndata:2\nid: 9\n\ndata: 3\n\n".replace(b"\n", newline), cuts):
        events.feed(piece)
    assert (got, events.last_id) == ([(b"a", b"1\n2"), (b"message", b"3")], "9")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (b'{"jsonrpc":"2.0","id":7,"result":{"id":8}}', 7),
        (b'{"result":{"id":8},"jsonrpc":"2.0","id":7}', 7),
        (b'{"id": 7, "result": {', 7),
        (b'{"jsonrpc":"2.0","method":"x","params":{"id":8}}', None),
        (b'{"jsonrpc":"2.0","id":7,"method":"x","params":{}}', None),
        (b'Received: {"jsonrpc":"2.0","method":"x","params":{"result":1},"id":7}', None),
    ],
)
def test_an_unreadable_reply_is_traced_to_its_own_request_only(text, found):
    assert reply_id(text) == found


@quick
@given(st.sets(st.tuples(st.text("a_", min_size=1, max_size=32), st.text("a_", min_size=1, max_size=70)), max_size=20))
def test_aggregate_names_are_unique_and_short(pairs):
    names = prefixed_names(pairs | {("a__a", "a"), ("a", "a__a"), ("git", "log")})
    assert len(set(names.values())) == len(names)
    assert max(map(len, names.values())) <= 64
    assert names["git", "log"] == "git__log"


@quick
@given(st.text() | st.just("=?base64?QQ==?="), st.booleans() | st.integers())
def test_headers_are_written_as_the_sdk_writes_them(text, other):
    inner = {"properties": {"b": {"type": "integer", "x-mcp-header": "B"}}}
    schema = {"properties": {"a": {"type": "string", "x-mcp-header": "A"}, "in": inner}}
    arguments = {"a": text, "in": {"b": other}}
    ours = {name: headers.wrap(headers.mirrored(arguments, path)) for name, path in headers.find_mirrors(schema)}
    assert ours == inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), arguments)
    assert headers.unwrap(ours["Mcp-Param-A"]) == text


def test_the_relay_introduces_itself_with_the_packages_version_and_runs_without_its_metadata(monkeypatch):
    assert multiplexer.IDENTITY["version"] == importlib.metadata.version("mcp-operator")
    monkeypatch.setattr(sys, "path", [])
    assert multiplexer.own_version() == "unknown"


def test_the_relay_knows_the_versions_that_the_sdk_knows():
    assert (*frames.LEGACY_VERSIONS, frames.MODERN_VERSION) == version.KNOWN_PROTOCOL_VERSIONS


@pytest.mark.parametrize(
    ("host", "proxied"),
    [
        *(("vendor.test", True), ("notcorp.test", True), ("192.0.2.1", True), ("one.test:444", True)),
        *(
            ("a.corp.test", False),
            ("x.svc", False),
            ("10.1.2.3", False),
            ("one.test:8443", False),
            ("localhost", False),
        ),
    ],
)
def test_no_proxy_is_read_as_kubernetes_reads_it(monkeypatch, host, proxied):
    monkeypatch.setenv("https_proxy", "http://proxy.test:3128")
    monkeypatch.setenv("no_proxy", "corp.test, .svc,10.0.0.0/8,one.test:8443")
    assert (HttpPool().proxy_for(URL(f"https://{host}/mcp")) is not None) == proxied
