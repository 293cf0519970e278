// Choosing the namespace and the profile. They live in the address, so that a view can be linked to.

import { read } from "./api.js";
import { byId, h, redraw } from "./dom.js";

/** `options` is null for a caller who may not list them, and who types the name instead. */
function picker(label, name, current, options, choose) {
  const properties = { name, ariaLabel: label, onchange: (event) => choose(event.target.value.trim()) };
  const option = (value) => h("option", { selected: value === current }, value);
  const control = options
    ? h("select", properties, [...new Set([...options, current])].sort().map(option))
    : h("input", { ...properties, value: current, spellcheck: false });
  return h("label", h("span", label), control);
}

export async function showScope(onChange) {
  const scope = await read("scope").catch(() => null);
  if (!scope) return;
  const { namespace, namespaces, profile, profiles } = scope;
  const go = (query) => {
    history.pushState(null, "", `?${new URLSearchParams(query)}`);
    onChange();
  };
  redraw(byId("scope"), scope, () => [
    picker("Namespace", "namespace", namespace, namespaces, (chosen) => go({ namespace: chosen })),
    picker("Profile", "profile", profile, profiles, (chosen) => go({ namespace, profile: chosen })),
  ]);
}
