// What holds for the whole profile: the operator's state, drift with its two heals, and why the page may be read-only.

import { byId, h, notice, redraw } from "./dom.js";
import { HEALS, healButton, loadDiff } from "./files.js";

const DELAY_MS = 5000;

const FINDINGS = {
  "content-changed": "was edited by hand",
  "no-rev": "has lost its rev line",
  "foreign-file": "wasn't written by the operator",
  "missing-file": "was removed",
};

function drifted(overview) {
  const { drift, scope } = overview;
  const diffs = h("div");
  loadDiff(scope, diffs);
  return notice(
    "warn",
    `${drift.file || "The rendered file"} ${FINDINGS[drift.reason] ?? "has drifted"}`,
    h("p", "The operator won't write over it, and this page is read-only until you choose which side wins."),
    diffs,
    h("div.ways-out", Object.entries(HEALS).map(([mode, { consequence }]) => h("div", healButton(overview, mode), h("p", consequence)))),
  );
}

/** The operator creates `default` by itself, with the first server. */
const isMissing = ({ installed, profiles, scope }) => installed && !profiles.includes(scope.profile) && scope.profile !== "default";

function banners(overview) {
  const { allowed, drift, forgotten, installed, queuedHeal, scope } = overview;
  return [
    !installed && notice("bad", "mcp-operator isn't installed in this cluster", h("p", "Its CRDs are missing. Install the chart, and this page will follow.")),
    isMissing(overview) &&
      notice("warn", `There is no McpProfile ${scope.profile} in ${scope.namespace}`, h("p", "No agent gets its servers. Pick another profile, or create this one.")),
    queuedHeal && notice("plain", `The heal ${queuedHeal} is queued`, h("p", "The operator hasn't handled it yet.")),
    drift && drifted(overview),
    forgotten &&
      notice(
        "warn",
        "The operator no longer writes this profile's files",
        h("p", "They were kept after a hand edit. The gateway still follows the servers below, but new servers and overrides don't reach the files."),
        healButton(overview, "overwrite"),
      ),
    installed && !allowed && notice("plain", "Read-only", h("p", "Your Kubernetes account may not change servers in this namespace.")),
  ];
}

/** For what is true for a moment after any change, and worth showing only once it has lasted. */
function lasting(title, text) {
  const node = Object.assign(notice("bad", title, h("p", text)), { hidden: true });
  setTimeout(() => (node.hidden = false), DELAY_MS);
  return node;
}

function health({ operator, problem, servers }) {
  return [
    operator.state === "stopped" && notice("bad", "The operator isn't running", h("p", operator.message)),
    operator.state === "unknown" && servers.length > 0 && notice("warn", "The operator's state is unknown", h("p", operator.message)),
    operator.state !== "stopped" &&
      operator.behind &&
      lasting("The operator isn't keeping up", "It has not seen the latest change. To find out why, run: kubectl mcp doctor"),
    problem && lasting("This profile isn't ready", problem),
  ];
}

export function showBanners(overview) {
  const { allowed, drift, filesDigest, forgotten, installed, operator, problem, queuedHeal, revision, scope, servers } = overview;
  const compared = drift && [drift, filesDigest, revision];
  redraw(byId("banners"), [scope, installed, allowed, compared, forgotten, queuedHeal, isMissing(overview)], () => banners(overview));
  redraw(byId("health"), [operator, problem, servers.length > 0], () => health(overview));
}
