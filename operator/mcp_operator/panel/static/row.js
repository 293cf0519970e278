// One server: a line that says how it is, what is wrong under it, and the rest on demand.

import { copyYaml, reconnect, remove, revert, toggle } from "./actions.js";
import { button, count, h } from "./dom.js";
import { logIn } from "./login.js";
import { reviewTools, toolList } from "./tools.js";

const STATES = {
  ok: "Connected",
  error: "Failing",
  connecting: "Connecting",
  disabled: "Disabled",
  unknown: "Not probed",
};

// While the operator isn't known to be running, a status only says how things were.
const PAST_STATES = { ok: "Was connected", error: "Was failing", connecting: "Unknown" };

export const isIdle = (row) => row.state === "ok" && row.reason === "Idle";

function state(row, view) {
  if (row.origin === "external" && row.notInFile) return h("span.state", "Not applied");
  if (row.origin === "managed" && !view.current) {
    if (row.state === "disabled" && !row.seen) return h("span.state", "Unknown");
    if (isIdle(row)) return h("span.state", "Was idle");
    if (PAST_STATES[row.state]) return h("span.state", PAST_STATES[row.state]);
  }
  return h(`span.state.${row.state}`, isIdle(row) ? "Idle" : STATES[row.state]);
}

function badges(row) {
  return [
    row.origin === "external" && h("span.badge", "Hand-written"),
    row.overridden && h("span.badge.accent", "Overridden"),
    row.borrowedFrom && h("span.badge", "Borrowed"),
    row.shares.length > 0 && h("span.badge", "Shared"),
    row.queuedHeal && h("span.badge.accent", `Queued: ${row.queuedHeal}`),
    row.managedBy && h("span.badge", row.managedBy),
  ];
}

function headline(row, view) {
  const locked = { disabled: !view.writable };
  const switched = { role: "switch", ariaChecked: String(row.enabled), ariaLabel: `${row.serverName} is enabled` };
  return h(
    "div.headline",
    h(
      "div.title",
      button(row.serverName || row.id, view.toggleOpen, ".name", { name: "open", ariaExpanded: String(view.open) }),
      badges(row),
    ),
    state(row, view),
    h("code.target", row.borrowedFrom || row.target),
    h("span.tool-count", row.state === "ok" && row.toolCount !== null && count(row.toolCount, "tool")),
    h(
      "div.controls",
      button(row.origin === "external" ? "Override" : "Edit", view.edit, ".plain", { name: "edit", ...locked }),
      button("", () => toggle(row), ".switch", { name: "enabled", ...switched, ...locked }),
    ),
  );
}

function problems(row, view) {
  const message = row.preflight || row.message;
  const canReconnect = row.origin === "managed" && view.allowed;
  const signIn = row.needsLogin && !row.needsScopes && button("Sign in", () => logIn(row), ".small", { name: "login" });
  return [
    row.state === "ok" && row.needsLogin && h("div.row-problem.warn", h("p", message), view.allowed && signIn),
    row.state === "error" &&
      h(
        "div.row-problem.bad",
        h("p", h("strong", row.reason), message),
        canReconnect && (signIn || button("Reconnect", () => reconnect(row), ".small", { name: "retry" })),
        row.failure && !message.includes(row.failure) && h("pre", row.failure),
      ),
    row.previousVersion && h("div.row-problem.warn", h("p", h("strong", "Not updated yet"), row.previousVersion)),
    row.notInFile && h("div.row-problem.warn", h("p", h("strong", "Not in the file"), row.notInFile)),
    row.importNotes && h("div.row-problem.warn", h("p.lines", h("strong", "Imported as disabled"), row.importNotes)),
    view.foundTools.length > 0 && h("p.found", view.foundTools.map((name) => h("code", name))),
    row.toolDrift &&
      h(
        "div.row-problem.warn",
        h("p", h("strong", "Tools changed"), row.toolDrift),
        button("Review", () => reviewTools(row, view.allowed), ".small", { name: "review" }),
      ),
  ];
}

function borrowers({ count: all, namespaces }) {
  const more = all > namespaces.length ? ` and ${all - namespaces.length} more` : "";
  return all ? namespaces.join(", ") + more : "No namespace";
}

function details(row, view) {
  const managed = row.origin === "managed";
  const locked = { disabled: !view.writable };
  const facts = {
    [managed ? "Resource" : "Row"]: row.resource || row.id,
    Transport: !row.borrowedFrom && row.fields.transport,
    "Borrowed from": row.borrowedFrom,
    Server: row.serverInfo,
    Protocol: row.protocolVersion,
    "Also in": row.otherProfiles.join(", "),
    "Offered to": row.shares.join("; "),
    "Borrowed by": row.sharedWith && borrowers(row.sharedWith),
  };
  const fact = ([name, value]) => value && h("div", h("dt", name), h("dd", value));
  const actions = managed
    ? [
        row.state === "ok" && button("Reconnect", () => reconnect(row), ".small", { name: "retry", disabled: !view.allowed }),
        button("Copy as YAML", () => copyYaml(row), ".small", { name: "yaml" }),
        button("Delete", () => remove(row), ".small.risky", { name: "delete", ...locked }),
      ]
    : row.overridden && button("Revert", () => revert(row), ".small", { name: "revert", ...locked });
  return h(
    "div.details",
    h("div.about", h("dl", Object.entries(facts).map(fact)), h("div.actions", actions)),
    row.state !== "ok" && row.state !== "error" && row.message && h("p.quiet", row.message),
    row.toolsDigest && toolList(row),
  );
}

export const drawRow = (row, view) => [headline(row, view), problems(row, view), view.open && details(row, view)];
