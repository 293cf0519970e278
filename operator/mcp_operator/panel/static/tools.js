// A server's tools, and the review of those that changed since they were approved.

import { post, read } from "./api.js";
import { openDialog } from "./dialog.js";
import { diff } from "./diff.js";
import { button, count, fill, h, loading, notice, toast } from "./dom.js";
import { tryTool } from "./trying.js";

function tool(row, definition) {
  const { name, description, schema, withheld, calledAs } = definition;
  const canCall = !withheld && calledAs && row.state === "ok";
  const renamed = calledAs !== name && h("span.badge", calledAs ? `As ${calledAs}` : "Name given to another");
  const summary = h("summary", h("code", name), renamed, withheld && h("span.badge.warn", "Withheld"), h("span.quiet", description));
  const node = h("details.tool", summary, canCall && button("Try it", () => tryTool(row, definition), ".small"));
  // Schemas are most of the text, so each is drawn when it is first opened.
  node.addEventListener("toggle", () => node.append(h("pre.code", { tabIndex: 0 }, schema)), { once: true });
  return node;
}

export function toolList(row) {
  const draw = ({ tools }) => (tools.length ? tools.map((each) => tool(row, each)) : h("p.quiet", "It offers no tools."));
  return loading(read(row.scope, "tools", { server: row.resource }), draw, "div.tools");
}

function review(row, { changes, pinned }) {
  const change = ({ name, kind, lines, note }) =>
    h("section", h("h3", h("code", name), h("span.badge", kind)), note && h("p.quiet", note), lines.length > 0 && diff(lines));
  const command = h("code", `kubectl mcp tools ${row.resource} --pin`);
  return [
    pinned && notice("warn", "These tools are approved in Git", h("p", "Replace tools.approved with the output of ", command, ".")),
    changes.length ? changes.map(change) : h("p", "Nothing differs from the approved tools any more."),
  ];
}

export function reviewTools(row, allowed) {
  const shown = h("div.stack");
  let reviewed;

  async function load() {
    submit.disabled = true;
    fill(shown, h("p.quiet", "Loading…"));
    try {
      reviewed = await read(row.scope, "tools", { server: row.resource });
      fill(shown, review(row, reviewed));
      submit.disabled = !allowed || reviewed.pinned || !reviewed.changes.length;
    } catch (error) {
      fill(shown, h("p.quiet", error.message));
    }
  }

  async function accept() {
    try {
      await post(row.scope, "accept-tools", { server: row.resource, digest: reviewed.digest });
    } catch (error) {
      await load();
      throw error;
    }
    toast(`Accepted ${count(reviewed.changes.length, "change")} to the tools of ${row.serverName}.`);
  }

  const { submit } = openDialog({
    title: `Tool changes in ${row.serverName}`,
    scope: row.scope,
    body: [h("p.quiet", "Agents follow what a tool says about itself. Accept approves what is shown here, and no later change."), shown],
    label: "Accept",
    wide: true,
    action: accept,
  });
  load();
}
