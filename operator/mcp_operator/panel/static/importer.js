// Importing a pasted config file: first a preview that writes nothing, then the entries that are ticked in it.

import { report } from "./actions.js";
import { post } from "./api.js";
import { openDialog } from "./dialog.js";
import { count, fill, h, notice } from "./dom.js";

const EXAMPLE = '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}';

function entry({ serverName, target, enabled, repeats, notes }) {
  const box = h("input", { type: "checkbox", checked: !repeats, value: serverName, ariaLabel: `Import ${serverName}` });
  return h(
    "li",
    h("label", box, h("strong", serverName), h("code", target), !enabled && h("span.badge", "Disabled")),
    repeats && h("p.caution", `This profile has ${repeats} already. Tick this to add a second server.`),
    notes.map((note) => h("p.quiet", note)),
  );
}

function outcome(chosen, imported) {
  const skipped = chosen.filter((name) => !imported.includes(name));
  return `Imported ${count(imported.length, "server")}${skipped.length ? `. Left out, as the name is taken by now: ${skipped.join(", ")}` : ""}`;
}

export function openImporter({ scope }) {
  const area = h("textarea.pasted", { rows: 10, spellcheck: false, placeholder: EXAMPLE, ariaLabel: "Config file" });
  const result = h("div");
  const chosen = () => [...result.querySelectorAll(":checked")].map((box) => box.value);
  let previewed = null;

  function showChoice() {
    fill(submit, previewed === null ? "Preview" : `Import ${count(chosen().length, "server")}`);
    submit.disabled = previewed !== null && !chosen().length;
  }

  async function action() {
    const text = area.value;
    if (previewed === text) {
      const names = chosen();
      const answer = await post(scope, "import", { text, chosen: names });
      return report(outcome(names, answer.imported), answer);
    }
    const { servers, warnings } = await post(scope, "import", { text });
    if (area.value !== text) return false;
    previewed = text;
    fill(
      result,
      h("ul.preview", { ariaLabel: "Servers to import" }, servers.map(entry)),
      warnings.length > 0 && notice("warn", "Not everything carries over", warnings.map((warning) => h("p", warning))),
    );
    showChoice();
    result.scrollIntoView({ block: "nearest" });
    return false;
  }

  const { submit } = openDialog({
    title: "Import servers",
    scope,
    body: [h("p.quiet", "Paste the MCP config file of DSH, Claude, Cursor, VS Code, Codex or another client. Credentials in it go into Secrets."), area, result],
    label: "Preview",
    wide: true,
    action,
    isDirty: () => area.value.trim(),
  });

  result.onchange = showChoice;
  area.oninput = () => {
    previewed = null;
    fill(result);
    showChoice();
  };
}
