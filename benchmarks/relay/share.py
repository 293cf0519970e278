"""The hop from a consumer's gateway to the owner's, beside the hop from a gateway to a bridge.

Both paths are two relays and the same stdio server. The relays' CPU is added up.
"""

import statistics
from contextlib import contextmanager

import psutil

from benchmarks import report
from benchmarks.relay.access import AT_ONCE, SMALL, cpu_per_call
from benchmarks.relay.contenders import ECHO, Contender, started
from benchmarks.relay.load import Session
from mcp_operator.contract.config import HttpTarget, ShareConfig, Upstream
from mcp_operator.contract.sharing import SHARES_PATH, share_token
from tests.support.relays import TOKEN, gateway_config, relay_process, stdio_upstream

KEY = "key-of-the-share"
WHOLE = {"namespaces": ["team-a"]}
NARROWED = WHOLE | {"tools": ["ech*"], "limits": {"callsPerMinute": 100_000_000}}


@contextmanager
def through_a_share(name, folder, rule):
    plain = gateway_config(echo=stdio_upstream(ECHO[0], ECHO[1:]))
    profile = plain.profiles[""].model_copy(update={"shares": {"echo": ShareConfig(key=KEY, rules=[rule])}})
    with relay_process(folder, "gateway", config=plain.model_copy(update={"profiles": {"": profile}})) as (owner, url):
        headers = {"Authorization": f"Bearer {share_token(KEY, 'team-a')}"}
        target = HttpTarget(kind="streamable-http", url=f"{url}{SHARES_PATH}echo", headers=headers, is_share=True)
        with relay_process(folder, "gateway", config=gateway_config(echo=Upstream(target=target))) as (child, origin):
            processes = [psutil.Process(owner.pid), psutil.Process(child.pid)]
            yield Contender(name, processes, Session(f"{origin}/servers/echo/mcp", TOKEN))


async def _round(contender, seconds):
    cpu_ms = await cpu_per_call(contender, seconds)
    latencies, _ = await contender.session.run(SMALL, 1, seconds=seconds / 3)
    return cpu_ms, 1000 * statistics.median(latencies)


async def measure(folder, flags):
    """Returns the part's targets. Each ratio is to the bridge's round beside it, as rounds are interleaved."""
    with (
        started("stdio", "gateway-to-bridge", folder, None) as bridged,
        through_a_share("a whole share", folder, WHOLE) as whole,
        through_a_share("a share with a rule and a limit", folder, NARROWED) as narrowed,
    ):
        paths = [bridged, whole, narrowed]
        for path in paths:
            await path.session.open()
            await path.session.run(SMALL, AT_ONCE, seconds=flags.seconds)
        rounds = [[await _round(path, flags.seconds / 2) for path in paths] for _ in range(4 * flags.rounds)]
    rows, targets = [], []
    for index, path in enumerate(paths):
        cpu_ms, p50_ms = map(statistics.median, zip(*(each[index] for each in rounds), strict=True))
        ratio = statistics.median(each[index][0] / each[0][0] for each in rounds)
        rows.append([path.name, f"{cpu_ms:.3f}", f"{ratio:.2f}", f"{p50_ms:.2f}"])
        if path is not bridged:
            targets.append((f"{path.name}: no more CPU per call than through a bridge", f"{ratio:.2f}", ratio <= 1))
    header = ["path", "CPU ms per call", "ratio", "p50 ms, alone"]
    report.table(f"Through two relays to a stdio server, {AT_ONCE} calls at once:", header, rows)
    return targets
