// Fields whose values may be credentials. A stored credential is never shown, and any value can be marked as secret.

import { button, fill, h } from "./dom.js";
import { VERBATIM, field, textAccess } from "./fields.js";

const KEPT = "Stored. Leave blank to keep it";

/** An input with its Secret box. A `hidden` value shows as blank, and is kept while the input stays blank. */
function secretInput(properties, boxLabel, tidy) {
  const input = h("input", { ...VERBATIM, ...properties });
  const box = h("input", { type: "checkbox", ariaLabel: boxLabel });
  const access = textAccess(input, tidy);
  let kept = "";
  return {
    input,
    toggle: h("label.secret", { title: "Save this value in a Secret" }, box, h("span", { ariaHidden: "true" }, "Secret")),
    value: () => access.value() || kept,
    // A kept value stays where it is, unless someone ticks the box to move it.
    isMarked: () => box.checked && Boolean(access.value() || !box.defaultChecked),
    set(value, hidden) {
      kept = hidden ? value : "";
      access.set(hidden ? "" : value);
      input.placeholder = hidden ? KEPT : properties.placeholder;
      box.checked = box.defaultChecked = hidden && !value.includes("***");
    },
  };
}

export function secretText(label, placeholder, isHidden) {
  const { input, toggle, value, isMarked, set } = secretInput({ placeholder }, `The ${label} is secret`, (typed) => typed.trim());
  const result = field(label, "", input, { value, set: (text) => set(text, isHidden(text)), marked: () => (isMarked() ? [""] : []) });
  input.after(toggle);
  result.node.classList.add("with-toggle");
  return result;
}

/** Names and values. `fold` makes two names that mean the same equal. */
export function pairs(label, noun, isHidden, fold = (name) => name) {
  const list = h("div.pairs");
  const entries = new Set();
  const filled = () => [...entries].filter((entry) => entry.name() || entry.value());

  function add(name = "", value = "") {
    const nameInput = h("input", { ...VERBATIM, value: name, placeholder: "Name", ariaLabel: `Name of ${noun}` });
    const valueInput = secretInput({ placeholder: "Value, or cred:SECRET/KEY", ariaLabel: `Value of ${noun}` }, `The ${noun} is secret`);
    const entry = { ...valueInput, name: () => (nameInput.value === name ? name : nameInput.value.trim()) };
    const remove = () => (entries.delete(entry), node.remove(), more.focus());
    const node = h("div.pair", nameInput, entry.input, entry.toggle, button("×", remove, ".plain", { ariaLabel: `Remove ${noun} ${name}` }));
    entry.set(value, isHidden(value));
    entries.add(Object.assign(entry, { remove }));
    list.append(node);
    return nameInput;
  }

  const more = button(`Add ${noun}`, () => add().focus(), ".link");
  return field(label, "", h("div", { role: "group", ariaLabel: label, tabIndex: -1 }, list, more), {
    value: () => Object.fromEntries(filled().map((entry) => [entry.name(), entry.value()])),
    marked: () => filled().filter((entry) => entry.isMarked()).map((entry) => `.${entry.name()}`),
    set(values) {
      entries.clear();
      fill(list);
      for (const [name, value] of Object.entries(values)) add(name, value);
    },
    /** Null removes the name. */
    setOne(name, value) {
      const entry = filled().find((each) => each.name() === name);
      if (value === null) entry?.remove();
      else if (entry) entry.set(value, isHidden(value));
      else add(name, value);
    },
    faults() {
      const names = filled().map((entry) => fold(entry.name()));
      const fault = (entry, position) =>
        (!entry.name() && "a value has no name") || (names.indexOf(names[position]) < position && `${entry.name()} is given twice`);
      return filled().map(fault).filter(Boolean);
    },
  });
}
