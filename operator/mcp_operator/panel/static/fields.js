// Form fields. Each has a `node`, a `value()` in the shape that `save` takes, `set(value)`, and a place for its errors.

import { fill, h } from "./dom.js";

export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: false };

let fields = 0;

export function field(label, hint, control, access, layout = "div.field") {
  const id = `field-${fields++}`;
  const error = h("p.error", { id: `${id}-error` });
  control.id = id;
  control.setAttribute("aria-describedby", error.id);
  return {
    node: h(layout, h("label", { htmlFor: id }, label), control, hint && h("p.hint", hint), error),
    control,
    ...access,
    showErrors(messages) {
      fill(error, messages.map((message) => h("span", message)));
      control.ariaInvalid = messages.length ? "true" : null;
    },
  };
}

/** An input can't hold every text, such as one with a line break, so one that wasn't touched gives back what it got. */
export function textAccess(input, tidy = (text) => text) {
  let given, drawn;
  return {
    value: () => (input.value === drawn ? given : tidy(input.value)),
    set(value) {
      input.value = given = value;
      drawn = input.value;
    },
  };
}

export function text(label, { hint, ...properties } = {}) {
  const input = h("input", { ...VERBATIM, ...properties });
  return field(label, hint, input, textAccess(input, (typed) => typed.trim()));
}

/** Blank is the default. Text that is no number is sent as it is, to be refused. */
export function number(label, fallback) {
  const input = h("input", { inputMode: "numeric", placeholder: fallback ?? "" });
  const parsed = (typed) => (/^\d+$/.test(typed) ? Number(typed) : typed || fallback);
  return field(label, "", input, { value: () => parsed(input.value.trim()), set: (value) => (input.value = value ?? "") });
}

export function checkbox(label) {
  const input = h("input", { type: "checkbox" });
  return field(label, "", input, { value: () => input.checked, set: (value) => (input.checked = value) }, "div.field.check");
}

export function choice(label, options, properties) {
  const select = h("select", properties, Object.entries(options).map(([value, name]) => h("option", { value }, name)));
  return field(label, "", select, { value: () => select.value, set: (value) => (select.value = value) });
}

function unquoted(line) {
  try {
    return line.startsWith('"') ? JSON.parse(line) : line;
  } catch {
    return line;
  }
}

/** A stored value that is blank or has line breaks is no line, so it is shown, and read back, as a JSON string. */
export function lines(label) {
  const area = h("textarea", VERBATIM);
  const hint = h("span");
  const isNoLine = (value) => !value.trim() || /[\r\n]/.test(value);
  let quoting;
  return field(label, hint, area, {
    value: () => area.value.split("\n").filter((line) => line.trim()).map((line) => (quoting ? unquoted(line) : line)),
    set(values) {
      quoting = values.some(isNoLine);
      const shown = (value) => (isNoLine(value) || (quoting && value.startsWith('"')) ? JSON.stringify(value) : value);
      Object.assign(area, { value: values.map(shown).join("\n"), rows: Math.min(Math.max(values.length, 2), 8) });
      fill(
        hint,
        "One on each line.",
        quoting && " A line in double quotes is a JSON string.",
        area.value.includes("***[") && " ***[…] stands for a stored credential.",
      );
    },
  });
}
