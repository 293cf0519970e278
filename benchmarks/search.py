"""The quality, speed and size of tool search, beside plain BM25.

Each folder holds `tools.json` and `queries.csv`. The first is a list of MCP tool definitions, each with an optional
`server`, or an object that maps names to descriptions. The second has the columns `Query` and `Tool`, and a row for
each tool that answers a query.
"""

import argparse
import asyncio
import csv
import gc
import itertools
import json
import math
import random
import re
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx2
import psutil

from benchmarks import report
from mcp_operator.search.index import ToolIndex
from tests.support.relays import gateway_process, stdio_upstream
from tests.support.servers import stdio, write_tools
from tests.support.waiting import eventually

RANKS = 5
MANY = 10_000
PER_SERVER = 20
LISTED = 500


def read(folder):
    tools = json.loads((folder / "tools.json").read_bytes())
    if isinstance(tools, dict):
        tools = [{"name": name, "description": description} for name, description in tools.items()]
    answers = defaultdict(set)
    with (folder / "queries.csv").open(encoding="utf-8-sig", newline="") as rows:
        for row in csv.DictReader(rows):
            answers[row["Query"][:1000]].add(row["Tool"])
    return tools, answers


def by_server(tools):
    servers = defaultdict(list)
    for tool in tools:
        servers[tool.get("server", "")].append(tool)
    return servers


def ours(tools):
    index = ToolIndex()
    index.update(by_server(tools))
    return lambda query: [match.tool["name"] for match in index.search(query, RANKS)]


