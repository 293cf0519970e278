"""What is hidden and what is made visible before people see outside text."""

import json
import unicodedata

import pytest
import tomli_w
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_operator.manage.text import diff_lines, harmless, visible
from mcp_operator.redaction.config_text import mask_lines

quick = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.mark.parametrize(
    "text",
    [
        "env:\n  WHATEVER: hunter2",
        "env: {A: plain, B: hunter2}",
        "env:\n  KEY: |\n    hunter2==\n    name: hunter2",
        "env:\n  KEY:\n    hunter2",
        "env:\n  KEY:\n    hunter2==",
        "env:\n  KEY: [hunter2]",
        "headers:\n  Cookie: first\n    hunter2",
        "args: [--password, hunter2]",
        "args:\n  - --api-key\n  - hunter2",
        'args = ["--header", "X-Anything: hunter2"]',
        'args: ["--password", "correct horse hunter2"]',
        "args: [-e, ANYTHING=hunter2]",
        "args: [postgres://me:hunter2@db/x]",
        "command: run --token=hunter2",
        "command: run --token hunter2",
        "url: https://host/hunter2?key=hunter2",
        '{"a":{"command":"x","env":{"K":"hunter2"}}}',
        '"K":\n"hunter2"',
        'K = """\nname = hunter2\n"""',
        "# ANYTHING: hunter2",
        "# the password is hunter2",
        "id: a # token hunter2",
        "hunter2",
        "command: x\nhunter2",
        "K:hunter2",
    ],
)
def test_a_credential_in_an_edit_is_hidden(text):
    masked = mask_lines(text.split("\n"))
    assert "hunter2" not in "\n".join(masked)
    assert len(masked) == text.count("\n") + 1


@pytest.mark.parametrize(
    "text",
    [
        "# edited by hand",
        "- id: mine\n  disabled: true\n  config:\n    command: npx\n    args: [-y, '@scope/server', /data]",
        '"mine": {\n  "type": "stdio",\n  "args": [\n    "--verbose"\n  ]\n},',
        '[mcp_servers.mine]\ncommand = "uvx"\ntool_timeout_sec = 60',
    ],
)
def test_the_rest_of_an_edit_stays_readable(text):
    assert mask_lines(text.split("\n")) == text.split("\n")


@quick
@given(st.text(" \n\t:=#-,\"'[]{}\\a", max_size=8), st.text(" \n\t:=#-,\"'[]{}\\a", max_size=8))
def test_no_value_of_env_shows_in_any_format(before, after):
    row = {"mine": {"args": ["x"], "env": {"K": f"{before}hunter2{after}"}}}
    written = [json.dumps(row), json.dumps(row, indent=2), tomli_w.dumps(row, multiline_strings=True)]
    written += [yaml.safe_dump(row), yaml.safe_dump(row, default_style="|")]
    for text in written:
        assert "hunter2" not in "\n".join(mask_lines(text.split("\n"))), text


def test_a_change_in_a_hidden_value_still_shows():
    old, new = ["id: a", "K: one"], ["id: a", "K: two"]
    assert diff_lines(old, new, (mask_lines(old), mask_lines(new))) == (
        "@@ -1,2 +1,2 @@",
        " id: a",
        "-K: ***",
        "+K: ***",
    )


@quick
@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_nothing_is_lost_or_left_invisible(text):
    shown = visible(json.dumps(text, ensure_ascii=False))
    assert json.loads(shown) == text
    assert all(each == " " or unicodedata.category(each)[0] not in "CZ" for each in shown)
    assert all(each in "\n\t" or unicodedata.category(each) != "Cc" for each in harmless(text))


def test_ordinary_text_is_left_alone():
    assert visible("naïve 日本語 🙂") == "naïve 日本語 🙂"
    assert harmless("👩\u200d💻\tمی\u200cروم\n") == "👩\u200d💻\tمی\u200cروم\n"
