"""For any stored server, its masked form stands for exactly what is stored."""

from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcp_operator.manage.editing.merging import merge
from mcp_operator.manage.editing.settings import Settings

PIECES = ["--token", "--key=", "***", "/…", "https://", "u:p@", "a.test", "/path", "cred:a/b", "${env:X}", "${cred:"]
text = st.lists(st.sampled_from([*PIECES, " ", "~", str(Path.home())]) | st.text(max_size=4), max_size=4).map("".join)
pairs = st.dictionaries(st.sampled_from(["A", "TOKEN", "Authorization"]), text)
local = st.fixed_dictionaries({"command": text.filter(bool), "args": st.lists(text), "env": pairs, "cwd": text})
remote = st.fixed_dictionaries({"url": text.filter(bool), "headers": pairs, "tlsCaFile": text})
steady = settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=[HealthCheck.too_slow])


@steady
@given(local | remote)
def test_sending_back_what_was_shown_changes_nothing(spec):
    stored = Settings.of(spec, "a")
    assert merge(stored, Settings.read(stored.masked().in_full()), "own") == {}


@steady
@given(local, st.booleans())
def test_a_new_argument_leaves_the_masked_ones_as_they_are(spec, in_front):
    stored = Settings.of(spec, "a")
    shown, place = list(stored.masked().args), 0 if in_front else len(spec["args"])
    changes = merge(stored, Settings.read({"args": [*shown[:place], "new", *shown[place:]]}), "own")
    assert changes == {"args": [*spec["args"][:place], "new", *spec["args"][place:]]}
