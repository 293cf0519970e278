// A profile's files: their diff, and the two heals. A heal applies to the diff that its dialog shows, or is refused.

import { post, read } from "./api.js";
import { showBackups } from "./backups.js";
import { openDialog } from "./dialog.js";
import { diff } from "./diff.js";
import { button, fill, h, toast } from "./dom.js";

export const HEALS = {
  overwrite: {
    label: "Overwrite the file",
    consequence: "The resources win. The file is written again, and the edited text is first saved in a backup Secret.",
    done: "The file follows the resources again.",
  },
  forget: {
    label: "Keep the file",
    consequence: "The file wins. The operator stops writing it, so later changes won't reach it. No server is deleted.",
    done: "The file is yours. The operator no longer writes it.",
  },
};

/** Draws the diff into `node`, and resolves to its digest, or to nothing if it can't be read. */
export async function loadDiff(scope, node) {
  const file = ({ name, lines }) => [
    h("p.legend", h("code", name), h("span.removed", "− in the file now"), h("span.added", "+ what the operator would write")),
    diff(lines),
  ];
  fill(node, h("p.quiet", "Loading the difference…"));
  try {
    const { files, note, digest } = await read(scope, "drift");
    fill(node, files.map(file), (note || !files.length) && h("p.quiet", note || "The files are as the operator would write them."));
    return digest;
  } catch (error) {
    fill(node, h("p.quiet", error.message));
  }
}

function askToHeal(scope, mode) {
  const { label, consequence, done } = HEALS[mode];
  const shown = h("div");
  let digest;

  async function load() {
    submit.disabled = true;
    digest = await loadDiff(scope, shown);
    submit.disabled = !digest;
  }

  async function action() {
    let answer;
    try {
      answer = await post(scope, "heal", { mode, digest });
    } catch (error) {
      await load();
      throw error;
    }
    if (answer.queued) return toast("The heal is queued. The operator hasn't picked it up yet.");
    if (answer.backups.length) showBackups(scope, answer.backups, `${done} What it replaced is saved here.`);
    else toast(mode === "overwrite" && answer.message ? answer.message : done);
  }

  const { submit } = openDialog({ title: `${label}?`, scope, body: [h("p", consequence), shown], label, action, wide: true });
  load();
}

export const healButton = ({ scope, allowed }, mode) =>
  button(HEALS[mode].label, () => askToHeal(scope, mode), "", { name: mode, disabled: !allowed });
