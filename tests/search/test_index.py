import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_operator.search.index import ToolIndex
from mcp_operator.search.query import MAX_QUERY, QueryTooLongError


def tool(name, description="", **parameters):
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}}


SERVERS = {
    "github": [
        tool("create_issue", "Opens a ticket in a repository", milestone="The release that it belongs to"),
        tool("search", "Looks through everything"),
        tool("search_search_history", "Search for a search among past searches"),
        tool("listPullRequests", "Shows proposed changes"),
    ],
    "forecast": [tool("getweather", "Tomorrow, by city"), tool("tianqi", "查询城市的天气预报")],
    "office": [tool("honyaku", "文章を日本語に翻訳します"), tool("who_am_i", "Résumé of the account")],
}


@pytest.fixture
def index():
    index = ToolIndex()
    index.update(SERVERS)
    yield index
    index.close()


def names(index, query, limit=10, **options):
    return [match.tool["name"] for match in index.search(query, limit, **options)]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("I would like to open tickets", "create_issue"),
        ("milestone", "create_issue"),
        ("release", "create_issue"),
        ("pull request", "listPullRequests"),
        ("weather", "getweather"),
        ("北京明天的天气", "tianqi"),
        ("翻訳", "honyaku"),
        ("ｒｅｓｕｍｅ", "who_am_i"),
        ("who am I", "who_am_i"),
        (" Search ", "search"),
        ("github__search", "search"),
        ("mcp__github__search", "search"),
    ],
)
def test_the_right_tool_comes_first(index, query, first):
    assert names(index, query)[0] == first


def test_a_servers_name_finds_its_tools(index):
    assert set(names(index, "forecast")) == {"getweather", "tianqi"}


def test_hidden_tools_take_no_place_in_the_limit(index):
    assert names(index, "search", 1, visible=lambda match: match.tool["name"] != "search") == ["search_search_history"]


@pytest.mark.parametrize("query", ["ticket NOT repository", '"ticket', "description:ticket*", "NEAR(ticket", "-ticket"])
def test_search_syntax_is_text(index, query):
    assert names(index, query)[0] == "create_issue"


def test_a_long_query_is_refused(index):
    with pytest.raises(QueryTooLongError, match=str(MAX_QUERY)):
        index.search("a" * (MAX_QUERY + 1), 5)


def test_a_malformed_definition_is_found_by_its_name(index):
    odd = {"name": "odd", "title": 1, "description": ["x"], "inputSchema": {"properties": {"a": True, "\ud800": None}}}
    index.update({"s": [odd]})
    assert names(index, "odd") == ["odd"]


def test_an_equal_list_from_a_new_connection_replaces_the_old_one(index):
    """Otherwise each later search would compare the two in full, and the old one would stay in memory."""
    index.update(relisted := copy.deepcopy(SERVERS))
    assert index.search("weather", 1)[0].tool is relisted["forecast"][0]


words = st.sampled_from(["read", "write", "file", "issue", "天气", "getFile"])
tools = st.lists(st.builds(tool, words, st.lists(words).map(" ".join)), max_size=4, unique_by=lambda each: each["name"])
catalogs = st.dictionaries(st.sampled_from("abc"), tools)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(catalogs, min_size=1, max_size=4), words | st.text(max_size=30))
def test_an_updated_index_finds_what_a_new_one_does(history, query):
    updated, new = ToolIndex(), ToolIndex()
    for servers in history:
        updated.update(servers)
    new.update(history[-1])
    assert sorted(map(repr, updated.search(query, 100))) == sorted(map(repr, new.search(query, 100)))
