// Keeps the page in step with the cluster. Each request is answered when something has changed, and then made again.

import { hasToken, read, signIn, takeTokenFromAddress } from "./api.js";
import { showBanners } from "./banners.js";
import { byId, count, h, notice, redraw } from "./dom.js";
import { showServers } from "./list.js";
import { showScope } from "./scope.js";

const RETRY_MS = 3000;
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

let following;

function show(overview) {
  const { counts, namespace, profile, writeEnabled } = overview;
  const summary = counts.servers ? `${count(counts.servers, "server")}, ${count(counts.tools, "tool")}` : "None yet";
  document.title = `${counts.error ? `(${counts.error} failing) ` : ""}${namespace}/${profile} · MCP servers`;
  byId("summary").textContent = summary;
  byId("add").disabled = byId("import").disabled = !writeEnabled;
  byId("profile").hidden = false;
  showBanners(overview);
  showServers(overview);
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

function showTrouble(error) {
  const stale = !byId("profile").hidden;
  byId("profile").classList.toggle("stale", Boolean(error));
  redraw(byId("trouble"), [error?.message, hasToken()], () => {
    if (error?.status === 401) return signInForm(error);
    return error && notice("bad", stale ? "What you see is out of date" : "The servers can't be shown", h("p", error.message));
  });
}

async function follow() {
  following?.abort();
  const { signal } = (following = new AbortController());
  byId("profile").hidden = true;
  let after = "";
  let profileExists;
  while (!signal.aborted) {
    try {
      const overview = await read("overview", { after }, signal);
      if (!after || overview.profileExists !== profileExists) showScope(follow);
      ({ cursor: after, profileExists } = overview);
      show(overview);
      showTrouble(null);
      // A long list costs more to read, so its bursts of changes are gathered for longer.
      await pause(200 + overview.servers.length);
    } catch (error) {
      if (signal.aborted) return;
      showTrouble(error);
      if (error.status === 401) return;
      showScope(follow);
      after = "";
      await pause(RETRY_MS);
    }
  }
}

function start() {
  takeTokenFromAddress();
  follow();
}

addEventListener("popstate", start);
start();
