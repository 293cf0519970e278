"""Callers that prove themselves with a JWT: from a real OIDC provider, or signed with keys that the gateway has."""

import asyncio
import json
import subprocess
import sys
import time

import httpx2
import jwt
import pytest
import trustme
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec
from mcp.client.auth.utils import extract_resource_metadata_from_www_auth
from mcp.shared.auth import ProtectedResourceMetadata

from mcp_operator.contract.config import JwtIdentity
from mcp_operator.relay.downstream import issuers
from tests.relay.agents import Agent, until
from tests.relay.stage import agent_config
from tests.support.oidc import OidcProvider
from tests.support.relays import relay_process
from tests.support.servers import tls_context

AUDIENCE, CLUSTER = "https://mcp.example.com", "https://cluster.invalid"
KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
ALL = {"servers": ["*"]}


def jwks(key):
    return {CLUSTER: {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "k"}]}}


def signed(key=KEY, algorithm="ES256", **changes):
    claims = {"iss": CLUSTER, "aud": [AUDIENCE], "sub": "ada", "exp": time.time() + 600} | changes
    return jwt.encode(
        {name: value for name, value in claims.items() if value is not None}, key, algorithm, {"kid": "k"}
    )


def jwt_agent(*rules, issuer=CLUSTER, claims=None, **settings):
    identity = JwtIdentity(issuer=issuer, audience=AUDIENCE, claims=claims or {})
    return agent_config("", *rules or [ALL], tokens=(), jwt=identity, **settings)


async def answer(stage, token):
    """The tools, or the status and the sentence of the refusal."""
    agent = Agent(stage.http, f"{stage.origin}/servers/a/mcp", token)
    async with agent.post(agent.frame("tools/list")) as response:
        body = await response.json()
    if response.ok:
        return [tool["name"] for tool in body["result"]["tools"]]
    return f"{response.status} {body['error']['message']}"


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with OidcProvider(tmp_path_factory.mktemp("oidc")) as running:
        yield running


@pytest.fixture(autouse=True)
def quick_fetches(monkeypatch):
    monkeypatch.setattr(issuers, "RETRY_SECONDS", 0.05)


async def test_each_kind_of_bad_token_is_refused_with_its_cause(stage, audit):
    await stage.serve(a=stage.puppet())
    stage.admit({"one": jwt_agent()}, jwks(KEY))
    bad = {
        signed(exp=time.time() - 1): "has expired",
        signed(exp=None): "no `exp`",
        signed(exp="never"): "malformed",
        signed(nbf=time.time() + 600): "not valid yet",
        signed(None, "none"): "must be signed",
        signed(json.dumps(jwks(KEY))[1:], "HS256"): "must be signed",
        signed(OTHER_KEY): "matches no key",
        f"{signed().rpartition('.')[0]}.": "matches no key",
        signed(aud="https://other.example.com"): "audience",
        signed(aud=None): "audience",
        signed(iss="https://other.invalid"): "issuer",
        "a.b.c": "not a JWT",
    }
    for token, cause in bad.items():
        refusal = await answer(stage, token)
        assert refusal.startswith("401 ") and cause in refusal
    assert await answer(stage, signed()) == ["play", "other"]
    assert [line["outcome"] for line in audit()] == ["unauthenticated"] * len(bad)


async def test_a_token_with_two_hundred_groups_is_taken(stage):
    await stage.serve(a=stage.puppet())
    stage.admit({"one": jwt_agent()}, jwks(KEY))
    assert await answer(stage, signed(groups=[f"{number:036}" for number in range(200)])) == ["play", "other"]


async def test_a_token_is_verified_once_and_holds_until_it_expires_or_its_key_is_withdrawn(stage, monkeypatch):
    verified, verify = [], issuers.Issuers.verify
    monkeypatch.setattr(issuers.Issuers, "verify", lambda *args: verified.append(args) or verify(*args))
    await stage.serve(a=stage.puppet())
    stage.admit({"one": jwt_agent()}, jwks(KEY))
    agent = await stage.agent(token=(token := signed()))
    async with agent.listening() as stream:
        await agent.play()
        assert len(verified) == 1
        stage.admit({"one": jwt_agent()}, jwks(OTHER_KEY))
        await stream
    assert "matches no key" in await answer(stage, token)
    brief = signed(OTHER_KEY, exp=time.time() + 600)
    assert await answer(stage, brief) == ["play", "other"]
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 601)
    assert "has expired" in await answer(stage, brief)


async def test_a_disabled_match_refuses_and_otherwise_the_first_by_name_wins(stage):
    await stage.serve(a=stage.puppet())
    agents = {
        "b": jwt_agent({"servers": ["a"], "tools": ["other"]}),
        "a": jwt_agent({"servers": ["a"], "tools": ["play"]}, claims={"groups": "dev", "verified": "true"}),
    }
    stage.admit(agents, jwks(KEY))
    developer = signed(groups=["ops", "dev"], verified=True)
    assert await answer(stage, developer) == ["play"]
    assert await answer(stage, signed(sub="bob", groups="developers", verified=True)) == ["other"]
    call = asyncio.create_task((await stage.agent(token=developer)).play(stage.latch()[0]))
    await until(lambda: stage.journal("tools/call"))
    stage.admit(agents | {"z": jwt_agent(claims={"sub": "ada"}, enabled=False)}, jwks(KEY))
    assert "withdrawn" in (await call)["result"]["content"][0]["text"]
    assert await answer(stage, developer) == "401 The McpAgent z is disabled."
    assert await answer(stage, signed(sub="bob")) == ["other"]


