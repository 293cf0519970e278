// Modal dialogs. The browser's own element traps the keyboard and gives the focus back.

import { button, fill, focusByName, h, notice, toast } from "./dom.js";

/**
 * `action` runs on submit. The dialog closes when it resolves to anything but false, and shows what it throws.
 * Without an `action` the dialog only shows something. `scope` says where it acts, and `isDirty` whether closing it
 * would lose what someone typed.
 */
export function openDialog({ title, scope, body, label, action, isDirty, danger = false, wide = false }) {
  const problem = h("div.problem", { role: "alert" });
  const submit = action && h(danger ? "button.danger" : "button.primary", label);
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close(), "", { autofocus: danger });
  const heading = h("header", h("h2", title), scope && h("span.quiet", `${scope.namespace} / ${scope.profile}`));
  const form = h("form", { noValidate: true }, heading, h("div.body", body), problem, h("footer", cancel, submit));
  const dialog = h(wide ? "dialog.wide" : "dialog", { ariaLabel: title }, form);
  const opener = document.activeElement;
  const home = opener.closest("li, [id]");

  function dismiss(event) {
    event.preventDefault();
    if (form.ariaBusy) return;
    if (!isDirty?.()) return dialog.close();
    const typing = document.activeElement;
    const keep = button("Keep editing", () => (fill(problem), typing.focus()));
    const discard = button("Discard", () => dialog.close(), ".risky");
    fill(problem, notice("warn", "Discard what you typed?", h("div.actions", keep, discard)));
    keep.focus();
  }

  // A browser lets a page refuse only the first `cancel` event, so the key itself is handled too.
  const onKey = (event) => event.key === "Escape" && dialog.matches("dialog:last-of-type") && dismiss(event);
  addEventListener("keydown", onKey);
  dialog.oncancel = dismiss;

  dialog.onclose = () => {
    removeEventListener("keydown", onKey);
    dialog.remove();
    if (!opener.isConnected) focusByName(home, opener.name); // its row was drawn again meanwhile
  };

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    [form.ariaBusy, cancel.disabled] = ["true", true];
    fill(problem);
    try {
      if ((await action()) !== false) dialog.close();
    } catch (error) {
      if (dialog.open) fill(problem, notice("bad", "", error.message, error.choices));
      else toast(error.message);
    } finally {
      [form.ariaBusy, cancel.disabled] = [null, false];
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  return { submit, close: () => dialog.close() };
}

export const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

/** An error for an `action` to throw, with controls that offer a way on. */
export const problemWith = (message, ...choices) => Object.assign(new Error(message), { choices });

export const gitOpsWarning = (row) =>
  row?.managedBy &&
  notice(
    "warn",
    `${row.managedBy} manages this resource`,
    h("p", "Its next sync may undo what you change here. To make the change last, make it in Git."),
  );
