// The list of servers, with its search and filters. It draws a page at a time, and only the rows that changed.

import { button, byId, count, erase, h, redraw } from "./dom.js";
import { openEditor } from "./editor.js";
import { openImporter } from "./importer.js";
import { drawRankedTools, rankedTools } from "./ranking.js";
import { drawRow, isIdle } from "./row.js";
import { drawSearchNotes, forgetIndex, isSearching, match, refreshIndex, searchNotes, wordsOf } from "./search.js";

const PAGE = 100;
const FILTERS = {
  All: () => true,
  Failing: (row) => row.state === "error",
  "Tools changed": (row) => row.toolDrift,
  Connecting: (row) => row.state === "connecting",
  Connected: (row) => row.state === "ok" && !isIdle(row),
  Idle: isIdle,
  Disabled: (row) => row.state === "disabled",
  "Hand-written": (row) => row.origin === "external",
};

const PAST_FILTERS = { Failing: "Was failing", Connecting: "Unknown", Connected: "Was connected", Idle: "Was idle" };

const opened = new Set();
let nodes = new Map();
let overview;
let filter = "All";
let limit = PAGE;

function narrow(name = filter) {
  [filter, limit] = [name, PAGE];
  draw();
}

function drawFilters() {
  const counts = Object.entries(FILTERS)
    .map(([name, test]) => [name, overview.servers.filter(test).length])
    .filter(([name, size]) => size || name === filter);
  const current = overview.operator.state === "running";
  const chip = ([name, size]) =>
    button([current ? name : (PAST_FILTERS[name] ?? name), h("span", size.toLocaleString("en"))], () => narrow(name), "", { name, ariaPressed: String(name === filter) });
  redraw(byId("filters"), [counts, filter, current], () => counts.map(chip));
}

function drawRows(rows, matches) {
  const list = byId("servers");
  const earlier = nodes;
  nodes = new Map(rows.map((row) => [row.key, earlier.get(row.key) ?? h("li.server")]));
  for (const [key, node] of earlier) if (!nodes.has(key)) node.remove();
  rows.forEach((row, position) => {
    const node = nodes.get(row.key);
    const view = {
      open: opened.has(row.key),
      current: overview.operator.state === "running",
      foundTools: matches.get(row).slice(0, 5),
      allowed: overview.allowed,
      writable: overview.writeEnabled,
      edit: () => openEditor(overview, row),
      toggleOpen: () => (opened.delete(row.key) || opened.add(row.key), draw()),
    };
    node.ariaLabel = row.serverName;
    redraw(node, [row, view], () => drawRow(row, view));
    if (list.children[position] !== node) list.insertBefore(node, list.children[position] ?? null);
  });
}

function ending(found, searching) {
  if (!overview.servers.length) {
    const locked = { disabled: !overview.writeEnabled };
    return h(
      "div.empty",
      h("h2", "No servers in this profile yet"),
      h("p.quiet", "Add one by its command or URL, or paste the config file that your MCP client already uses."),
      h(
        "div.actions",
        button("Paste a config file", () => openImporter(overview), "", locked),
        button("Add the first server", () => openEditor(overview), ".primary", locked),
      ),
    );
  }
  if (!found) {
    const reset = () => ((byId("search").value = ""), narrow("All"));
    return h("div.empty", h("h2", searching ? "Searching…" : "No server in this profile matches"), button("Show all servers", reset));
  }
  const more = () => ((limit += PAGE), draw());
  return (
    found > limit &&
    h("p.more", h("span.quiet", `Showing ${limit} of ${count(found, "server")}`), button("Show more", more, ".small", { name: "more" }))
  );
}

function draw() {
  if (!overview) return;
  const words = wordsOf(byId("search").value);
  if (words.length) refreshIndex(overview, draw);
  const matches = new Map(overview.servers.map((row) => [row, match(row, words)]));
  const rows = overview.servers.filter((row) => matches.get(row) && FILTERS[filter](row));
  const notes = words.length > 0 && searchNotes(overview, words);
  const searching = words.length > 0 && isSearching();
  const ranked = rankedTools(overview, byId("search").value.trim(), draw);
  byId("toolbar").hidden = !overview.servers.length;
  drawFilters();
  drawRows(rows.slice(0, limit), matches);
  redraw(byId("after-list"), [rows.length, limit, overview.servers.length, overview.writeEnabled, notes, searching, ranked], () => [
    (rows.length > 0 || !ranked?.tools.length) && ending(rows.length, searching),
    ranked && drawRankedTools(ranked),
    notes && drawSearchNotes(overview.scope, notes),
  ]);
}

/** Each row carries its scope, so that a dialog acts on the row that opened it. A hand-written row may have no id. */
export function showServers(latest) {
  overview = latest;
  overview.servers.forEach((row, position) => Object.assign(row, { scope: overview.scope, key: row.id || position }));
  draw();
}

export function clearServers() {
  [overview, nodes] = [null, new Map()];
  forgetIndex();
  for (const id of ["filters", "servers", "after-list"]) erase(byId(id));
}

byId("search").oninput = () => narrow();
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  byId("search").focus();
});
