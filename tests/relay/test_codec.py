"""A payload leaves the relay as it came, whatever its size."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import from_json

from mcp_operator.api.digests import tool_digest
from mcp_operator.relay.protocol.arguments import judged_arguments
from mcp_operator.relay.protocol.codec import LARGE_BYTES, Raw, decode, encode, parsed
from mcp_operator.relay.protocol.frames import RpcError, member

NUMBERS = "[1.123456789012345678,12345678901234567.89,1e400,1E-400,1.10,-0,-0.0,1180591620717411303425]"
PADDING = "x" * LARGE_BYTES

texts = st.text(st.characters() | st.sampled_from("\ud83d\ude00\\udD8\n"))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars | st.just(PADDING), lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=10
)
sizes = pytest.mark.parametrize("padding", ["", PADDING], ids=["small", "large"])


def call(arguments):
    return decode(b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"arguments":%b}}' % arguments.encode())


@settings(derandomize=True, deadline=None, max_examples=200)
@given(values, st.sampled_from([None, 1]), st.sampled_from(["result", "error", "other"]), st.booleans())
def test_any_json_comes_out_as_it_went_in_and_on_one_line(value, indent, key, in_batch):
    frame = {"id": 1, key: {"value": value}}
    text = json.dumps([frame] if in_batch else frame, indent=indent)
    decoded = decode(text.encode())
    assert json.loads(encode(decoded)) == parsed(decoded) == json.loads(text)
    member((decoded[0] if in_batch else decoded)[key], "value")
    assert json.loads(encode(decoded)) == json.loads(text)
    assert b"\n" not in encode(decoded)


@sizes
@pytest.mark.parametrize("odd", ["", "\\ud83d"])
@pytest.mark.parametrize("numbers", [NUMBERS, NUMBERS.replace("-0,", "")])
def test_numbers_keep_their_spelling(padding, odd, numbers):
    text = f'{{"id":1,"result":{{"a":{numbers},"b":{{"c":{numbers},"d":"{padding}{odd}"}},"e":1.50}}}}'.encode()
    assert encode(decode(text)) == encode(parsed(decode(text))) == text


@sizes
@pytest.mark.parametrize("odd", ["1", "NaN"])
def test_a_tools_digest_is_that_of_its_plainly_parsed_definition(padding, odd):
    tool = f'{{"name":"a","name":"b","description":"é{padding}","enum":{NUMBERS},"default":{odd}}}'
    [listed] = parsed(decode(f'{{"id":1,"result":{{"tools":[{tool}]}}}}'.encode()))["result"]["tools"]
    assert tool_digest(listed) == tool_digest(from_json(tool))


@pytest.mark.parametrize("extra", ["", ',"vendor":1'])
@pytest.mark.parametrize("last", ["0", '"\\ud83d"', '"😀"'])
def test_a_large_result_is_not_turned_into_objects(extra, last):
    text = f'{{"id":1{extra},"result":{{"rows":[{"[1]," * 1_000_000}{last}]}}}}'.encode()
    tracemalloc.start()
    try:
        assert type(decode(text)["result"]["rows"]) is Raw
        assert tracemalloc.get_traced_memory()[1] < 6 * len(text)
    finally:
        tracemalloc.stop()


@sizes
def test_a_byte_order_mark_and_invalid_utf8_are_repaired(padding):
    text = b'\xef\xbb\xbf{"result":{"a":["caf\xe9%b"]}}' % padding.encode()
    assert json.loads(encode(decode(text)).decode()) == {"result": {"a": [f"caf\ufffd{padding}"]}}


@sizes
@pytest.mark.parametrize("broken", ["[1,]", "tru", '"\\udZZZ"', "01", '{"a"}', "[" * 100_000 + "]" * 100_000], ids=len)
def test_what_is_not_json_or_too_deep_is_refused(padding, broken):
    with pytest.raises(ValueError):
        call(f'{{"a":["{padding}",{broken}]}}')


@sizes
def test_the_server_gets_the_value_of_a_repeated_key_that_was_judged(padding):
    frame = call(f'{{"owner":"evil","o":{{"k":1,"p":"{padding}","k":2.50}},"own\\u0065r":"acme","rest":["{padding}"]}}')
    judged = judged_arguments(frame["params"], {"owner", "o", "k"})
    assert judged == {"owner": "acme", "o": {"k": 2.5, "p": padding}}
    assert type(judged["o"]["k"]) is float
    assert b'{"owner":"acme","o":{"k":2.50,"p"' in encode(frame)
    assert b"evil" not in encode(frame)
    assert type(frame["params"]["arguments"]["rest"]) is (Raw if padding else list)


@sizes
@pytest.mark.parametrize(
    "twins", ['"id":1,"ID":2', '"Id":1', '"ıd":1', '"o":{"ID":1}', '"o":[{"k":1,"\u212a":2}]', '"z":1,"Z":2']
)
def test_keys_that_differ_only_in_case_are_refused(padding, twins):
    with pytest.raises(RpcError, match="differs only in case"):
        judged_arguments(call(f'{{{twins},"p":"{padding}"}}')["params"], {"id", "o"})


@sizes
def test_arguments_that_are_not_an_object_cannot_be_judged(padding):
    assert judged_arguments({}) == {}
    with pytest.raises(RpcError, match="must be an object"):
        judged_arguments(call(f'["{padding}"]')["params"])
