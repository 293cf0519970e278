"""The YAML that is read and written here, held against DSH's own parser."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mcp_operator.api.conditions import ReasonedError
from mcp_operator.render import cordis
from tests.render.rendering import SEEDED, TEXTS

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**50), 2**50) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS.filter("__jsExpr".__ne__), inner, max_size=3),
    max_leaves=8,
)


@SEEDED
@given(VALUES)
def test_what_is_written_reads_back_alike_in_dsh_in_yaml_1_1_and_here(dsh_loader, value):
    text = cordis.dump([value])
    assert dsh_loader(text=text) == yaml.safe_load(text) == cordis.load(text) == [value]


@pytest.mark.parametrize(
    "text",
    [
        "[no, yes, on, y, 010, 0o17, 0x1F, 0b11, -0x1, 1_000, 1:30, 1e3, 1., .5, -.5, 1e999]",
        "[2026-01-01, ~, NULL, True, tRUE, 0o8, +1, 1e-3]",
        "- &a {b: 1}\n- <<: *a\n- !!str 5\n- !!int '5'\n- ! 5\n- 'true'\n- 1: a\n  null: b",
        "-\n- |\n  5\n- >-\n  a\n  b",
        "[{url: https://a/b?c=d}, /a, a:b]",
    ],
)
def test_scalars_get_the_types_that_dsh_gives_them(dsh_loader, text):
    assert cordis.load(text) == dsh_loader(text=text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: [hunter2\n", "line 3, column 1: did not find expected ',' or ']'"),
        ("a: 1\na: hunter2\n", "line 2, column 1: duplicate key"),
        ("a: !js hunter2\n", "line 1, column 4: DSH can't read this tag; an expression's tag is !!js"),
        ("a: !!python/object/apply:os.getcwd hunter2\n", "line 1, column 4: DSH can't read this tag"),
        ("a: *hunter2\n", "line 1, column 4: this alias has no anchor"),
        ("a: &a [*a]\n", "line 1, column 8: this alias has no anchor"),
        ("a: 1\n---\nb: 2\n", "line 2, column 1: a second document"),
        ("é: 1\nb: hunter2\x01\n", "line 2, column 11: remove the control character"),
        ("[" * 500, "line 1, column 101: nesting passes 100 levels"),
        ("[" * 100_000, "nesting"),
        ("- &a0 x\n" + "".join(f"- &a{i + 1} [*a{i}]\n" for i in range(200)), "nesting passes 100 levels"),
        ("- &a0 x\n" + "".join(f"- &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)), "passes 4 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_gives_its_place_and_no_value(text, message):
    with pytest.raises(ReasonedError) as caught:
        cordis.load(text)
    assert message in caught.value.message
    assert "hunter2" not in caught.value.message
