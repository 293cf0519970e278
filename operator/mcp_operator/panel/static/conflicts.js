// Values that two people changed at once. Each shows both sides, and nothing is saved until one of them is chosen.

import { button, h } from "./dom.js";

function describe(value) {
  if (value === null) return "(removed)";
  return (Array.isArray(value) ? value.join("\n") : String(value)) || "(blank)";
}

/** Either choice takes their value as the new base, so that the next save is measured against what is stored. */
function conflict(form, { field: name, key, theirs }) {
  const field = form.fields[name];
  const mine = key === null ? field.value() : (field.value()[key] ?? null);
  const label = [field.node.querySelector("label").textContent, key].filter((part) => part !== null).join(": ");

  function choose(useTheirs) {
    if (key === null) form.base[name] = theirs;
    else if (theirs === null) delete form.base[name][key];
    else form.base[name][key] = theirs;
    if (useTheirs && key === null) field.set(theirs);
    else if (useTheirs) field.setOne(key, theirs);
    form.showFittingFields();
    node.replaceWith(h("p.quiet", `${label}: Save now keeps ${useTheirs ? "theirs" : "what the form has"}.`));
  }

  const side = (value, choice, useTheirs) => h("div", h("pre.code", describe(value)), button(choice, () => choose(useTheirs), ".small"));
  const node = h("div.conflict", { role: "group", ariaLabel: `Conflict in ${label}` }, h("strong", label), side(theirs, "Use theirs", true), side(mine, "Keep mine", false));
  return node;
}

export const conflictChoices = (form, conflicts) => conflicts.map((each) => conflict(form, each));
