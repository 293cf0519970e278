"""For any stored server, its masked form stands for exactly what is stored, and two edits of it merge or conflict."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcp_operator.manage.editing.errors import EditError, FieldError
from mcp_operator.manage.editing.fields import with_defaults
from mcp_operator.manage.editing.three_way import merge_edit
from mcp_operator.panel.dsh.merging import merge
from mcp_operator.panel.dsh.settings import Settings
from mcp_operator.panel.page.form import BLANK, RowForm

PIECES = ["--token", "--key=", "***", "/…", "https://", "u:p@", "a.test", "/path", "cred:a/b", "${env:X}", "${cred:"]
text = st.lists(st.sampled_from([*PIECES, " ", "~", str(Path.home())]) | st.text(max_size=4), max_size=4).map("".join)
pairs = st.dictionaries(st.sampled_from(["A", "TOKEN", "Authorization"]), text)
local = st.fixed_dictionaries({"command": text.filter(bool), "args": st.lists(text), "env": pairs, "cwd": text})
remote = st.fixed_dictionaries({"url": text.filter(bool), "headers": pairs, "tlsCaFile": text})
steady = settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=[HealthCheck.too_slow])


@steady
@given(local | remote)
def test_sending_back_what_was_shown_changes_nothing(spec):
    stored = Settings.of(with_defaults(spec))
    assert merge(stored, Settings.read(stored.masked().in_full()), "own") == {}


@steady
@given(local, st.booleans())
def test_a_new_argument_leaves_the_masked_ones_as_they_are(spec, in_front):
    stored = Settings.of(with_defaults(spec))
    shown, place = list(stored.masked().args), 0 if in_front else len(spec["args"])
    changes = merge(stored, Settings.read({"args": [*shown[:place], "new", *shown[place:]]}), "own")
    assert changes == {"args": [*spec["args"][:place], "new", *spec["args"][place:]]}


PROD, SCRATCH, HIDDEN = "postgres://db/prod", "postgres://db/scratch", "postgres://db/…"
FLAGGED = ["--source", PROD, "--target", SCRATCH]


@pytest.mark.parametrize(
    ("stored", "sent", "expected"),
    [
        (FLAGGED, ["--source", "new", "--target", HIDDEN], ["--source", "new", "--target", SCRATCH]),
        (FLAGGED, ["--target", HIDDEN], ["--target", SCRATCH]),
        (FLAGGED, ["--target", HIDDEN, "--source", HIDDEN], ["--target", SCRATCH, "--source", PROD]),
        (FLAGGED, ["--from", HIDDEN, "--target", HIDDEN], None),
        ([PROD, SCRATCH], [HIDDEN, HIDDEN, "-v"], [PROD, SCRATCH, "-v"]),
        ([PROD, SCRATCH], ["new", HIDDEN], None),
        (["--token", "one", "--token", "two"], ["--token", "***"], None),
    ],
)
def test_arguments_that_are_masked_alike_are_told_apart_or_refused(stored, sent, expected):
    settings = Settings.of(with_defaults({"command": "copy", "args": stored}))
    if expected:
        assert merge(settings, Settings.read({"args": sent}), "own") == {"args": expected}
    else:
        with pytest.raises(FieldError, match="give the value itself"):
            merge(settings, Settings.read({"args": sent}), "own")


@steady
@given(local, st.data())
def test_the_pages_form_keeps_every_argument_in_any_order(spec, data):
    form = RowForm.of_fields(with_defaults(spec))
    assert form.changes(form.shown, form.shown) == {}
    order = data.draw(st.permutations(range(len(spec["args"]))))[1:]
    changes = form.changes(form.shown, form.shown | {"args": [form.shown["args"][i] for i in order]})
    assert changes.get("args", spec["args"]) == [spec["args"][i] for i in order]


@pytest.mark.parametrize(
    ("mine", "theirs", "expected"),
    [
        ({"args": ["A", "b", "c"]}, {"args": ["a", "b", "c", "d"]}, {"args": ["A", "b", "c", "d"]}),
        ({"args": ["a", "b"]}, {"args": ["a", "b"]}, {"args": ["a", "b"]}),
        ({"args": ["a", "b", "c", "x"]}, {"args": ["a", "b", "c", "y"]}, "args"),
        ({"env": {}}, {"env": {"A": "a", "B": "b"}}, {"env": {"B": "b"}}),
        ({"env": {}}, {"env": {"A": "new"}}, "env"),
        ({"env": {"A": "a", "TOKEN": "for-run"}}, {"command": "other"}, "command"),
    ],
)
def test_two_edits_merge_unless_they_meet(mine, theirs, expected):
    base = BLANK | {"command": "run", "args": ["a", "b", "c"], "env": {"A": "a"}}
    if isinstance(expected, dict):
        assert merge_edit(base, base | mine, base | theirs) == base | expected
    else:
        with pytest.raises(EditError) as caught:
            merge_edit(base, base | mine, base | theirs)
        assert [each["field"] for each in caught.value.details["conflicts"]] == [expected]


def test_a_credential_doesnt_follow_a_command_from_the_operators_image_to_another():
    form = RowForm.of_fields(with_defaults({"command": "npx", "env": {"TOKEN": "s3cret-value"}}))
    with pytest.raises(FieldError, match="doesn't follow a server to a new image"):
        form.changes(form.shown, form.shown | {"image": "other:1"})
