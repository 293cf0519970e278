"""A secret is removed however a server re-spells it, and the text around it stays."""

import base64
import html
import io
import json
import logging
import random
import re
import textwrap
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from rich.logging import RichHandler
from rich.panel import Panel

from mcp_operator.redaction.redactor import Redactor

# No text around it has these letters, so any that is left is a leak.
SECRET = "ZQXJ" * 30 + "<ZQ&XJ>/+" + "JXQZ" * 10


def leaked(text):
    return re.findall("[ZQXJ]", text)


def logged(console):
    RichHandler(console=console).emit(logging.LogRecord("", 40, "server.py", 12, f"bad key {SECRET} given", (), None))


def boxed(console):
    console.print(Panel(f"bad key {SECRET} given"))


def raised(console):
    try:
        raise ValueError(f"bad key {SECRET} given")
    except ValueError:
        console.print_exception(extra_lines=0)


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("printer", [logged, boxed, raised])
def test_a_secret_that_rich_wraps_over_lines_is_removed(printer, terminal):
    output = io.StringIO()
    printer(Console(file=output, width=80, force_terminal=terminal))
    assert SECRET not in output.getvalue()

    shown = Redactor([SECRET])(output.getvalue())
    assert not leaked(shown)
    assert "given" in shown
    assert shown.count("\n") == output.getvalue().count("\n")


@pytest.mark.parametrize(
    "spelling",
    [
        SECRET.replace("<", r"\u003c").replace(">", r"\u003e").replace("&", r"\u0026"),  # Go
        SECRET.replace("<", r"\u003C").replace("+", r"\u002B"),  # .NET
        SECRET.replace("/", r"\/"),  # PHP
        SECRET.replace("<", r"\\u003c"),  # JSON inside JSON
        html.escape(SECRET),
        quote(SECRET, safe="").replace("%3C", "%3c"),
        base64.urlsafe_b64encode(SECRET.encode()).decode(),
    ],
)
def test_an_escaped_secret_is_removed(spelling):
    assert Redactor([SECRET])(rf"a\tb &amp; 5%20 ({spelling}) \n") == r"a\tb &amp; 5%20 ([redacted]) \n"


@pytest.mark.parametrize(
    "value",
    [
        '{"type": "service_account", "auth": {"password": "ZQXJ-pw"}}',
        json.dumps({"url": "postgres://app:ZQXJ-pw@db/orders"}),
        "Server=db;User Id=app;Password=ZQXJ-pw;",
        "Driver={SQL Server};PWD={ZQXJ-pw}",
        "host=db password='ZQXJ-pw' user=app",
        "app:ZQXJ-pw@tcp(db:3306)/orders",
        "jdbc:postgresql://db/orders?user=app&password=ZQXJ-pw",
    ],
)
def test_one_field_of_a_secret_is_removed_and_its_ordinary_words_stay(value):
    text = "app can't open orders on db as a service_account with "
    assert Redactor([value])(text + "ZQXJ-pw") == text + "[redacted]"


@pytest.mark.parametrize("url", ["https://{}@errors.test/42", "https://{}:x-oauth-basic@git.test/team/tool.git"])
def test_a_key_in_the_place_of_a_urls_user_is_removed(url):
    key = "ZQXJ4" * 6
    assert Redactor([url.format(key)])(f"unknown key {key}") == "unknown key [redacted]"


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text('ZQXJ"\\é<', min_size=12, max_size=60), st.integers(5, 40))
def test_a_secret_that_is_escaped_and_then_wrapped_is_removed(secret, width):
    text = "\n".join(textwrap.wrap(f"key {json.dumps(secret)} refused", width))
    assert not leaked(Redactor([secret])(text))


def test_each_line_of_a_large_secret_is_removed():
    source = random.Random(1)
    lines = [base64.b64encode(source.randbytes(48)).decode() for _ in range(1500)]
    redact = Redactor(["\n".join(lines)]).including("other-value")

    assert {redact(f"<{line}>") for line in lines} == {"<[redacted]>"}
    assert redact.values_only("other-value in https://host/docs") == "[redacted] in https://host/docs"
