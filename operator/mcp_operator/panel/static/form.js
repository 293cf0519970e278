// The fields of a server, laid out, with those hidden that don't fit how it connects.

import { h } from "./dom.js";
import { checkbox, choice, lines, number, text } from "./fields.js";
import { pairs, secretText } from "./secret-fields.js";

const KINDS = {
  stdio: "Command (stdio)",
  "streamable-http": "URL (Streamable HTTP)",
  sse: "URL (legacy SSE)",
  hosted: "Image that serves HTTP",
};
const REMOTE_UNFITTING = ["command", "args", "env", "cwd", "image", "port"];
const UNFITTING = {
  stdio: ["url", "headers", "tlsCaFile", "tlsInsecure", "port"],
  "streamable-http": REMOTE_UNFITTING,
  sse: REMOTE_UNFITTING,
  hosted: ["url", "tlsCaFile", "tlsInsecure"],
};
const MANAGED_ONLY = ["image", "port", "tlsCaFile", "tlsInsecure", "reconnectEnabled", "reconnectMaxAttempts"];
const OWNERS_TO_SET = [...MANAGED_ONLY, ...REMOTE_UNFITTING, "transport", "url", "headers", "failOnStartupError"];

const kindOf = ({ port, transport }) => (port ? "hosted" : (transport ?? "stdio"));

function fieldsOf(defaults, handWritten, isHidden) {
  return {
    serverName: text("Name", { disabled: handWritten, hint: "Agents see mcp__<name>__<tool>." }),
    transport: choice("Connects by", KINDS, { disabled: handWritten }),
    image: text("Image", { hint: "Blank is the operator's own image. With no command, the image's entrypoint runs." }),
    port: number("Port", defaults.port),
    command: text("Command", { placeholder: "npx" }),
    args: lines("Arguments"),
    env: pairs("Environment", "variable", isHidden),
    url: secretText("URL", "https://", isHidden),
    headers: pairs("Headers", "header", isHidden, (name) => name.toLowerCase()),
    cwd: text("Working directory"),
    tlsCaFile: text("CA file"),
    toolCallTimeoutMs: number("Tool call timeout (ms)", defaults.toolCallTimeoutMs),
    reconnectMaxAttempts: number("Reconnect attempts", defaults.reconnectMaxAttempts),
    reconnectEnabled: checkbox("Reconnect when the connection is lost"),
    failOnStartupError: checkbox("Don't retry if the first connection fails"),
    tlsInsecure: checkbox("Skip certificate verification"),
  };
}

function layOut(fields, borrowedFrom) {
  const nodes = (...names) => names.map((name) => fields[name].node);
  return [
    h("div.columns", nodes("serverName", "transport")),
    nodes("command", "args", "env", "url", "headers"),
    borrowedFrom
      ? h("p.hint", `This is ${borrowedFrom}. Its owner decides how it runs and what it may do.`)
      : h("p.hint", "A value that is marked as secret, or looks like a credential, is saved in a Secret."),
    h("div.columns", nodes("image", "port")),
    h(
      "details",
      h("summary", "More settings"),
      nodes("cwd", "tlsCaFile"),
      h("div.columns", nodes("toolCallTimeoutMs", "reconnectMaxAttempts")),
      nodes("reconnectEnabled", "failOnStartupError", "tlsInsecure"),
    ),
  ];
}

/** `base` holds the stored fields that the form's changes are measured against. */
export function serverForm(defaults, row) {
  const handWritten = row?.origin === "external";
  const base = structuredClone({ ...defaults, ...row?.fields });
  const valueAt = (path) => (path === "url" ? base.url : base[path.split(".")[0]][path.slice(path.indexOf(".") + 1)]);
  const hidden = new Set(row?.secretPaths.map(valueAt));
  const fields = fieldsOf(defaults, handWritten, (value) => hidden.has(value));
  const shown = () => Object.entries(fields).filter(([, field]) => !field.node.hidden);

  function showFittingFields() {
    for (const [name, { node }] of Object.entries(fields)) {
      node.hidden = UNFITTING[fields.transport.value()].includes(name) || (handWritten && MANAGED_ONLY.includes(name));
      node.hidden ||= Boolean(row?.borrowedFrom) && OWNERS_TO_SET.includes(name);
    }
  }

  function edited() {
    const values = { ...base, ...Object.fromEntries(shown().map(([name, field]) => [name, field.value()])) };
    const kind = values.transport;
    if (kind === kindOf(base)) return { ...values, transport: base.transport ?? (row ? null : kind) };
    for (const name of UNFITTING[kind]) values[name] = defaults[name];
    return { ...values, transport: kind === "hosted" ? "streamable-http" : kind };
  }

  /** Puts each error beside its field, and returns the messages of those that have none on the form. */
  function placeErrors(errors) {
    const nameOf = (error) => error.field.split(".")[0];
    const placed = errors.filter((error) => fields[nameOf(error)]?.node.hidden === false);
    for (const [name, field] of Object.entries(fields)) {
      const part = (key) => (key && name === "args" ? `argument ${Number(key) + 1}` : key);
      const describe = (error) => [part(error.field.slice(name.length + 1)), error.message].filter(Boolean).join(": ");
      field.showErrors(placed.filter((error) => nameOf(error) === name).map(describe));
    }
    for (const error of placed.toReversed()) {
      const { node, control } = fields[nameOf(error)];
      node.closest("details")?.setAttribute("open", "");
      control.focus();
    }
    return errors.filter((error) => !placed.includes(error)).map((error) => error.message);
  }

  function faults() {
    const found = shown().flatMap(([field, each]) => (each.faults?.() ?? []).map((message) => ({ field, message })));
    const missing = fields.transport.value() === "hosted" ? ["image", "port"].filter((name) => !fields[name].value()) : [];
    return [...found, ...missing.map((field) => ({ field, message: "this is required" }))];
  }

  for (const [name, field] of Object.entries(fields)) field.set(name === "transport" ? kindOf(base) : base[name]);
  fields.transport.control.onchange = showFittingFields;
  showFittingFields();
  const marked = () => shown().flatMap(([name, field]) => (field.marked?.() ?? []).map((key) => name + key));
  return { nodes: layOut(fields, row?.borrowedFrom), fields, base, edited, marked, faults, placeErrors, showFittingFields };
}
