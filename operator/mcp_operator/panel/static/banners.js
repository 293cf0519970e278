// What holds for the whole profile: drift with its two ways out, and why the page may be read-only.

import { read, rpc } from "./api.js";
import { openDialog } from "./dialog.js";
import { diff } from "./diff.js";
import { button, byId, count, fill, h, notice, redraw, toast } from "./dom.js";

const PATIENCE_MS = 5000;

const FINDINGS = {
  "content-changed": "was edited by hand",
  "no-rev": "has lost its rev line",
  "foreign-file": "wasn't written by the operator",
  "missing-file": "was removed",
};

const WAYS_OUT = {
  overwrite: {
    label: "Overwrite the file",
    consequence: "The resources win. The file is written again, and the edited text is first saved in a backup Secret.",
    outcome: () => "The file follows the resources again.",
  },
  forget: {
    label: "Keep the file",
    consequence: "The file wins. The operator stops writing it, so later changes won't reach it. No server is deleted.",
    outcome: ({ droppedServers }) => `The file is yours. The operator no longer writes ${count(droppedServers, "row")}.`,
  },
};

function healButton(mode, allowed) {
  const { label, consequence, outcome } = WAYS_OUT[mode];
  const action = async () => toast(outcome(await rpc("heal", { mode })));
  const ask = () => openDialog({ title: `${label}?`, body: h("p", consequence), label, action });
  return button(label, ask, "", { name: mode, disabled: !allowed });
}

function fileDiffs() {
  const node = h("div", h("p.quiet", "Loading the difference…"));
  const file = ({ name, lines }) => [
    h("p.legend", h("code", name), h("span.removed", "− in the file now"), h("span.added", "+ what the operator would write")),
    diff(lines),
  ];
  read("drift").then(
    ({ files, note }) => fill(node, files.map(file), note && h("p.quiet", note)),
    (error) => fill(node, h("p.quiet", error.message)),
  );
  return node;
}

function drifted({ drift, allowed }) {
  const wayOut = (mode) => h("div", healButton(mode, allowed), h("p", WAYS_OUT[mode].consequence));
  return notice(
    "warn",
    `${drift.file || "The rendered file"} ${FINDINGS[drift.reason] ?? "has drifted"}`,
    h("p", "The operator won't write over it, and this page is read-only until you choose which side wins."),
    fileDiffs(),
    h("div.ways-out", Object.keys(WAYS_OUT).map(wayOut)),
  );
}

/** The operator creates `default` by itself, with the first server. */
const isMissing = ({ adapters, profile, profileExists }) => adapters.crds && !profileExists && profile !== "default";

function banners(overview) {
  const { adapters, allowed, drift, forgotten, namespace, profile } = overview;
  return [
    !adapters.crds &&
      notice("bad", "mcp-operator isn't installed in this cluster", h("p", "Its CRDs are missing. Install the chart, and this page will follow.")),
    isMissing(overview) &&
      notice("warn", `There is no McpProfile ${profile} in ${namespace}`, h("p", "No agent gets its servers. Pick another profile, or create this one.")),
    drift.detected && drifted(overview),
    forgotten &&
      notice(
        "plain",
        "The operator no longer writes this profile's files",
        h("p", "They were kept after a hand edit. The gateway still follows the servers below."),
        healButton("overwrite", allowed),
      ),
    adapters.crds && !allowed && notice("plain", "Read-only", h("p", "Your Kubernetes account may not change servers in this namespace.")),
  ];
}

/** Both are true for a moment after any change, so they are shown only once they have lasted. */
function lasting({ operatorProblem, problem }) {
  if (!operatorProblem && !problem) return null;
  const [title, text] = operatorProblem ? ["The operator isn't keeping up", operatorProblem] : ["This profile isn't ready", problem];
  const node = Object.assign(notice("bad", title, h("p", text)), { hidden: true });
  setTimeout(() => (node.hidden = false), PATIENCE_MS);
  return node;
}

export function showBanners(overview) {
  const { adapters, allowed, drift, forgotten, namespace, operatorProblem, problem, profile } = overview;
  const compared = drift.detected && [namespace, profile, drift, overview.revision];
  const missing = isMissing(overview) && [namespace, profile];
  redraw(byId("banners"), [adapters.crds, allowed, compared, forgotten, missing], () => banners(overview));
  redraw(byId("health"), [operatorProblem, problem], () => lasting(overview));
}
