// What a row's buttons do. Each says what will happen before it happens.

import { post, read } from "./api.js";
import { gitOpsWarning, openDialog } from "./dialog.js";
import { count, h, toast } from "./dom.js";

/** A change that is stored but hasn't reached agents isn't called done. */
export function report(done, { waitingFor, note = "" }) {
  toast(`${waitingFor ? `Stored, but not in effect. ${waitingFor}` : `${done}.`} ${note}`.trim());
}

function confirm(row, { verb, done, consequence, note, danger, call }) {
  openDialog({
    title: `${verb} ${row.serverName}?`,
    scope: row.scope,
    body: [gitOpsWarning(row), h("p", consequence), note && h("p", note)],
    label: verb,
    danger,
    action: async () => report(`${done} ${row.serverName}`, await call()),
  });
}

const borrowers = ({ sharedWith }) => sharedWith?.count > 0 && `It is also lost to the ${count(sharedWith.count, "namespace")} that it is shared with.`;

export function toggle(row) {
  const where = row.otherProfiles.length ? `, also in ${row.otherProfiles.join(", ")}` : "";
  const tools = row.toolCount ? `its ${count(row.toolCount, "tool")}` : "its tools";
  confirm(row, {
    verb: row.enabled ? "Disable" : "Enable",
    done: row.enabled ? "Disabled" : "Enabled",
    consequence: row.enabled
      ? `Agents lose ${tools}${where}. The configuration stays.`
      : `Agents get its tools once it has connected${where}.`,
    note: row.enabled && borrowers(row),
    call: () => post(row.scope, "set-enabled", { id: row.id, enabled: !row.enabled }),
  });
}

export function remove(row) {
  confirm(row, {
    verb: "Delete",
    done: "Deleted",
    danger: true,
    consequence: row.otherProfiles.length
      ? `It leaves this profile, and stays in ${row.otherProfiles.join(", ")}.`
      : `This deletes the McpServer ${row.resource} and the credentials that were saved with it. It can't be undone.`,
    note: !row.otherProfiles.length && borrowers(row),
    call: () => post(row.scope, "remove", { id: row.id, otherProfiles: row.otherProfiles }),
  });
}

export function revert(row) {
  confirm(row, {
    verb: "Revert",
    done: "Reverted",
    consequence: "The override is dropped, and agents get the row as the hand-written file has it, enabled or not.",
    call: () => post(row.scope, "revert", { id: row.id }),
  });
}

export function reconnect(row) {
  post(row.scope, "reconnect", { server: row.resource }).then(
    () => toast(`Asked the operator to reconnect ${row.serverName}.`),
    (error) => toast(error.message),
  );
}

export async function copyYaml(row) {
  let yaml;
  try {
    ({ yaml } = await read(row.scope, "manifest", { server: row.resource }));
  } catch (error) {
    return toast(error.message);
  }
  const text = h("pre.code", { tabIndex: 0 }, yaml);
  openDialog({
    title: `${row.serverName} as YAML`,
    body: text,
    label: "Copy",
    wide: true,
    async action() {
      getSelection().selectAllChildren(text);
      if (!navigator.clipboard) throw new Error("The browser allows copying only over HTTPS. The text is selected.");
      await navigator.clipboard.writeText(yaml);
      toast("Copied.");
    },
  });
}
