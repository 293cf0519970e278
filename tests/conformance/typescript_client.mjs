// Runs exchanges with the official TypeScript client. Reads them as JSON from stdin, and prints their transcripts.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(`${process.cwd()}/`);
const { Client, SSEClientTransport, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const { mode, answers, exchanges } = JSON.parse(readFileSync(0, "utf8"));
const ABLE = { sampling: {}, elicitation: { form: {}, url: {} }, roots: {} };

function transportFor({ command, args, url, sse, token }) {
  if (command) return new StdioClientTransport({ command, args, stderr: "ignore" });
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  return new (sse ? SSEClientTransport : StreamableHTTPClientTransport)(new URL(url), { requestInit: { headers } });
}

async function run({ target, able, steps }) {
  const options = { capabilities: able ? ABLE : {}, versionNegotiation: { mode: target.legacy ? "legacy" : mode } };
  const client = new Client({ name: "differential", version: "1" }, options);
  for (const [method, answer] of able ? Object.entries(answers) : []) client.setRequestHandler(method, () => answer);
  const send = {
    "tools/call": (params) => client.callTool(params),
    "tools/list": () => client.listTools(),
    "prompts/get": (params) => client.getPrompt(params),
    "resources/read": (params) => client.readResource(params),
  };
  await client.connect(transportFor(target));
  const transcript = [];
  for (const [method, params] of steps) {
    transcript.push(await send[method](params).catch(({ code, message }) => ({ error: { code, message } })));
  }
  await client.close();
  return transcript;
}

const transcripts = [];
for (const exchange of exchanges) transcripts.push(await run(exchange));
process.stdout.write(JSON.stringify(transcripts), () => process.exit());
