"""The gateway against a small model of the rules, over every route, era and method."""

import itertools
import json
import random

import pytest

from mcp_operator.api.tool_policy import ToolPolicy
from mcp_operator.contract.config import ServerFilters
from tests.relay.agents import Agent, until
from tests.relay.puppet import CAPABILITIES, INFO, LEGACY, MODERN
from tests.relay.stage import agent_config
from tests.support.relays import TOKEN

SERVERS = ("a", "b")
TOOLS = {"get": True, "get_all": False, "put": None, "purge": True}  # each with its readOnlyHint
DENIED_TOOL = ("b", "purge")
PROMPTS = ("plan", "review")
URIS = ("open/1", "open/2", "secret")
WHENS = {
    'args.owner == "acme"': lambda tool, args: args.get("owner") == "acme",
    'tool != "put"': lambda tool, args: tool != "put",
    "size(args) == 0": lambda tool, args: not args,
    "args.owner": lambda tool, args: args.get("owner") is True,
}
ARGUMENTS = ({}, {"owner": "acme"}, {"owner": "else"}, {"owner": True})
GLOBS = {
    "tools": ["*", "get", "get*", "p*", "absent"],
    "prompts": ["*", "plan", "rev*"],
    "resources": ["*", "a://*", "b://open/*", "a://secret", "a://open/1"],
}
BROKEN = ({"newField": True}, {"tools": []}, {"when": "nothing =="}, {"tools": None})


def fits(name, globs):
    return any(name.startswith(glob[:-1]) if glob.endswith("*") else name == glob for glob in globs)


class Model:
    def __init__(self, rules, filters):
        self.rules, self.filters = rules, filters

    def on(self, server):
        valid = (rule for rule in self.rules if not any(broken.items() <= rule.items() for broken in BROKEN))
        return [rule for rule in valid if fits(server, rule["servers"])]

    def whole(self, server):
        return any(rule.keys() == {"servers"} for rule in self.on(server))

    def tool(self, server, tool, args=None):
        """Without `args`, whether it is listed."""
        return (server, tool) != DENIED_TOOL and any(
            fits(tool, rule.get("tools", ["*"] if rule.keys() & {"readOnly", "when"} or len(rule) == 1 else []))
            and ("readOnly" not in rule or TOOLS.get(tool))
            and ("when" not in rule or args is None or WHENS[rule["when"]](tool, args))
            for rule in self.on(server)
        )

    def item(self, server, kind, name):
        own = self.filters.get(server, {}).get(kind, {})
        served = fits(name, own.get("allow", ["*"])) and not fits(name, own.get("deny", []))
        return served and (self.whole(server) or any(fits(name, rule.get(kind, [])) for rule in self.on(server)))


def random_rule(chance):
    rule = {"servers": chance.choice([["a"], ["b"], ["*"], ["c", "a"]])}
    rule |= {
        kind: chance.sample(globs, chance.randint(1, 2)) for kind, globs in GLOBS.items() if chance.random() < 0.35
    }
    if chance.random() < 0.3:
        rule["readOnly"] = True
    if chance.random() < 0.3:
        rule["when"] = chance.choice(list(WHENS))
    return rule | (chance.choice(BROKEN) if chance.random() < 0.15 else {})


def random_filters(chance):
    def one(kind):
        return {side: [chance.choice(GLOBS[kind])] for side in ("allow", "deny") if chance.random() < 0.35}

    return {each: {kind: one(kind) for kind in ("resources", "prompts")} for each in SERVERS if chance.random() < 0.5}


def canned(server):
    about = {"capabilities": CAPABILITIES | {"completions": {}}, "instructions": f"How to use {server}."}
    hints = {name: {} if hint is None else {"annotations": {"readOnlyHint": hint}} for name, hint in TOOLS.items()}
    return {
        "initialize": about | {"protocolVersion": LEGACY, "serverInfo": INFO},
        "server/discover": about | {"supportedVersions": [MODERN]},
        "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} | hints[name] for name in TOOLS]},
        "prompts/list": {"prompts": [{"name": name} for name in PROMPTS]},
        "resources/list": {"resources": [{"uri": f"{server}://{path}", "name": path} for path in URIS]},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": f"{server}://open/{{id}}", "name": "t"}]},
    }


async def check_lists(agent, route, model):
    servers = [route] if route else SERVERS

    def shown(server, name):
        return name if route else f"{server}__{name}"

    async def listed(method, key, label):
        return [each[label] for each in (await agent.request(method))["result"][key]]

    assert await agent.tools() == [shown(s, tool) for s in servers for tool in TOOLS if model.tool(s, tool)]
    prompts = [shown(s, name) for s in servers for name in PROMPTS if model.item(s, "prompts", name)]
    assert await listed("prompts/list", "prompts", "name") == prompts
    for paths, *asked in [
        (URIS, "resources/list", "resources", "uri"),
        (["open/{id}"], "resources/templates/list", "resourceTemplates", "uriTemplate"),
    ]:
        uris = [f"{s}://{path}" for s in servers for path in paths if model.item(s, "resources", f"{s}://{path}")]
        assert await listed(*asked) == uris
    for server in servers:
        assert (f"How to use {server}." in agent.greeting.get("instructions", "")) == bool(model.on(server))