def plain_bm25(tools):
    """FTS5 with its stemmer, over each tool's name, split into words, and its description."""
    database = sqlite3.connect(":memory:")
    database.execute("CREATE VIRTUAL TABLE tools USING fts5(name UNINDEXED, text, tokenize = porter)")
    for tool in tools:
        words = re.sub("(?<=[a-z])(?=[A-Z])", " ", tool["name"])
        database.execute("INSERT INTO tools VALUES (?, ?)", (tool["name"], f"{words} {tool.get('description')}"))

    def search(query):
        any_word = " OR ".join(f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", query.lower()))) or '""'
        best = database.execute("SELECT name FROM tools WHERE tools MATCH ? ORDER BY rank LIMIT ?", (any_word, RANKS))
        return [name for (name,) in best]

    return search


def ndcg(search, answers):
    def gain(ranks):
        return sum(1 / math.log2(rank + 2) for rank in ranks)

    def score(query, right):
        found = dict.fromkeys(search(query))
        return gain(rank for rank, name in enumerate(found) if name in right) / gain(range(min(RANKS, len(right))))

    return statistics.mean(score(query, right) for query, right in answers.items())


def many_servers(tools):
    """10,000 tools, drawn from the folder's. A word is as common among them as it is there."""
    draw = random.Random(0)
    return {
        f"server{number}": [dict(tool) for tool in draw.sample(tools, PER_SERVER)]
        for number in range(MANY // PER_SERVER)
    }


async def longest_stall(work):
    """Runs `work` in a thread, as the gateway does. Returns its seconds, and the longest wait of the event loop."""
    started = last = time.perf_counter()
    task, stall = asyncio.ensure_future(asyncio.to_thread(work)), 0.0
    while not task.done():
        await asyncio.wait([task], timeout=0.001)
        stall, last = max(stall, time.perf_counter() - last), time.perf_counter()
    await task
    return last - started, stall


def at_scale(tools, answers):
    servers = many_servers(tools)
    gc.collect()
    before = psutil.Process().memory_info().rss
    index = ToolIndex()
    built, _ = asyncio.run(longest_stall(lambda: index.update(servers)))
    size = (psutil.Process().memory_info().rss - before) / report.MB
    times = []
    for query in list(answers)[:300]:
        started = time.perf_counter()
        index.search(query, RANKS)
        times.append((time.perf_counter() - started) * 1000)
    changed = servers | {"server0": servers["server1"]}
    change, stall = asyncio.run(longest_stall(lambda: index.update(changed)))
    p50, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    return index, {"p50": p50, "p95": p95, "size": size, "built": built, "change": change * 1000, "stall": stall * 1000}


def bytes_for_an_agent(tools, answers):
    """The response bodies of a real gateway with 500 tools: the list on /mcp, the list on /search/mcp, and searches."""
    shuffled = random.Random(0).sample(tools, len(tools))
    served = [
        {"inputSchema": {"type": "object"}} | tool | {"name": f"{tool['name']}_{number}"}
        for number, tool in zip(range(LISTED), itertools.cycle(shuffled))
    ]
    for tool in served:
        tool.pop("server", None)
    with tempfile.TemporaryDirectory() as folder:
        server = stdio_upstream(**stdio("--tools", write_tools(Path(folder, "tools.json"), *served)))
        with gateway_process(Path(folder), all=server) as (_, gateway), httpx2.Client(trust_env=False) as http:

            def post(path, method, **params):
                request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                headers = {"Authorization": f"Bearer {gateway.token}", "Accept": "application/json"}
                response = http.post(gateway.url + path, json=request, headers=headers, timeout=60)
                assert not response.json()["result"].get("isError"), response.text
                return response

            eventually(lambda: len(post("/mcp", "tools/list").json()["result"]["tools"]) == LISTED)
            full, listing = (len(post(path, "tools/list").content) for path in ("/mcp", "/search/mcp"))
            searches = [
                len(post("/search/mcp", "tools/call", name="find_tools", arguments={"query": query}).content)
                for query in list(answers)[:300]
            ]
    shares = [100 * (listing + search) / full for search in searches]
    return {
        "full": full,
        "listing": listing,
        "search": statistics.median_low(searches),
        "share": round(statistics.median(shares), 1),
        "largest": round(max(shares), 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--ndcg", type=float, default=0.52, help="the target for the first folder")
    options = parser.parse_args()
    report.machine()
    sets = {folder.name: read(folder) for folder in options.folders}

    scale = {name: at_scale(*data) for name, data in sets.items()}  # keeps each index, so no memory is used twice
    figures = {name: measured for name, (_, measured) in scale.items()}
    scores = {
        name: (ndcg(ours(tools), answers), ndcg(plain_bm25(tools), answers)) for name, (tools, answers) in sets.items()
    }
    report.table(
        f"nDCG@{RANKS}:",
        ["", "Tools", "Queries", "Ours", "Plain BM25"],
        [(name, *map(len, sets[name]), *(f"{score:.3f}" for score in pair)) for name, pair in scores.items()],
    )
    report.table(
        f"With {MANY:,} tools:",
        ["", "p50 ms", "p95 ms", "Index MB", "First index s", "A server's change ms", "Longest stall ms"],
        [(name, *(f"{value:.1f}" for value in measured.values())) for name, measured in figures.items()],
    )
    sizes = {name: bytes_for_an_agent(*data) for name, data in sets.items()}
    report.table(
        f"Bytes with {LISTED} tools:",
        ["", "Full list", "Search's list", "A search, median", "Both, median %", "Both, largest %"],
        [(name, *(f"{value:,}" for value in measured.values())) for name, measured in sizes.items()],
    )
    share = max(each["share"] for each in sizes.values())
    first, (score, _) = next(iter(scores.items()))
    slowest, largest, stall = (max(each[key] for each in figures.values()) for key in ("p50", "size", "stall"))
    return report.targets(
        [
            (f"nDCG@{RANKS} of at least {options.ndcg} on {first}", f"{score:.3f}", score >= options.ndcg),
            ("A search under 10 ms (median)", f"{slowest:.1f} ms", slowest < 10),
            ("The index under 50 MB", f"{largest:.0f} MB", largest < 50),
            ("A server's change holds calls up for under 10 ms", f"{stall:.1f} ms", stall < 10),
            ("The listing and one search under 5% of the full list's bytes (median)", f"{share}%", share < 5),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
