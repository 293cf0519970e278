// The tabs above a profile. Servers follow a watch. The other views are read again every few seconds while they are shown.

import { drawAgents } from "./agents.js";
import { read } from "./api.js";
import { callFilter, drawCalls } from "./calls.js";
import { button, byId, erase, h, notice, pause, redraw } from "./dom.js";

const POLL_MS = 3000;
const VIEWS = {
  Servers: null,
  Agents: { path: "agents", draw: drawAgents },
  Calls: { path: "calls", draw: drawCalls },
};

let chosen = "Servers";
let overview, polling;

function drawTabs() {
  const tab = (name) => button(name, () => choose(name), "", { name, ariaCurrent: name === chosen ? "page" : null });
  redraw(byId("tabs"), chosen, () => Object.keys(VIEWS).map(tab));
  byId("servers-view").hidden = chosen !== "Servers";
}

async function poll(title, { path, draw }) {
  const { signal } = (polling = new AbortController());
  const show = (data, body) => signal.aborted || redraw(byId("other-view"), data, () => [h("h1", title), body()]);
  const refresh = () => choose(title);
  if (!byId("other-view").hasChildNodes()) show(null, () => h("p.more.quiet", "Loading…"));
  while (!signal.aborted) {
    if (!document.hidden) {
      try {
        const answer = await read(overview.scope, path, {}, signal);
        const again = () => show([answer, overview.operator, callFilter()], () => draw(answer, overview, { refresh, again }));
        again();
      } catch (error) {
        show(error.message, () => notice("bad", `The ${path} can't be shown`, h("p", error.message)));
      }
    }
    await pause(POLL_MS);
  }
}

function choose(name) {
  polling?.abort();
  if (name !== chosen) erase(byId("other-view"));
  chosen = name;
  drawTabs();
  if (VIEWS[name]) poll(name, VIEWS[name]);
}

export function showViews(latest) {
  const isFirst = !overview;
  overview = latest;
  if (isFirst) choose(chosen);
}

export function clearViews() {
  polling?.abort();
  overview = null;
  erase(byId("other-view"));
}
