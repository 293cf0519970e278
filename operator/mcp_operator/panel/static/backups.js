// The Secrets that hold what an overwrite replaced.

import { read } from "./api.js";
import { openDialog } from "./dialog.js";
import { button, fill, h, loading, toast } from "./dom.js";

function backup(scope, { name, saved }) {
  const file = ([file, text]) => [
    h("p.legend", h("code", file)),
    h("pre.code", { tabIndex: 0 }, text),
    h("p.hint", "Credentials are masked. For the exact text:"),
    h("pre.code", `kubectl get secret ${name} -n ${scope.namespace} -o jsonpath='{.data.${file.replaceAll(".", "\\.")}}' | base64 -d`),
  ];
  const contents = h("div");
  const view = () => fill(contents, loading(read(scope, "backup", { name }), ({ files }) => Object.entries(files).map(file)));
  return h("li", h("div.backup", h("code", name), h("span.quiet", new Date(saved).toLocaleString()), button("View", view, ".small")), contents);
}

export function showBackups(scope, backups, introduction) {
  const list = h("ul.preview", backups.map((each) => backup(scope, each)));
  openDialog({ title: "Backups", scope, body: [h("p", introduction), list], wide: true });
}

export async function openBackups({ scope }) {
  try {
    const { backups } = await read(scope, "backups");
    if (!backups) return toast("Backups are Secrets, which you may not list.");
    showBackups(scope, backups, backups.length ? "An overwrite first saves the edited text in a Secret." : "No edited file of this profile has been overwritten.");
  } catch (error) {
    toast(error.message);
  }
}
