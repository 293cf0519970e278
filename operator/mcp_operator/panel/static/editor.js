// Adding a server, editing one, and overriding a hand-written row.

import { report } from "./actions.js";
import { rpc } from "./api.js";
import { gitOpsWarning, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { checkbox, choice, lines, number, pairs, text } from "./fields.js";

const TRANSPORTS = { stdio: "Command (stdio)", "streamable-http": "URL (Streamable HTTP)", sse: "URL (legacy SSE)" };
const STDIO_ONLY = ["command", "args", "env", "cwd"];
const REMOTE_ONLY = ["url", "headers", "tlsCaFile", "tlsInsecure"];
const NOT_HOSTED = ["transport", "url", "tlsCaFile", "tlsInsecure"];
const DESTINATION = ["command", "url", "tlsCaFile", "tlsInsecure"];
const MANAGED_ONLY = ["tlsCaFile", "tlsInsecure", "reconnectEnabled", "reconnectMaxAttempts"];

function fieldsOf(settings, handWritten) {
  return {
    serverName: text("Name", settings.serverName, { disabled: handWritten, hint: "Agents see mcp__<name>__<tool>." }),
    transport: choice("Connects by", settings.transport, TRANSPORTS, { disabled: handWritten }),
    command: text("Command", settings.command, { placeholder: "npx" }),
    args: lines("Arguments", settings.args, "One on each line."),
    env: pairs("Environment", settings.env, "variable"),
    url: text("URL", "", {
      placeholder: settings.url || "https://",
      hint: settings.url && "Leave blank to keep the stored URL.",
    }),
    headers: pairs("Headers", settings.headers, "header"),
    cwd: text("Working directory", settings.cwd),
    tlsCaFile: text("CA file", settings.tlsCaFile),
    toolCallTimeoutMs: number("Tool call timeout (ms)", settings.toolCallTimeoutMs),
    reconnectMaxAttempts: number("Reconnect attempts", settings.reconnectMaxAttempts),
    reconnectEnabled: checkbox("Reconnect when the connection is lost", settings.reconnectEnabled),
    failOnStartupError: checkbox("Don't retry if the first connection fails", settings.failOnStartupError),
    tlsInsecure: checkbox("Skip certificate verification", settings.tlsInsecure),
  };
}

function layOut(fields, row) {
  const nodes = (...names) => names.map((name) => fields[name].node);
  return [
    gitOpsWarning(row),
    row?.origin === "external" &&
      h("p.quiet", "What you change is kept in the McpProfile as an override, and a blank field keeps its value. The hand-written file isn't touched."),
    row?.otherProfiles.length > 0 && h("p.quiet", `The change also reaches ${row.otherProfiles.join(", ")}.`),
    h("div.columns", nodes("serverName", "transport")),
    nodes("command", "args", "env", "url", "headers"),
    h("p.hint", "A value that looks like a credential is saved in a Secret, and the resource gets a reference to it."),
    h(
      "details",
      h("summary", "More settings"),
      nodes("cwd", "tlsCaFile"),
      h("div.columns", nodes("toolCallTimeoutMs", "reconnectMaxAttempts")),
      nodes("reconnectEnabled", "failOnStartupError", "tlsInsecure"),
    ),
  ];
}

/** Puts each error beside its field, and returns the messages of those that have none on the form. */
function placeErrors(fields, errors) {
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

export function openEditor(overview, row) {
  const handWritten = row?.origin === "external";
  const fields = fieldsOf({ ...overview.defaults, ...row?.settings }, handWritten);
  const untouched = new Map(Object.values(fields).map((field) => [field, JSON.stringify(field.value())]));
  let expectedRev = overview.revision;

  function showFittingFields() {
    const unfitting = row?.hosted ? NOT_HOSTED : fields.transport.value() === "stdio" ? REMOTE_ONLY : STDIO_ONLY;
    for (const [name, { node }] of Object.entries(fields)) {
      node.hidden = unfitting.includes(name) || (handWritten && MANAGED_ONLY.includes(name));
    }
  }

  // Only what was touched is sent, so that saving again after a conflict keeps the other person's changes.
  // A server that moves has to give its credentials again, and the references on the form count as given.
  function payload() {
    const shown = Object.keys(fields).filter((name) => !fields[name].node.hidden);
    const touched = shown.filter((name) => !row || JSON.stringify(fields[name].value()) !== untouched.get(fields[name]));
    const moves = touched.some((name) => DESTINATION.includes(name));
    const sent = shown.filter((name) => touched.includes(name) || (moves && ["env", "headers"].includes(name)));
    if (row?.hosted) sent.push("transport"); // or a first command would be taken to mean stdio
    return { id: row?.id, expectedRev, ...Object.fromEntries(sent.map((name) => [name, fields[name].value()])) };
  }

  async function save() {
    placeErrors(fields, []);
    try {
      report(`Saved ${fields.serverName.value()}`, await rpc("save", payload()));
    } catch (error) {
      if (error.code === "stale-revision") {
        expectedRev = error.details.revision;
        throw new Error(
          "Someone changed this profile while you were editing, so nothing was saved. What you typed is still here. " +
            "Save again to apply the fields that you changed on top of theirs.",
        );
      }
      if (!error.details?.errors) throw error;
      const unplaced = placeErrors(fields, error.details.errors);
      if (unplaced.length) throw new Error(unplaced.join(" "));
      return false;
    }
  }

  fields.transport.control.onchange = showFittingFields;
  showFittingFields();
  const title = row ? `${handWritten ? "Override" : "Edit"} ${row.serverName}` : "Add a server";
  openDialog({ title, body: layOut(fields, row), label: "Save", action: save });
}
