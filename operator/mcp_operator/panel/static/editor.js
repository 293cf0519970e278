// Adding a server, editing one, and overriding a hand-written row.

import { report } from "./actions.js";
import { post } from "./api.js";
import { conflictChoices } from "./conflicts.js";
import { gitOpsWarning, openDialog, problemWith } from "./dialog.js";
import { button, count, h } from "./dom.js";
import { serverForm } from "./form.js";

/** The form of a server that someone has deleted becomes that of a new one. Its stored credentials went with it. */
function addAgain(overview, row, form) {
  const fields = form.edited();
  const isStored = (value) => value.includes("***") || value.includes(`cred:${row.resource}-mcp-credentials/`);
  const cleared = (value) => (isStored(value) ? "" : value);
  for (const name of ["env", "headers"]) {
    fields[name] = Object.fromEntries(Object.entries(fields[name]).map(([key, value]) => [key, cleared(value)]));
  }
  openEditor(overview, null, { fields: { ...fields, url: cleared(fields.url) }, secretPaths: [] });
}

export function openEditor(overview, row, draft) {
  const { scope, defaults } = overview;
  const handWritten = row?.origin === "external";
  const form = serverForm(defaults, row ?? draft);
  const state = () => JSON.stringify([form.edited(), form.marked()]);
  const untouched = state();

  function explain(error) {
    if (error.details?.conflicts) return problemWith(error.message, conflictChoices(form, error.details.conflicts));
    if (error.code !== "not-found" || handWritten) return error;
    return problemWith(
      `${error.message} A new server would need its credentials again, and has only the settings on this form.`,
      button("Add it as a new server", () => (close(), addAgain(overview, row, form))),
    );
  }

  async function save() {
    let errors = form.faults();
    form.placeErrors(errors);
    if (errors.length) return false;
    try {
      const edited = form.edited();
      const answer = await post(scope, "save", { id: row?.id, base: form.base, edited, secret: form.marked() });
      return report(`Saved ${edited.serverName}`, answer);
    } catch (error) {
      if (!(errors = error.details?.errors)) throw explain(error);
    }
    const unplaced = form.placeErrors(errors);
    if (unplaced.length) throw new Error(unplaced.join(" "));
    return false;
  }

  const { close } = openDialog({
    title: row ? `${handWritten ? "Override" : "Edit"} ${row.serverName}` : "Add a server",
    scope,
    body: [
      gitOpsWarning(row),
      handWritten && h("p.quiet", "What you change is kept in the McpProfile as an override. The hand-written file isn't touched."),
      row?.otherProfiles.length > 0 && h("p.quiet", `The change also reaches ${row.otherProfiles.join(", ")}.`),
      row?.sharedWith?.count > 0 && h("p.quiet", `The change also reaches ${count(row.sharedWith.count, "namespace")} through its share.`),
      form.nodes,
    ],
    label: "Save",
    action: save,
    isDirty: () => Boolean(draft) || state() !== untouched,
  });
}