def requests(route, server, model, chance):
    """Each with whether the model grants it."""
    prefix = "" if route else f"{server}__"
    for tool in (*TOOLS, *(["absent"] if server != DENIED_TOOL[0] else [])):
        args = chance.choice(ARGUMENTS)
        yield "tools/call", {"name": prefix + tool, "arguments": args}, model.tool(server, tool, args)
    for name in PROMPTS:
        granted = model.item(server, "prompts", name)
        yield "prompts/get", {"name": prefix + name}, granted
        yield "completion/complete", {"ref": {"type": "ref/prompt", "name": prefix + name}}, granted
    for uri in (f"{server}://{path}" for path in URIS):
        granted = model.item(server, "resources", uri)
        yield "resources/read", {"uri": uri}, granted
        yield "completion/complete", {"ref": {"type": "ref/resource", "uri": uri}}, granted
    yield "vendor/anything", {}, bool(route) and model.whole(server)


async def may_subscribe(agent, uri):
    if agent.era == LEGACY:
        return "result" in await agent.request("resources/subscribe", {"uri": uri})
    async with agent.post(
        agent.frame("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}})
    ) as sent:
        return sent.content_type == "text/event-stream"


async def check_requests(stage, agent, route, model, chance):
    for server in [route] if route else SERVERS:
        other = "b" if server == "a" else "a"
        wanted, mark = set(), f"{chance.random()}"
        for number, (method, params, granted) in enumerate(requests(route, server, model, chance)):
            reply = await agent.request(method, params | {"mark": [mark, number]})
            is_served = "result" in reply and not reply["result"].get("isError")
            uri = params.get("uri") or params.get("ref", {}).get("uri")
            if not route and uri and not granted and is_served:  # nobody lists it, and the other server may be asked
                assert (reply["result"]["from"], model.item(other, "resources", uri)) == (other, True)
            else:
                assert is_served == bool(granted), (method, params, reply)
            wanted |= {number} if granted else set()
        marks = (frame.get("params", {}).get("mark", [0]) for frame in stage.journal(name=server))
        assert {each[1] for each in marks if each[0] == mark} == wanted
        uri = f"{server}://{chance.choice(URIS)}"
        if route or not model.item(other, "resources", uri):
            assert await may_subscribe(agent, uri) == model.item(server, "resources", uri)


async def check_search(stage, era, token, model, chance):
    agent = await Agent(stage.http, f"{stage.origin}/search/mcp", token, era).connect()
    for server, tool in itertools.product(SERVERS, TOOLS):
        name, args = f"{server}__{tool}", chance.choice(ARGUMENTS)
        found = (await agent.call("find_tools", query=name, limit=50))["result"]["structuredContent"]["tools"]
        assert all(model.tool(*each["name"].split("__")) for each in found)
        assert (name in [each["name"] for each in found]) == bool(model.tool(server, tool))
        reply = await agent.call("call_tool", name=name, arguments=args)
        assert ("pid" in reply.get("result", {})) == bool(model.tool(server, tool, args))


async def check_notifications(stage, agent, route, model):
    """An update may name a part of what was subscribed to, and is still judged by its own URI."""
    uris = [f"{route}://{path}" for path in URIS]
    granted = [uri for uri in uris if model.item(route, "resources", uri)]
    sender = await stage.agent(route)
    updates = [{"notify": {"method": "notifications/resources/updated", "params": {"uri": uri}}} for uri in uris]
    whole = [f"{route}://open"] if model.item(route, "resources", f"{route}://open") else []
    async with agent.listening(*granted, *whole):
        agent.heard.clear()
        await sender.play(*updates, tool="get")
        await until(lambda: len(agent.told("notifications/resources/updated")) >= len(granted))
        await agent.tools()
    assert [each["uri"] for each in agent.told("notifications/resources/updated")] == granted


@pytest.mark.parametrize("seed", range(4))
async def test_nothing_is_listed_completed_read_or_called_that_the_model_refuses(stage, seed):
    chance = random.Random(seed)
    for server in SERVERS:
        (stage.folder / f"{server}.json").write_text(json.dumps(canned(server)))
    eras = chance.sample([LEGACY, MODERN], 2)
    await stage.serve(a=stage.puppet(eras[0]), b=stage.puppet(eras[1], name="b", tools=ToolPolicy(deny=["purge"])))
    for _ in range(6):
        rules, filters = [random_rule(chance) for _ in range(chance.randint(1, 3))], random_filters(chance)
        served = {server: ServerFilters(**each) for server, each in filters.items()}
        stage.admit({"one": agent_config("one", *rules)}, filters=served)
        token = TOKEN if chance.random() < 0.15 else "one"
        model = Model([{"servers": ["*"]}] if token == TOKEN else rules, filters)
        print(token, rules, filters)
        await check_search(stage, chance.choice(eras), token, model, chance)
        for route, era in itertools.product((*SERVERS, None), (LEGACY, MODERN)):
            for server in SERVERS:
                (stage.folder / f"{server}.journal").write_text("")
            agent = await stage.agent(route, era, token=token)
            await check_requests(stage, agent, route, model, chance)  # first, so that no list has prepared the way
            await check_lists(agent, route, model)
            if route:
                await check_notifications(stage, agent, route, model)
