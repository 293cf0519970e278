// Form fields. Each has a `node`, a `value()` in the shape that `save` takes, and a place for its error.

import { button, fill, h } from "./dom.js";

const MASK = "***";
const KEPT = "Stored. Leave blank to keep it";
const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: false };

let fields = 0;

function field(label, hint, control, value, layout = "div.field") {
  const id = `field-${fields++}`;
  const error = h("p.error", { id: `${id}-error` });
  control.id = id;
  control.setAttribute("aria-describedby", error.id);
  return {
    node: h(layout, h("label", { htmlFor: id }, label), control, hint && h("p.hint", hint), error),
    control,
    value,
    showErrors(messages) {
      fill(error, messages.map((message) => h("span", message)));
      control.ariaInvalid = messages.length ? "true" : null;
    },
  };
}

export function text(label, value, { hint, ...properties } = {}) {
  const input = h("input", { ...VERBATIM, value: value ?? "", ...properties });
  return field(label, hint, input, () => input.value.trim());
}

export function number(label, value) {
  const input = h("input", { value, inputMode: "numeric" });
  return field(label, "", input, () => input.value.trim());
}

export function checkbox(label, checked) {
  const input = h("input", { type: "checkbox", checked });
  return field(label, "", input, () => input.checked, "div.field.check");
}

export function choice(label, value, options, properties) {
  const choices = Object.entries(options).map(([key, name]) => h("option", { value: key, selected: key === value }, name));
  const select = h("select", properties, choices);
  return field(label, "", select, () => select.value);
}

function unquoted(line) {
  try {
    return line.startsWith('"') ? JSON.parse(line) : line;
  } catch {
    return line;
  }
}

/** A stored value that is blank or has line breaks is no line, so it is shown, and read back, as a JSON string. */
export function lines(label, values, hint) {
  const isNoLine = (value) => !value.trim() || /[\r\n]/.test(value);
  const quoting = values.some(isNoLine);
  const shown = values.map((value) => (isNoLine(value) || (quoting && value.startsWith('"')) ? JSON.stringify(value) : value));
  const area = h("textarea", { ...VERBATIM, value: shown.join("\n"), rows: Math.min(Math.max(values.length, 2), 8) });
  const typed = () => area.value.split("\n").filter((line) => line.trim());
  return quoting
    ? field(label, `${hint} A line in double quotes is a JSON string.`, area, () => typed().map(unquoted))
    : field(label, hint, area, typed);
}

/** Names and values. A stored value is never shown, and a stored name that was removed is sent as null. */
export function pairs(label, stored, noun) {
  const list = h("div.pairs");
  // Sent as the mask, a kept value whose name was changed is asked for again, instead of being saved empty.
  const valueOf = ({ value, placeholder }) => value || (placeholder === KEPT ? MASK : "");
  const inputs = () => [...list.children].map(({ children: [name, value] }) => [name.value.trim(), valueOf(value)]);

  function add(name = "", value = "") {
    const shown = value === MASK ? { placeholder: KEPT } : { value, placeholder: "Value, or cred:SECRET/KEY" };
    const pair = h(
      "div.pair",
      h("input", { ...VERBATIM, value: name, placeholder: "Name", ariaLabel: `Name of ${noun}` }),
      h("input", { ...VERBATIM, ...shown, ariaLabel: `Value of ${noun}` }),
      button("×", () => (pair.remove(), more.focus()), ".plain", { ariaLabel: `Remove ${noun} ${name}` }),
    );
    list.append(pair);
    return pair;
  }

  const more = button(`Add ${noun}`, () => add().firstChild.focus(), ".link");
  for (const [name, value] of Object.entries(stored)) add(name, value);
  const group = h("div", { role: "group", ariaLabel: label, tabIndex: -1 }, list, more);
  return field(label, "", group, () =>
    Object.fromEntries([
      ...Object.keys(stored).map((name) => [name, null]),
      ...inputs().filter(([name, value]) => name || (value && value !== MASK)),
    ]),
  );
}
