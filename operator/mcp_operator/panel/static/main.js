// Keeps the page in step with the cluster. Each request is answered when something has changed, and then made again.

import { hasToken, read, signIn, signOut, takeTokenFromAddress } from "./api.js";
import { openBackups } from "./backups.js";
import { showBanners } from "./banners.js";
import { closeDialogs } from "./dialog.js";
import { byId, count, erase, h, notice, pause, redraw } from "./dom.js";
import { openEditor } from "./editor.js";
import { openImporter } from "./importer.js";
import { clearServers, showServers } from "./list.js";
import { forgetScope, loadScope, scopeInAddress, showScope } from "./scope.js";
import { clearViews, showViews } from "./views.js";

const RETRY_MS = 3000;

let following;

function summary(rows) {
  if (!rows.length) return "None yet";
  const tools = rows.reduce((sum, row) => sum + (row.toolCount ?? 0), 0);
  const unknown = rows.filter((row) => row.toolsUnknown).length;
  const known = (tools || !unknown) && count(tools, "tool");
  return [count(rows.length, "server"), known, unknown && `${count(unknown, "server")} with an unknown number of tools`].filter(Boolean).join(", ");
}

function show(overview) {
  const { profiles, scope, servers, writeEnabled } = overview;
  const failing = servers.filter((row) => row.state === "error").length;
  document.title = `${failing ? `(${failing} failing) ` : ""}${scope.namespace}/${scope.profile} · MCP servers`;
  byId("summary").textContent = summary(servers);
  Object.assign(byId("add"), { disabled: !writeEnabled, onclick: () => openEditor(overview) });
  Object.assign(byId("import"), { disabled: !writeEnabled, onclick: () => openImporter(overview) });
  byId("backups").onclick = () => openBackups(overview);
  byId("profile").hidden = false;
  showScope(profiles);
  showBanners(overview);
  showServers(overview);
  showViews(overview);
}

/** Removes the profile's data from the document, and doesn't only hide it. */
function clear() {
  document.title = "MCP servers";
  byId("profile").hidden = true;
  for (const id of ["summary", "health", "banners"]) erase(byId(id));
  clearServers();
  clearViews();
}

function signInForm(error) {
  const token = h("input", { type: "password", ariaLabel: "Token", placeholder: "Token", autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(token.value);
    follow();
  };
  return h(
    "form.empty",
    { onsubmit },
    h("h2", hasToken() ? "That token wasn't accepted" : "Sign in"),
    h("p.quiet", error.message),
    h("div.actions", token, h("button.primary", "Sign in")),
  );
}

function showError(error) {
  const stale = !byId("profile").hidden;
  byId("loading").hidden = true;
  byId("sign-out").hidden = error?.status === 401;
  byId("profile").classList.toggle("stale", Boolean(error));
  redraw(byId("error"), [error?.message, hasToken(), stale], () => {
    if (error?.status === 401) return signInForm(error);
    const advice = error?.status === 403 && !stale && "Enter a namespace in which you have rights.";
    const title = stale ? "What you see is out of date" : "The servers can't be shown";
    return error && notice("bad", title, h("p", error.message), advice && h("p", advice));
  });
}

async function follow() {
  following?.abort();
  const { signal } = (following = new AbortController());
  const scope = scopeInAddress();
  clear();
  byId("loading").hidden = false;
  let after = "";
  while (!signal.aborted) {
    try {
      if (!after) await loadScope(scope, signal);
      const overview = await read(scope, "overview", { after }, signal);
      after = overview.cursor;
      show(overview);
      showError(null);
      // A long list costs more to read, so its bursts of changes are gathered for longer.
      await pause(200 + overview.servers.length);
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 403) clear();
      if (byId("profile").hidden) showScope();
      showError(error);
      after = "";
      await pause(RETRY_MS);
    }
  }
}

function start() {
  takeTokenFromAddress();
  follow();
}

addEventListener("unauthorized", ({ detail: error }) => {
  following.abort();
  closeDialogs();
  clear();
  forgetScope();
  showError(error);
});
byId("sign-out").onclick = () => (signOut(), location.reload());
addEventListener("popstate", start);
start();
