// list_with_sdk.mjs PROJECT URL TOKEN: prints the names that the TypeScript SDK's client lists.
import { createRequire } from "node:module";

const [project, url, token] = process.argv.slice(2);
const require = createRequire(`${project}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const client = new Client({ name: "test", version: "1" });
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
const lists = [(await client.listTools()).tools, (await client.listPrompts()).prompts, (await client.listResources()).resources];
console.log(JSON.stringify(lists.flat().map((each) => each.name)));
await client.close();
