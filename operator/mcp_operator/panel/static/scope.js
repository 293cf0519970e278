// Choosing the namespace and the profile. They live in the address, so that a view can be linked to.

import { read } from "./api.js";
import { byId, h, redraw } from "./dom.js";

let listed = null;

export const scopeInAddress = () => Object.fromEntries(new URLSearchParams(location.search));

export function goTo(scope) {
  history.pushState(null, "", `?${new URLSearchParams(scope)}`);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** `options` is null for a caller who may not list them, and who types the name instead. */
function picker(label, name, current, options, choose) {
  const properties = { name, ariaLabel: label, onchange: (event) => choose(event.target.value.trim()) };
  const option = (value) => h("option", { selected: value === current }, value);
  const control = options
    ? h("select", properties, [...new Set([...options, current])].sort().map(option))
    : h("input", { ...properties, value: current, spellcheck: false });
  return h("label", h("span", label), control);
}

/** Reads the namespaces, and the defaults for what the address leaves out. */
export async function loadScope(scope, signal) {
  listed = await read(scope, "scope", {}, signal);
}

export const forgetScope = () => ((listed = null), showScope());

export function showScope(profiles) {
  const { namespace, namespaces, profile } = listed ?? {};
  redraw(byId("scope"), [listed, profiles], () => listed && [
    picker("Namespace", "namespace", namespace, namespaces, (chosen) => goTo({ namespace: chosen })),
    picker("Profile", "profile", profile, profiles, (chosen) => goTo({ namespace, profile: chosen })),
  ]);
}
