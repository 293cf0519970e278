// The list of servers, with its search and filters. It draws a page at a time, and only the rows that changed.

import { button, byId, count, h, redraw } from "./dom.js";
import { openEditor } from "./editor.js";
import { openImporter } from "./importer.js";
import { drawRow } from "./row.js";

const PAGE = 100;
const FILTERS = {
  All: () => true,
  Failing: (row) => row.state === "error",
  "Tools changed": (row) => row.toolDrift,
  Connecting: (row) => row.state === "connecting",
  Connected: (row) => row.state === "ok",
  Disabled: (row) => row.state === "disabled",
  "Hand-written": (row) => row.origin === "external",
};

const opened = new Set();
let nodes = new Map();
let overview;
let filter = "All";
let limit = PAGE;

function matching() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  return overview.servers.filter(FILTERS[filter]).filter((row) => {
    const text = [row.serverName, row.resource, row.target, row.reason, ...row.tools].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

function narrow(name = filter) {
  [filter, limit] = [name, PAGE];
  draw();
}

function drawFilters() {
  const counts = Object.entries(FILTERS)
    .map(([name, test]) => [name, overview.servers.filter(test).length])
    .filter(([name, size]) => size || name === filter);
  const chip = ([name, size]) =>
    button([name, h("span", size.toLocaleString("en"))], () => narrow(name), "", { name, ariaPressed: String(name === filter) });
  redraw(byId("filters"), [counts, filter], () => counts.map(chip));
}

function drawRows(rows) {
  const list = byId("servers");
  const earlier = nodes;
  nodes = new Map(rows.map((row) => [row.id, earlier.get(row.id) ?? h("li.server")]));
  for (const [id, node] of earlier) if (!nodes.has(id)) node.remove();
  rows.forEach((row, position) => {
    const node = nodes.get(row.id);
    const view = {
      open: opened.has(row.id),
      allowed: overview.allowed,
      writable: overview.writeEnabled,
      edit: () => openEditor(overview, row),
      toggleOpen: () => (opened.delete(row.id) || opened.add(row.id), draw()),
    };
    node.ariaLabel = row.serverName;
    redraw(node, [row, view], () => drawRow(row, view));
    if (list.children[position] !== node) list.insertBefore(node, list.children[position] ?? null);
  });
}

function ending(found) {
  if (!overview.servers.length) {
    const locked = { disabled: !overview.writeEnabled };
    return h(
      "div.empty",
      h("h2", "No servers in this profile yet"),
      h("p.quiet", "Add one by its command or URL, or paste the config file that your MCP client already uses."),
      h(
        "div.actions",
        button("Paste a config file", openImporter, "", locked),
        button("Add the first server", () => openEditor(overview), ".primary", locked),
      ),
    );
  }
  if (!found) {
    const reset = () => ((byId("search").value = ""), narrow("All"));
    return h("div.empty", h("h2", "No server matches"), button("Show all servers", reset));
  }
  const more = () => ((limit += PAGE), draw());
  return (
    found > limit &&
    h("p.more", h("span.quiet", `Showing ${limit} of ${count(found, "server")}`), button("Show more", more, ".small", { name: "more" }))
  );
}

function draw() {
  const rows = matching();
  byId("toolbar").hidden = !overview.servers.length;
  drawFilters();
  drawRows(rows.slice(0, limit));
  redraw(byId("after-list"), [rows.length, limit, overview.servers.length, overview.writeEnabled], () => ending(rows.length));
}

export function showServers(latest) {
  overview = latest;
  draw();
}

byId("search").oninput = () => narrow();
byId("add").onclick = () => openEditor(overview);
byId("import").onclick = openImporter;
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  byId("search").focus();
});
