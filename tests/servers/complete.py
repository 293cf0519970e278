"""A server on the official SDK with everything that the official conformance suite asks for, by the suite's names.

Over stdio it keeps to one era, so that a relay in front of it can be tried in all four pairings.
"""

import argparse
import base64
import json
import warnings

import anyio
from mcp import MCPError, types
from mcp.server import runner
from mcp.server.lowlevel import NotificationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server
from mcp.shared.message import ServerMessageMetadata

LEGACY, MODERN = "2025-11-25", "2026-07-28"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA="
IMAGE = types.ImageContent(data=PNG, mime_type="image/png")
ROOTS = types.ListRootsRequest()
ANSWER_TYPES = {
    "elicitation/create": types.ElicitResult,
    "sampling/createMessage": types.CreateMessageResult,
    "roots/list": types.ListRootsResult,
}

server = MCPServer("complete", version="1.0.0", log_level="WARNING")
lowlevel = server._lowlevel_server
Reply = str | types.InputRequiredResult


def tool(function):
    server.add_tool(function, description=function.__name__.replace("_", " "), structured_output=False)


def prompt(function):
    server.prompt(description=function.__name__.replace("_", " "))(function)


def embedded(uri):
    return types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, mime_type="text/plain", text="Embedded"))


def form(message, **properties):
    schema = {"type": "object", "properties": properties or {"name": {"type": "string"}}}
    return types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))


def sample(text):
    message = types.SamplingMessage(role="user", content=types.TextContent(text=text))
    return types.CreateMessageRequest(params=types.CreateMessageRequestParams(messages=[message], max_tokens=100))


async def ask(ctx, *rounds, stateful=False) -> Reply:
    """Puts each round of questions to the client in its era's way, and returns the last answers as text."""
    if ctx.protocol_version != MODERN:
        for questions in rounds:
            answers = {key: await _send(ctx, question) for key, question in questions.items()}
    else:
        number = int(ctx.request_state or 0)
        answers = ctx.input_responses or {}
        number += rounds[number].keys() <= answers.keys()
        if number < len(rounds):
            state = str(number) if stateful else None
            return types.InputRequiredResult(input_requests=rounds[number], request_state=state)
    return "state-ok " * stateful + " ".join(answer.model_dump_json() for answer in answers.values())


async def _send(ctx, question):
    related = ServerMessageMetadata(related_request_id=ctx.request_context.request_id)
    return await ctx.session.send_request(question, ANSWER_TYPES[question.method], metadata=related)


@tool
def test_simple_text():
    return "Some text"


@tool
def test_image_content():
    return IMAGE


@tool
def test_audio_content():
    return types.AudioContent(data=WAV, mime_type="audio/wav")


@tool
def test_embedded_resource():
    return embedded("test://embedded-resource")


@tool
def test_multiple_content_types():
    return ["Some text", IMAGE, embedded("test://mixed-content-resource")]


@tool
def test_error_handling():
    raise ToolError("This tool always fails")


@tool
async def test_tool_with_logging(ctx: Context):
    for step in ("started", "working", "finished"):
        await ctx.info(step)
        await anyio.sleep(0.05)
    return "Logged"


@tool
async def test_logging_tool(ctx: Context):
    await ctx.info("only for a client that asked for logs")
    return "Logged"


@tool
async def test_tool_with_progress(ctx: Context):
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await anyio.sleep(0.05)
    return "Finished"


@tool
async def test_sampling(prompt: str, ctx: Context) -> Reply:
    return await ask(ctx, {"answer": sample(prompt)})


@tool
async def test_elicitation(message: str, ctx: Context) -> Reply:
    return await ask(ctx, {"user": form(message, username={"type": "string"}, email={"type": "string"})})


@tool
async def test_elicitation_sep1034_defaults(ctx: Context) -> Reply:
    question = form(
        "Check the defaults",
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    )
    return await ask(ctx, {"defaults": question})


@tool
async def test_elicitation_sep1330_enums(ctx: Context) -> Reply:
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]
    question = form(
        "Choose",
        untitledSingle=plain,
        titledSingle={"type": "string", "oneOf": titled},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        untitledMulti={"type": "array", "items": plain},
        titledMulti={"type": "array", "items": {"anyOf": titled}},
    )
    return await ask(ctx, {"choices": question})


@tool
async def test_input_required_result_elicitation(ctx: Context) -> Reply:
    return await ask(ctx, {"user_name": form("Your name?")})


@tool
async def test_streaming_elicitation(ctx: Context) -> Reply:
    return await ask(ctx, {"user_name": form("Your name?")})


