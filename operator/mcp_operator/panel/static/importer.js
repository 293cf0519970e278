// Importing a pasted config file: first a preview that writes nothing, then the same text for real.

import { report } from "./actions.js";
import { post } from "./api.js";
import { openDialog } from "./dialog.js";
import { count, fill, h, notice } from "./dom.js";

const EXAMPLE = '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}';

function preview({ servers, warnings }) {
  const entry = (server) =>
    h("li", h("strong", server.serverName), h("code", server.target), !server.enabled && h("span.badge", "Disabled"));
  return [
    h("ul.preview", { ariaLabel: "Servers to import" }, servers.map(entry)),
    warnings.length > 0 && notice("warn", "Not everything carries over", warnings.map((warning) => h("p", warning))),
  ];
}

export function openImporter() {
  const area = h("textarea", { rows: 10, spellcheck: false, placeholder: EXAMPLE, ariaLabel: "Config file" });
  const result = h("div");
  let previewed = null;

  const { submit } = openDialog({
    title: "Import servers",
    body: [
      h("p.quiet", "Paste the MCP config of DSH, Claude, Cursor, VS Code, Codex, Gemini or opencode. Credentials in it go into Secrets."),
      area,
      result,
    ],
    label: "Preview",
    wide: true,
    async action() {
      const text = area.value;
      const answer = await post("import", { text, apply: previewed === text });
      if (previewed === text) return report(`Imported ${count(answer.servers.length, "server")}`, answer);
      previewed = text;
      fill(result, preview(answer));
      fill(submit, `Import ${count(answer.servers.length, "server")}`);
      return false;
    },
  });

  area.oninput = () => {
    previewed = null;
    fill(result);
    fill(submit, "Preview");
  };
}
