// Building the page from nodes. Nothing here parses markup, so text from servers and users stays text.

export const byId = (id) => document.getElementById(id);

/** `h("p.quiet", {title}, "text", node)`. The properties are optional, and false children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const button = (label, onclick, style = "", properties = {}) =>
  h(`button${style}`, { type: "button", onclick, ...properties }, label);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const duration = (seconds) => (seconds < 1 ? `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${seconds.toFixed(1)} s`);

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export const notice = (tone, title, ...body) => h(`div.notice.${tone}`, title && h("strong", title), body);

/** A node that says that it is loading, and then shows `draw(answer)` or the error. */
export function loading(request, draw, selector = "div") {
  const node = h(selector, h("p.quiet", "Loading…"));
  request.then(
    (answer) => fill(node, draw(answer)),
    (error) => fill(node, h("p.quiet", error.message)),
  );
  return node;
}

export const focusByName = (node, name) => node?.querySelector(`[name="${CSS.escape(name)}"]`)?.focus();

const drawn = new WeakMap();

/** Empties a node that `redraw` fills. */
export const erase = (node) => (drawn.delete(node), fill(node));

/** Redraws only when `data` has changed, and leaves the keyboard on the control that it was on. */
export function redraw(node, data, draw) {
  const signature = JSON.stringify(data);
  if (drawn.get(node) === signature) return;
  drawn.set(node, signature);
  const focused = node.contains(document.activeElement) && document.activeElement.name;
  fill(node, draw());
  if (focused) focusByName(node, focused);
}

let toastTimer;

export function toast(message) {
  fill(byId("toast"), h("p", message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(byId("toast")), 6000 + 40 * message.length);
}
