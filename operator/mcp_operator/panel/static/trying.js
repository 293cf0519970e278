// A form that calls one tool through the gateway, with a field for each of its parameters.

import { post, read } from "./api.js";
import { openDialog } from "./dialog.js";
import { count, duration, fill, h, notice } from "./dom.js";
import { choice, field, VERBATIM } from "./fields.js";

/** Its `value()` is JSON text, or blank to leave it out. Text needs no quotes where the parameter takes text. */
function parameter({ name, description, required, takesText, options }) {
  const blank = h("option", { value: "" });
  const control = options.length
    ? h("select", blank, options.map(([value, label]) => h("option", { value }, label)))
    : h("textarea", { ...VERBATIM, rows: 1, placeholder: takesText ? "" : "JSON" });
  function value() {
    if (takesText && !options.length) return (control.value || required) && JSON.stringify(control.value);
    try {
      return control.value.trim() && (JSON.parse(control.value), control.value);
    } catch {
      throw new Error(`The value of ${name} isn't JSON. Write a number, true, false, [...], {...} or "text".`);
    }
  }
  return { name, ...field(required ? name : `${name} (optional)`, description, control, { value }) };
}

function result({ text, isError, seconds, leftOut }) {
  return notice(
    isError ? "bad" : "accent",
    `${isError ? "The result is an error" : "The result"}, after ${duration(seconds)}`,
    text ? h("pre", text) : h("p.quiet", "It is empty."),
    leftOut > 0 && h("p.quiet", `${count(leftOut, "more character")} left out. kubectl mcp call prints all of it.`),
  );
}

export async function tryTool(row, tool) {
  // Someone who may not list McpAgents can still use the shared token.
  const { agents, sharedToken } = await read(row.scope, "agents").catch(() => ({ agents: [], sharedToken: true }));
  const usable = agents.filter((agent) => agent.hasToken).map(({ name }) => [name, `McpAgent ${name}`]);
  const caller = choice("Call as", Object.fromEntries([...(sharedToken ? [["", "The shared token"]] : []), ...usable]));
  if (sharedToken) caller.set("");
  const parameters = tool.parameters.toSorted((a, b) => b.required - a.required).map(parameter);
  const answer = h("div", { role: "status" });

  async function call() {
    if (!caller.control.length) throw new Error("This profile has no shared token, and no McpAgent whose token the panel can get.");
    fill(answer);
    const given = parameters.map((each) => [each.name, each.value()]).filter(([, json]) => json);
    const json = `{${given.map(([name, value]) => `${JSON.stringify(name)}: ${value}`).join(", ")}}`;
    fill(answer, result(await post(row.scope, "call", { server: row.resource, tool: tool.calledAs, agent: caller.value(), arguments: json })));
    answer.scrollIntoView({ block: "nearest" });
    return false;
  }

  openDialog({
    title: `Try ${tool.name} of ${row.serverName}`,
    scope: row.scope,
    body: [
      h("p.quiet", tool.readOnly ? "This is a real call. The server marks this tool as read-only." : "This is a real call, and may change or delete data."),
      caller.node,
      parameters.map((each) => each.node),
      answer,
    ],
    label: "Call",
    action: call,
  });
}