@tool
async def test_input_required_result_sampling(ctx: Context) -> Reply:
    return await ask(ctx, {"capital_question": sample("The capital of France?")})


@tool
async def test_input_required_result_list_roots(ctx: Context) -> Reply:
    return await ask(ctx, {"client_roots": ROOTS})


@tool
async def test_input_required_result_request_state(ctx: Context) -> Reply:
    return await ask(ctx, {"confirm": form("Sure?", ok={"type": "boolean"})}, stateful=True)


@tool
async def test_input_required_result_tampered_state(ctx: Context) -> Reply:
    return await ask(ctx, {"confirm": form("Sure?", ok={"type": "boolean"})}, stateful=True)  # the SDK seals the state


@tool
async def test_input_required_result_multiple_inputs(ctx: Context) -> Reply:
    questions = {"user_name": form("Your name?"), "greeting": sample("Greet me"), "client_roots": ROOTS}
    return await ask(ctx, questions, stateful=True)


@tool
async def test_input_required_result_multi_round(ctx: Context) -> Reply:
    first, second = form("Your name?"), form("A colour?", color={"type": "string"})
    return await ask(ctx, {"step1": first}, {"step2": second}, stateful=True)


@tool
async def test_input_required_result_capabilities(ctx: Context) -> Reply:
    questions = {"sampling": sample("Greet me"), "elicitation": form("Your name?")}
    declared = ctx.client_capabilities
    return await ask(ctx, {key: each for key, each in questions.items() if getattr(declared, key, None) is not None})


@tool
def test_missing_capability(ctx: Context):
    if getattr(ctx.client_capabilities, "sampling", None) is None:
        needs = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "This tool needs sampling", needs)
    return "Sampling was declared"


@tool
async def test_trigger_tool_change(ctx: Context):
    server.add_tool(lambda: "New", name=f"added_{len(await server.list_tools())}", description="A new tool")
    await (ctx.notify_tools_changed() if ctx.protocol_version == MODERN else ctx.session.send_tool_list_changed())
    return "Changed"


@tool
async def test_trigger_prompt_change(ctx: Context):
    server.prompt(f"added_{len(await server.list_prompts())}", description="A new prompt")(lambda: "New")
    await (ctx.notify_prompts_changed() if ctx.protocol_version == MODERN else ctx.session.send_prompt_list_changed())
    return "Changed"


@prompt
def test_simple_prompt():
    return "A prompt"


@prompt
def test_prompt_with_arguments(arg1: str, arg2: str):
    return f"A prompt about {arg1} and {arg2}"


@prompt
def test_prompt_with_embedded_resource(resourceUri: str):
    return [{"role": "user", "content": embedded(resourceUri)}, "Read that"]


@prompt
def test_prompt_with_image():
    return [{"role": "user", "content": IMAGE}, "Look at that"]


@prompt
async def test_input_required_result_prompt(ctx: Context) -> Reply:
    return await ask(ctx, {"user_context": form("Which context?", context={"type": "string"})})


@server.resource("test://static-text", description="Text", mime_type="text/plain")
@server.resource("test://watched-resource", description="For subscribing to", mime_type="text/plain")
def text():
    return "Some text"


@server.resource("test://static-binary", description="An image", mime_type="image/png")
def binary():
    return base64.b64decode(PNG)


@server.resource("test://template/{id}/data", description="By id", mime_type="application/json")
def template(id: str):
    return json.dumps({"id": id})


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[f"{argument.value}is"])


async def acknowledge(ctx, params):
    return types.EmptyResult()


lowlevel.add_request_handler("logging/setLevel", types.SetLevelRequestParams, acknowledge)
lowlevel.add_request_handler("resources/subscribe", types.SubscribeRequestParams, acknowledge)
lowlevel.add_request_handler("resources/unsubscribe", types.UnsubscribeRequestParams, acknowledge)


async def serve_stdio(era):
    async with stdio_server() as streams:
        if era == MODERN:  # the SDK has no public way to refuse the old era
            await runner._serve_modern_stream(lowlevel, *streams, lifespan_state={}, raise_exceptions=False)
        else:
            options = lowlevel.create_initialization_options(NotificationOptions(True, True, True))
            await runner.serve_loop(lowlevel, *streams, lifespan_state={}, init_options=options)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # half of what the old era's suite asks for is deprecated in the new
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--era", choices=[LEGACY, MODERN], default=MODERN)
    parser.add_argument("--port", type=int, help="serve both eras over HTTP instead")
    flags = parser.parse_args()
    if flags.port:
        server.run("streamable-http", host="127.0.0.1", port=flags.port)
    else:
        anyio.run(serve_stdio, flags.era)
