// What a row's buttons do. Each says what will happen before it happens.

import { post, read, rpc } from "./api.js";
import { gitOpsWarning, openDialog } from "./dialog.js";
import { count, h, toast } from "./dom.js";

export function report(done, { applied }) {
  toast(applied === "pending" ? `${done}, but the operator hasn't picked it up yet. Is it running?` : `${done}.`);
}

function confirm(row, { verb, done, consequence, danger, call }) {
  openDialog({
    title: `${verb} ${row.serverName}?`,
    body: [gitOpsWarning(row), h("p", consequence)],
    label: verb,
    danger,
    action: async () => report(`${done} ${row.serverName}`, await call()),
  });
}

export function toggle(row) {
  const where = row.otherProfiles.length ? `, also in ${row.otherProfiles.join(", ")}` : "";
  const tools = row.toolCount ? `its ${count(row.toolCount, "tool")}` : "its tools";
  confirm(row, {
    verb: row.enabled ? "Disable" : "Enable",
    done: row.enabled ? "Disabled" : "Enabled",
    consequence: row.enabled
      ? `Agents lose ${tools}${where}. The configuration stays.`
      : `Agents get its tools once it has connected${where}.`,
    call: () => rpc("setEnabled", { id: row.id, enabled: !row.enabled }),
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
    call: () => rpc("remove", { id: row.id }),
  });
}

export function revert(row) {
  confirm(row, {
    verb: "Revert",
    done: "Reverted",
    consequence: "The override is dropped, and agents get the row as the hand-written file has it.",
    call: () => rpc("revert", { id: row.id }),
  });
}

export function reconnect(row) {
  post("reconnect", { server: row.resource }).then(
    () => toast(`Reconnecting ${row.serverName}.`),
    (error) => toast(error.message),
  );
}

export async function copyYaml(row) {
  let yaml;
  try {
    ({ yaml } = await read("manifest", { server: row.resource }));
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
