"""References, credentials, names and digests."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_operator.api.credentials import looks_like_credential, mask_args, mask_url
from mcp_operator.api.digests import tool_digest, tools_digest
from mcp_operator.api.names import generated_name
from mcp_operator.api.references import Credential, Variable, escape, parse_argument, parse_value

seeded = settings(derandomize=True, deadline=None, database=None)
object_names = st.from_regex(r"[a-z0-9]([-a-z0-9]{0,70}[a-z0-9])?(\.[a-z0-9]{1,80}){0,2}", fullmatch=True)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("cred:github/token", (Credential("github", "token"),)),
        ("cred:TOKEN\n", (Credential("mcp-credentials", "TOKEN"),)),
        ("env:HOME", (Variable("HOME"),)),
        ("Bearer ${cred:a/b}", ("Bearer ", Credential("a", "b"))),
        ("${env:A}${env:B}/c", (Variable("A"), Variable("B"), "/c")),
        ("$${env:A}", ("${env:A}",)),
        ("${HOME} ${input:x} $5", ("${HOME} ${input:x} $5",)),
        ("env:prod,team:a", ("env:prod,team:a",)),
        ("", ()),
    ],
)
def test_references_are_found_and_the_rest_is_text(text, parts):
    assert parse_value(text) == parts


def test_a_bare_reference_in_args_is_text():
    assert parse_argument("env:HOME") == ("env:HOME",)


@pytest.mark.parametrize("text", ["cred:", "cred:GitHub/token", "Bearer ${cred:a/b/c}"])
def test_a_mistyped_reference_is_an_error_and_not_text(text):
    with pytest.raises(ValueError, match="cred:SECRET/KEY"):
        parse_value(text)


@seeded
@given(st.lists(st.sampled_from(["$", "{", "}", "${", "env:A", "cred:a/b", "x"]), min_size=1).map("".join))
def test_escaped_text_reads_back_as_itself(text):
    assert parse_argument(escape(text)) == (text,)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("GITHUB_TOKEN", "anything", True),
        ("X-Api-Key", "anything", True),
        ("ANY", "ghp_0123456789abcdefghij", True),
        ("DATABASE", "postgresql://app:pw@db/app", True),
        ("", "https://a.test/mcp?key=abcdef", True),
        ("TOKEN_FILE", "token.txt", False),
        ("MAX_TOKENS", "100000", False),
        ("USE_AUTH", "true", False),
        ("TZ", "Asia/Tokyo", False),
        ("", "@modelcontextprotocol/server-github", False),
        ("AWS_SECRET_ACCESS_KEY", "/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", True),
        ("GOOGLE_CREDENTIALS", "/Users/Shared/Secrets/google", False),
        ("MYSQL_PASS", "1234", True),
        ("TOKEN_LIMIT", "1234", False),
        ("TOKEN_LIMIT", "100000", False),
        ("CREDENTIALS_PROFILE", "dev", False),
        ("DB_PW", "winter", True),
        ("MNEMONIC", "abandon ability able about", True),
        ("PASSWORD", "/xy9!kq2", True),
        ("", "root:s3cret@tcp(db:3306)/orders", True),
        ("", "scott/tiger@db:1521/orders", True),
        ("", "scott/tiger@//db/orders", True),
        ("", "mcp/fetch@sha256:1521", False),
        ("", "@scope/server@1.2.3", False),
        pytest.param("", "a://b?c=" * 5000, False, id="URLs nested in each other's queries"),
        ("", "https://a.test/?next=https://b.test/?key=abcdef", True),
        ("SLACK_URL", "https://hooks.slack.com/services/T0/B0/abc", True),
        pytest.param("A", " " * 10**6 + "eyJ-" * 10**5, False, id="text on which a pattern could backtrack for hours"),
    ],
)
def test_credentials_are_told_from_ordinary_text(name, value, expected):
    assert looks_like_credential(name, value) == expected


def test_only_the_credentials_in_args_are_masked():
    args = ["-y", "--token", "abc", "--api-key=abc", "--header", "Authorization: Bearer abc", "--port", "80"]
    assert mask_args(args) == [
        "-y",
        "--token",
        "***",
        "--api-key=***",
        "--header",
        "Authorization: ***",
        "--port",
        "80",
    ]


@pytest.mark.parametrize(
    ("url", "masked"),
    [
        ("https://me:p@ss@a.test:8443/x?key=1", "https://a.test:8443/…"),
        ("http://[::1]:80", "http://[::1]:80/…"),
        ("https://a.test?key=1", "https://a.test/…"),
        ("https://${cred:a/b}/mcp", "***"),
        ("postgres://app:Winter#24@db/orders", "***"),
        ("redis://:k3y/with+slash@cache:6379", "***"),
    ],
)
def test_a_masked_url_keeps_only_its_origin(url, masked):
    assert mask_url(url) == masked


@seeded
@given(object_names, object_names)
def test_generated_names_are_legal_and_distinct(one, other):
    label = generated_name(one, "mcp-server", dns_label=True)
    assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", label)
    assert len(generated_name(one, "mcp-backup-0123456789" * 3)) <= 253
    assert (label == generated_name(other, "mcp-server", dns_label=True)) == (one == other)


def test_a_name_that_fits_can_be_written_down_beforehand():
    assert generated_name("github", "mcp-server", dns_label=True) == "github-mcp-server"
    assert generated_name("1team.a", "mcp") == "1team.a-mcp"


def test_digests_never_change_and_ignore_key_order_and_meta():
    digest = tool_digest({"name": "é", "_meta": {"at": 1}, "inputSchema": {"type": "object", "a": 1}})
    assert digest == "sha256:e5221e616dbbbdb8b5dc188b2b3bf5b2ed5ed1e51e029d06f6fc64a949489286"
    assert digest == tool_digest({"inputSchema": {"a": 1, "type": "object"}, "name": "é"})
    assert tools_digest({"a": "1", "b": "2"}) == tools_digest({"b": "2", "a": "1"})