async def test_a_session_outlasts_its_token_and_follows_the_new_claims_but_not_another_subject(stage, audit):
    await stage.serve(a=stage.puppet())
    stage.admit({"one": jwt_agent({"servers": ["a"], "when": "args.team == claims.team"})}, jwks(KEY))
    pod = {"kubernetes.io": {"namespace": "team-a"}}
    agent = await stage.agent(token=signed(team="red", **pod))
    assert "pid" in (await agent.call("play", team="red"))["result"]
    agent.headers["Authorization"] = f"Bearer {signed(team='blue', **pod)}"
    assert (await agent.call("play", team="red"))["result"]["isError"]
    agent.headers["Authorization"] = f"Bearer {signed(sub='bob', team='red', **pod)}"
    assert "another caller's" in (await agent.call("play", team="red"))["error"]["message"]
    seen = [(line["agent"], line["subject"], line["namespace"]) for line in audit()]
    assert seen == [("one", subject, "team-a") for subject in ("ada", "ada", "bob")]


async def test_a_real_providers_keys_are_followed_through_rotation_and_an_outage(stage, provider, monkeypatch):
    await stage.serve(a=stage.puppet())
    stage.admit({"one": jwt_agent(issuer=provider.issuer, claims={"groups": "support"})})
    first, tools = provider.token(AUDIENCE, groups=["support"]), ["play", "other"]
    assert await asyncio.gather(*(answer(stage, first) for _ in range(5))) == [tools] * 5
    assert "audience" in await answer(stage, provider.token("https://other.example.com", groups=["support"]))
    assert "claims" in await answer(stage, provider.token(AUDIENCE, groups=["sales"]))

    provider.rotate_key(keep_old=True)
    second = provider.token(AUDIENCE, groups=["support"])
    assert [await answer(stage, each) for each in (second, first)] == [tools, tools]

    provider.rotate_key()
    third = provider.token(AUDIENCE, groups=["support"])
    provider.set(down=True)
    assert (await answer(stage, third)).startswith("503 ")
    assert await answer(stage, second) == tools
    provider.set(down=False)

    async def is_refused():
        stage.gateway._issuers.refresh([provider.issuer])
        return "matches no key" in await answer(stage, second)

    monkeypatch.setattr(issuers, "REFRESH_SECONDS", 0)
    await until(is_refused)
    assert await answer(stage, third) == tools


async def test_a_refusal_leads_the_sdk_to_the_issuer(stage, provider):
    await stage.serve(a=stage.puppet())
    agents = {"one": jwt_agent(issuer=provider.issuer), "pod": jwt_agent()}
    stage.admit(agents, jwks(KEY), external_url=stage.origin)
    for route in ("/mcp", "/servers/a/mcp"):
        async with httpx2.AsyncClient(trust_env=False) as http:
            address = extract_resource_metadata_from_www_auth(await http.post(stage.origin + route, json={}))
        async with stage.http.get(address) as response:
            found = ProtectedResourceMetadata.model_validate_json(await response.read())
        assert str(found.resource) == stage.origin + route
        assert [str(each).rstrip("/") for each in found.authorization_servers] == [provider.issuer]

    stage.admit(agents, jwks(KEY), external_url=f"{AUDIENCE}/team")
    async with stage.http.get(f"{stage.origin}/.well-known/oauth-protected-resource/team/mcp") as response:
        assert (await response.json())["resource"] == f"{AUDIENCE}/team/mcp"
    stage.admit(agents, jwks(KEY), external_url=f"{AUDIENCE}:port")  # which the CRD's pattern lets through
    async with stage.http.get(address) as response:
        assert (await response.json())["resource"] == f"{AUDIENCE}:port/servers/a/mcp"
    stage.admit({"pod": agents["pod"]}, jwks(KEY), external_url=stage.origin)
    async with stage.http.get(address) as response:
        assert response.status == 404


async def test_an_issuer_with_a_private_ca_is_trusted_through_ssl_cert_file(stage, site, tmp_path, monkeypatch):
    async def serve_documents(request):
        return web.json_response({"issuer": issuer, "jwks_uri": f"{issuer}/keys"} | jwks(KEY)[CLUSTER])

    authority = trustme.CA()
    issuer = await site(serve_documents, tls_context(authority.issue_cert("127.0.0.1")))
    config = stage.admit({"one": jwt_agent(issuer=issuer)}, stopped={"a": "off"})
    assert (await answer(stage, signed(iss=issuer))).startswith("503 ")

    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    with relay_process(tmp_path, "gateway", config=config) as (_, origin):
        assert await Agent(stage.http, f"{origin}/mcp", signed(iss=issuer)).tools() == []


def test_the_relay_starts_without_the_jwt_and_cel_libraries_or_the_models_of_the_kinds():
    large = {"jwt", "cryptography", "cel_expr_python", "mcp_operator.api.server"}
    check = f"import sys, mcp_operator.relay.bridge; print(*{large} & {{*sys.modules}})"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout == "\n"
