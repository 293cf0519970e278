import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_operator.api.profile import FILE_NAMES
from mcp_operator.render.drift import detect_drift
from tests.render.rendering import SEEDED, render, server

FILES = {FILE_NAMES[name]: render([server("a", command="x")], name) for name in FILE_NAMES}
EVERY_FILE = pytest.mark.parametrize("name", FILES)


def verdict(name, text, stamps=None):
    return detect_drift(name, text.encode(), [FILES[name].stamp] if stamps is None else stamps, had_rows=True)


@EVERY_FILE
def test_an_untouched_file_is_ok(name):
    found = verdict(name, FILES[name].text)
    assert (found.reason, found.file, found.expected, found.actual) == ("ok", name, FILES[name].rev, FILES[name].rev)


@EVERY_FILE
def test_no_file_is_drift_only_if_rows_were_written(name):
    assert detect_drift(name, None, [], had_rows=False).reason == "absent"
    assert detect_drift(name, None, [], had_rows=True).reason == "missing-file"


@EVERY_FILE
@pytest.mark.parametrize("content", [b"", b"[]\n", b"{}", b"\xff\xfe\x00", b"a: '# managed-by: mcp-operator'\n"])
def test_a_file_without_the_marker_is_foreign(name, content):
    assert detect_drift(name, content, ["someone else's"], had_rows=False).reason == "foreign-file"


@EVERY_FILE
def test_a_marker_without_a_rev_is_no_rev(name):
    text = re.sub("# rev: .*\n", "", FILES[name].text)
    assert verdict(name, text, ["managed-by: mcp-operator"]).reason == "no-rev"


@EVERY_FILE
@pytest.mark.parametrize(
    "edit",
    [lambda text: text + "\n", lambda text: text.replace("\n", "\r\n"), "\ufeff".__add__, lambda text: text.rstrip()],
    ids=["blank line", "CRLF", "BOM", "no last newline"],
)
def test_even_an_invisible_edit_is_a_change(name, edit):
    found = verdict(name, edit(FILES[name].text))
    assert (found.reason, found.expected) == ("content-changed", FILES[name].rev)
    assert found.actual != found.expected


@SEEDED
@given(st.sampled_from(list(FILES)), st.data())
def test_no_edit_of_a_single_byte_goes_unnoticed(name, data):
    content = FILES[name].text.encode()
    position = data.draw(st.integers(0, len(content)))
    edited = content[:position] + data.draw(st.binary(max_size=1)) + content[position + data.draw(st.integers(0, 1)) :]
    assert (detect_drift(name, edited, [FILES[name].stamp], had_rows=True).reason == "ok") == (edited == content)


def test_what_someone_wrote_on_the_rev_line_stays_out_of_the_status():
    found = verdict("cordis.patch.yml", re.sub("# rev: .*", "# rev: my password", FILES["cordis.patch.yml"].text))
    assert (found.reason, found.expected) == ("content-changed", "")


def test_either_stamp_will_do_around_a_rename():
    old, new = FILES["claude.mcp.json"], render([], "claude")
    for text in (old.text, new.text):
        assert verdict("claude.mcp.json", text, [old.stamp, new.stamp]).reason == "ok"
