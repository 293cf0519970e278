"""What McpAgents cost: a JWT, a rule, limits and a `when`, a neighbour that floods, and a profile of 1,000."""

import asyncio
import contextlib
import json
import statistics
import sys
import time

import jwt
import psutil
from cryptography.hazmat.primitives.asymmetric import rsa

from benchmarks import report
from benchmarks.relay.contenders import ECHO, Contender
from benchmarks.relay.load import PAYLOADS, Session
from benchmarks.report import MB, progress
from mcp_operator.contract.config import AgentConfig, JwtIdentity, Token
from tests.support.relays import TOKEN, gateway_config, relay_process, stdio_upstream

SMALL, AT_ONCE, AGENTS = PAYLOADS["small"], 32, 1000
ISSUER, AUDIENCE = "https://kubernetes.default.svc", "mcp-operator.dev/bench/default"
RULE = {"servers": ["echo"], "tools": ["ech*"]}
WHEN = RULE | {"when": 'args.text != "" && size(args.text) <= 1024'}
LIMITS = {"calls_per_minute": 100_000_000, "open_calls": 1000}  # counted, and never reached
MOST = {"rule": 1.15, "when": 1.25}


def configuration(key):
    def by_jwt(name, rule):
        identity = JwtIdentity(issuer=ISSUER, audience=AUDIENCE, claims={"sub": name})
        return AgentConfig(jwt=identity, access=[rule], **LIMITS)

    agents = {f"agent-{n}": AgentConfig(tokens=[Token(value=f"token-{n}")], access=[RULE]) for n in range(AGENTS)}
    agents |= {"rule": by_jwt("rule", RULE), "when": by_jwt("when", WHEN)}
    agents["flood"] = AgentConfig(tokens=[Token(value="flood")], access=[RULE], calls_per_minute=60)
    plain = gateway_config(echo=stdio_upstream(ECHO[0], ECHO[1:]))
    keys = {ISSUER: {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)]}}
    profile = plain.profiles[""].model_copy(update={"agents": agents})
    return plain, plain.model_copy(update={"profiles": {"": profile}, "issuer_keys": keys})


async def opened(child, origin, name, token):
    session = Session(f"{origin}/servers/echo/mcp", token)
    await session.open()
    return Contender(name, [psutil.Process(child.pid)], session)


async def cpu_per_call(contender, seconds):
    before = contender.cpu_seconds()
    latencies, _ = await contender.session.run(SMALL, AT_ONCE, seconds=seconds)
    return 1000 * (contender.cpu_seconds() - before) / len(latencies)


async def cpu_targets(callers, flags):
    """Short interleaved rounds in one process. Each ratio is to the shared token's round beside it."""
    rounds = [[await cpu_per_call(each, flags.seconds / 3) for each in callers] for _ in range(4 * flags.rounds)]
    rows, targets = [], []
    for index, caller in enumerate(callers):
        ratio = statistics.median(each[index] / each[0] for each in rounds)
        rows.append([caller.name, f"{statistics.median(each[index] for each in rounds):.3f}", f"{ratio:.2f}"])
        if most := MOST.get(caller.name):
            what = "a JWT, a rule and limits" + (", with a `when`" if caller.name == "when" else "")
            targets.append((f"{what}: at most {most:.2f} times the CPU per call", f"{ratio:.2f}", ratio <= most))
    report.table(f"To a stdio server, {AT_ONCE} calls at once:", ["caller", "CPU ms per call", "ratio"], rows)
    return targets


@contextlib.asynccontextmanager
async def flooding(url):
    """From a process of its own, so that the quiet caller's clock doesn't measure it."""
    command = [sys.executable, "-m", __name__, url]
    flood = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        assert await flood.stdout.readline(), "The flood ended before it was limited."
        yield
    finally:
        flood.kill()
        await flood.wait()


async def flood(url):
    """Calls again as soon as it is refused, on every connection, for a minute at most."""
    session, is_limited = Session(url, "flood"), asyncio.Event()
    await session.open()

    def check(body, *_):
        if not is_limited.is_set() and json.loads(body)["result"].get("isError"):
            is_limited.set()
            print("limited", flush=True)

    await session.run(SMALL, AT_ONCE, seconds=60, check=check)


async def flood_target(quiet, flags):
    async def p50():
        latencies, _ = await quiet.session.run(SMALL, 1, seconds=flags.seconds * flags.rounds)
        return 1000 * statistics.median(latencies)

    alone = await p50()
    async with flooding(quiet.session.url.geturl()):
        beside = await p50()
    target = f"beside an agent that floods past its limit on {AT_ONCE} connections: at most 2 times the quiet p50"
    return target, f"{beside:.2f} ms against {alone:.2f} ms", beside <= 2 * alone


async def many_agents_target(child, origin):
    began = time.monotonic()
    for number in range(AGENTS):
        agent = await opened(child, origin, "", f"token-{number}")
        await agent.session.run(SMALL, 1, calls=1)  # raises unless the reply is right
    seconds = time.monotonic() - began
    measured = f"{seconds:.1f} s, and then {agent.memory() / MB:.0f} MB with the JWT and CEL libraries"
    return f"{AGENTS:,} McpAgents on one profile each open a session and call, within a minute", measured, seconds < 60


async def measure(folder, flags):
    """Returns the part's targets."""
    key = rsa.generate_private_key(65537, 2048)
    plain, config = configuration(key)
    progress("access: a gateway with no McpAgent")
    with relay_process(folder, "gateway", config=plain) as (child, origin):
        alone = await opened(child, origin, "shared token", TOKEN)
        await alone.session.run(SMALL, AT_ONCE, seconds=flags.seconds * flags.rounds)
        memory = alone.memory()
    progress("access: a gateway with McpAgents")
    with relay_process(folder, "gateway", config=config) as (child, origin):
        callers = [await opened(child, origin, "shared token", TOKEN)]
        for name in MOST:
            claims = {"iss": ISSUER, "aud": [AUDIENCE], "sub": name, "exp": time.time() + 3600}
            claims["kubernetes.io"] = {"namespace": "bench", "pod": {"name": "x" * 300}}  # as long as a projected token
            callers.append(await opened(child, origin, name, jwt.encode(claims, key, "RS256")))
        return [
            *await cpu_targets(callers, flags),
            await flood_target(callers[1], flags),
            await many_agents_target(child, origin),
            ("a gateway with no McpAgent: under 70 MB", f"{memory / MB:.1f} MB", memory < 70 * MB),
        ]


if __name__ == "__main__":
    asyncio.run(flood(sys.argv[1]))
