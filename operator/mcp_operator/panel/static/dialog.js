// Modal dialogs. The browser's own element traps the keyboard, closes on Escape and gives the focus back.

import { button, fill, focusByName, h, notice } from "./dom.js";

/**
 * `action` runs on submit. The dialog closes when it resolves to anything but false, and shows what it throws.
 * Without an `action` the dialog only shows something.
 */
export function openDialog({ title, body, label, action, danger = false, wide = false }) {
  const problem = h("div.problem", { role: "alert" });
  const submit = action && h(danger ? "button.danger" : "button.primary", label);
  const cancel = button(action ? "Cancel" : "Close", () => dialog.close(), "", { autofocus: danger });
  const form = h("form", { noValidate: true }, h("h2", title), h("div.body", body), problem, h("footer", cancel, submit));
  const dialog = h(wide ? "dialog.wide" : "dialog", { ariaLabel: title }, form);
  const opener = document.activeElement;
  const home = opener.closest("li, [id]");

  dialog.onclose = () => {
    dialog.remove();
    if (!opener.isConnected) focusByName(home, opener.name); // its row was drawn again meanwhile
  };

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    fill(problem);
    try {
      if ((await action()) !== false) dialog.close();
    } catch (error) {
      fill(problem, notice("bad", "", error.message));
    } finally {
      form.ariaBusy = null;
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  return { submit };
}

export const gitOpsWarning = (row) =>
  row?.managedBy &&
  notice(
    "warn",
    `${row.managedBy} manages this resource`,
    h("p", "Its next sync may undo what you change here. To make the change last, make it in Git."),
  );
